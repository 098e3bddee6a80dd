"""A page that draws people's histories and their ranked places.

It is self-contained, and shows street tiles only on request: fetching them tells a server where the person has been.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.errors import InputError
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE
from recbole_poi.files import write_text
from recbole_poi.serving.people import People
from recbole_poi.templates import render

MAX_PEOPLE = 20
WIDTH, HEIGHT, _MARGIN, _TILE = 860, 640, 45, 256
_TRAIL = 10  # latest check-ins joined by a line
_EQUATOR_KM = 40075


@dataclass(frozen=True)
class _View:
    """Web Mercator, fitted to some points."""

    centre: np.ndarray
    scale: float  # pixels around the world

    @staticmethod
    def world(places: pd.DataFrame) -> np.ndarray:
        north = np.radians(places[LATITUDE].to_numpy(float).clip(-85, 85))
        return np.stack([places[LONGITUDE].to_numpy(float) / 360 + 0.5, 0.5 - np.arcsinh(np.tan(north)) / 2 / np.pi], 1)

    @classmethod
    def around(cls, places: pd.DataFrame) -> "_View":
        points = cls.world(places)
        # Cut the world open in the widest gap between the points, which need not be the date line.
        east = np.sort(points[:, 0])
        west = np.roll(east, -1)[np.diff(east, append=east[0] + 1).argmax()]
        points[:, 0] = west + (points[:, 0] - west) % 1
        low, high = points.min(0), points.max(0)
        room = np.array([WIDTH, HEIGHT]) - 2 * _MARGIN
        return cls((low + high) / 2, float((room / np.maximum(high - low, 2e-5)).min()))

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

    def scale_bar(self) -> dict[str, float]:
        km_per_pixel = _EQUATOR_KM / np.cosh(2 * np.pi * (0.5 - self.centre[1])) / self.scale
        km = float(f"{120 * km_per_pixel:.1g}")
        return {"km": km, "pixels": km / km_per_pixel}


def check_map(people: People, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--map={path} must end in .html.")
    if len(people) > MAX_PEOPLE:
        raise InputError(f"--map draws at most {MAX_PEOPLE} users, not {len(people):,}. Choose some with --user.")


def write_map(
    path: Path, title: str, people: People, lists: pd.DataFrame, places: pd.DataFrame, city: pd.DataFrame
) -> None:
    """`places` are the model's, and `city` those that may be drawn as a backdrop for anyone."""
    sections = []
    for user, begin, end in zip(people.ids, people.begin, people.end, strict=True):
        ranked = lists[lists["user"] == user]
        history = places.iloc[people.log.place[begin:end].numpy() - 1]
        framed = [table[[LATITUDE, LONGITUDE]] for table in (ranked, history.tail(_TRAIL)) if len(table)]
        view = _View.around(pd.concat(framed) if framed else places)
        visits = history.assign(visits=history.groupby(PLACE)[PLACE].transform("size")).drop_duplicates(PLACE)
        visits, backdrop = view.locate(visits), view.locate(city)
        backdrop = backdrop[backdrop["x"].between(0, WIDTH) & backdrop["y"].between(0, HEIGHT)].head(5000)
        sections.append(
            {
                "user": user,
                "checkins": end - begin,
                "ranked": view.locate(ranked).to_dict("records"),
                "visits": visits.reindex(columns=[PLACE, NAME, CATEGORY, "visits", "x", "y"], fill_value="").to_dict(
                    "records"
                ),
                "outside": int((~visits["x"].between(0, WIDTH) | ~visits["y"].between(0, HEIGHT)).sum()),
                "trail": view.locate(history.tail(_TRAIL))[["x", "y"]].to_numpy(),
                "backdrop": backdrop[["x", "y"]].to_numpy(),
                "tiles": view.tiles(),
                "bar": view.scale_bar(),
            }
        )
    write_text(
        path, render(Path(__file__).with_suffix(".html"), title=title, sections=sections, width=WIDTH, height=HEIGHT)
    )
