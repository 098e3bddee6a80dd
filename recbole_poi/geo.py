"""Points on the Earth."""

import numpy as np
from numpy.typing import ArrayLike

EARTH_RADIUS_KM = 6371.0


def to_cartesian(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Coordinates in km from the Earth's centre, [..., 3]. The straight line between two of them is a chord."""
    north, east = np.radians(np.asarray(latitude)), np.radians(np.asarray(longitude))
    return EARTH_RADIUS_KM * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def chord_km(arc_km: float) -> float:
    """The chord under a great-circle distance."""
    return 2 * EARTH_RADIUS_KM * float(np.sin(min(arc_km / (2 * EARTH_RADIUS_KM), np.pi / 2)))


def arc_km(chord: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_KM), 1))
