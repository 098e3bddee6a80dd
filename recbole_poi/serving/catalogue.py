"""The places that a model knows, and places that only some person's check-ins describe."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.data.task import Task
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, NO_CATEGORY, PLACE
from recbole_poi.geo import to_cartesian


class Place(NamedTuple):
    id: str  # empty for a spot where someone stands
    latitude: float
    longitude: float
    category: str = NO_CATEGORY
    name: str = ""


def places_in(table: pd.DataFrame) -> list[Place]:
    return list(map(Place, *_columns(table), strict=True))


def _columns(table: pd.DataFrame) -> list[np.ndarray]:
    named = table.assign(**{NAME: table[NAME].fillna("") if NAME in table else ""})
    kinds = {PLACE: object, LATITUDE: float, LONGITUDE: float, CATEGORY: object, NAME: object}
    return [named[name].to_numpy(kind) for name, kind in kinds.items()]


class Catalogue:
    """Its places are numbered from 1, and others after them."""

    def __init__(self, task: Task) -> None:
        self.task, self.size = task, len(task.place_ids)
        self._columns = _columns(task.city.places)
        self.number = {place: number for number, place in enumerate(self._columns[0], 1)}

    def __getitem__(self, number: int) -> Place:
        return Place(*(column[number - 1] for column in self._columns))

    def numbers_of(self, others: Iterable[str]) -> dict[str, int]:
        """Of further places, by their ids."""
        return {place: number for number, place in enumerate(others, self.size + 1)}

    def describe(self, number: np.ndarray, others: Sequence[Place]) -> dict[str, np.ndarray]:
        """By the fields of `Place`."""
        columns = [column[number.clip(max=self.size) - 1] for column in self._columns]
        for row in np.flatnonzero(number > self.size):
            for column, value in zip(columns, others[number[row] - self.size - 1], strict=True):
                column[row] = value
        return dict(zip(Place._fields, columns, strict=True))

    def position_of(self, places: Sequence[Place]) -> Tensor:
        """As the model's, [places, 3]."""
        points = to_cartesian([place.latitude for place in places], [place.longitude for place in places])
        return torch.from_numpy(points - self.task.centre).float()

    def category_of(self, places: Sequence[Place]) -> Tensor:
        return torch.tensor([self._category_number.get(place.category, 0) for place in places])

    @cached_property
    def _category_number(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.task.category_ids, 1)}
