"""Seeded synthetic cities with habits, a daily rhythm and geography to learn."""

import numpy as np
import pandas as pd

# Each category, and the hour at which people tend to go there.
_CATEGORIES = {
    "Home (private)": 22,
    "Coffee Shop": 8,
    "Train Station": 8,
    "Office": 10,
    "Restaurant": 13,
    "Park": 15,
    "Shop": 17,
    "Gym": 18,
    "Bar": 21,
}
_START = 1704067200  # 2024-01-01
_PLACES_PER_DISTRICT = 50
_FAVOURITES = 12
_EXPLORING = 0.2
_FAR_AFIELD = 0.3  # of exploring
_KM_PER_DEGREE = 111.2


def synthetic_city(users: int = 80, places: int = 300, checkins: int = 5600, seed: int = 0) -> pd.DataFrame:
    """A table of check-ins that `convert` reads, with `checkins // users` for each user.

    People mostly go to one of their favourites, which suits the hour or follows the last in their routine.
    Otherwise they explore, usually the district that they are in, where some places are far more popular than others.
    """
    random = np.random.default_rng(seed)
    districts = max(1, places // _PLACES_PER_DISTRICT)
    side = int(np.ceil(np.sqrt(districts)))
    district = np.arange(places) % districts
    km = 2.0 * np.stack([district // side, district % side], 1) + random.normal(0, 0.4, (places, 2))
    category = random.integers(len(_CATEGORIES), size=places)
    usual_hour = np.array(list(_CATEGORIES.values()))[category]

    def place_in(area: np.ndarray) -> np.ndarray:
        return area + districts * (places // districts * random.random(area.shape) ** 2).astype(int)

    home = random.integers(districts, size=(users, 1))
    favourites = place_in((home + random.integers(2, size=(users, _FAVOURITES))) % districts)
    liking = -0.7 * np.log(np.arange(1, _FAVOURITES + 1))
    everyone = np.arange(users)
    time = _START + random.uniform(0, 7 * 86400, users)
    slot, here = np.zeros(users, int), favourites[:, 0]
    visits, times = [], []
    for _ in range(checkins // users):
        time = time + 3600 * (0.5 + random.exponential(2, users) + 24 * random.poisson(0.3, users))
        time = time + 3600 * 8 * (time // 3600 % 24 < 6)
        fit = 1.5 * np.cos((time[:, None] / 3600 - usual_hour[favourites]) * np.pi / 12)
        routine = 2.0 * (np.arange(_FAVOURITES) == (slot[:, None] + 1) % _FAVOURITES)
        slot = (liking + fit + routine + random.gumbel(size=fit.shape)).argmax(1)
        area = np.where(random.random(users) < _FAR_AFIELD, random.integers(districts, size=users), district[here])
        here = np.where(random.random(users) < _EXPLORING, place_in(area), favourites[everyone, slot])
        visits.append(here)
        times.append(time)
    place = np.concatenate(visits)
    names = np.array(list(_CATEGORIES))[category]
    return pd.DataFrame(
        {
            "user": pd.Categorical.from_codes(np.tile(everyone, len(visits)), [f"u{i}" for i in range(users)]),
            "place": pd.Categorical.from_codes(place, [f"p{i}" for i in range(places)]),
            "time": np.concatenate(times).astype(np.int64),
            "offset": 0,
            "latitude": (39 + km[place, 0] / _KM_PER_DEGREE).round(6),
            "longitude": (-98 + km[place, 1] / _KM_PER_DEGREE / np.cos(np.radians(39))).round(6),
            "category": pd.Categorical(names)[place],
            "name": pd.Categorical([f"{name} {i}" for i, name in enumerate(names)])[place],
        }
    )
