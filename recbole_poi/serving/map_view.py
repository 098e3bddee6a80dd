"""The geometry of a map: its projection, its street tiles, and markers that do not hide each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.fields import LATITUDE, LONGITUDE

WIDTH, HEIGHT, _MARGIN, _TILE = 860, 640, 45, 256
MARKER_RADIUS = 11
_EQUATOR_KM = 40075


@dataclass(frozen=True)
class View:
    """Web Mercator, fitted to some points."""

    centre: np.ndarray
    scale: float  # pixels around the world

    @staticmethod
    def world(places: pd.DataFrame) -> np.ndarray:
        north = np.radians(places[LATITUDE].to_numpy(float).clip(-85, 85))
        return np.stack([places[LONGITUDE].to_numpy(float) / 360 + 0.5, 0.5 - np.arcsinh(np.tan(north)) / 2 / np.pi], 1)

    @classmethod
    def around(cls, places: pd.DataFrame, km: float = 0) -> View:
        """With room for so many `km` on each side."""
        points = cls.world(places)
        # Cut the world open in the widest gap between the points, which need not be the date line.
        east = np.sort(points[:, 0])
        west = np.roll(east, -1)[np.diff(east, append=east[0] + 1).argmax()]
        points[:, 0] = west + (points[:, 0] - west) % 1
        low, high = points.min(0), points.max(0)
        reach = 2 * km / _km_around(float(low[1] + high[1]) / 2)
        room = np.array([WIDTH, HEIGHT]) - 2 * _MARGIN
        return cls((low + high) / 2, float((room / np.maximum(high - low + reach, 2e-5)).min()))

    def pixels(self, world: np.ndarray) -> np.ndarray:
        return ((world - self.centre) * self.scale + [WIDTH / 2, HEIGHT / 2]).round(1)

    def locate(self, places: pd.DataFrame) -> pd.DataFrame:
        points = self.world(places)
        points[:, 0] -= np.round(points[:, 0] - self.centre[0])  # the nearest way round the world
        x, y = self.pixels(points).T
        return places.assign(x=x, y=y)

    def tiles(self) -> list[dict[str, Any]]:
        zoom = int(np.clip(np.round(np.log2(self.scale / _TILE)), 0, 18))
        half = np.array([WIDTH, HEIGHT]) / 2 / self.scale
        count = 2**zoom
        low, high = (np.floor((self.centre + side * half) * count).astype(int) for side in (-1, 1))
        return [
            {"name": f"{zoom}/{x % count}/{y}", "at": self.pixels(np.array([x, y]) / count), "size": self.scale / count}
            for x in range(low[0], high[0] + 1)
            for y in range(max(low[1], 0), min(high[1] + 1, count))
        ]

    @property
    def km_per_pixel(self) -> float:
        return _km_around(self.centre[1]) / self.scale

    def scale_bar(self) -> dict[str, float]:
        km = float(f"{120 * self.km_per_pixel:.1g}")
        return {"km": km, "pixels": km / self.km_per_pixel}


def _km_around(y: float) -> float:
    """The length of the parallel at this height of the projection."""
    return _EQUATOR_KM / np.cosh(2 * np.pi * (0.5 - y))


def spread_markers(points: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """For each point in turn, the nearest spot within the picture that is clear of `taken` and those before."""
    apart = 2 * MARKER_RADIUS + 2
    steps = np.mgrid[-40:41, -40:41].reshape(2, -1).T * apart / 3
    steps = steps[np.argsort(np.hypot(*steps.T), kind="stable")]
    placed = taken.reshape(-1, 2)
    for point in points:
        spots = (point + steps).clip(MARKER_RADIUS, np.array([WIDTH, HEIGHT]) - MARKER_RADIUS).round(1)
        clear = (np.linalg.norm(spots[:, None] - placed, axis=2) >= apart).all(1)
        placed = np.vstack([placed, spots[clear.argmax()]])
    return placed[len(placed) - len(points) :]
