half_life_hours: 3.0
