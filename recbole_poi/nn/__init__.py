"""What networks share: clocks, geography, attention and losses."""
