"""Weights that move to other data: each row of a user, place or category follows its id, and new ids get neutral rows.

No model has to say which of its weights hold such rows. It is built on two small cities, and the axes that differ show.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.conversion.atomic import City
from recbole_poi.data.later import COLUMNS, pinned
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, SPLIT, USER
from recbole_poi.models import registry
from recbole_poi.models.base import MAX_CATEGORIES
from recbole_poi.models.build import build_model
from recbole_poi.settings.merge import Settings

_PROBE_CHECKINS, _PROBE_CATEGORIES = 500, 100
_MORE = {"users": 1, "places": 2, "categories": 4}  # that the second city has


class CannotMove(InputError):
    """A model of the user's own has weights whose shape follows the data in another way."""


class Ids(NamedTuple):
    """Row k + 1 of a table is that of id k. Row 0 is padding, and any rows after the ids are the model's own."""

    users: pd.Index
    places: pd.Index
    categories: pd.Index

    @classmethod
    def of(cls, task: Task) -> Ids:
        return cls(task.user_ids, task.place_ids, task.category_ids[: MAX_CATEGORIES - 1])


class Mover:
    def __init__(self, settings: Settings, model: registry.Model, task: Task) -> None:
        self.settings, self.model, self.task = settings | {"use_gpu": False}, model, task

    def move(self, weights: dict[str, Tensor], old: Ids, new: Ids) -> dict[str, Tensor]:
        rows = {
            kind: (len(before), before.get_indexer(after))
            for kind, before, after in zip(Ids._fields, old, new, strict=True)
            if not before.equals(after)
        }
        moved = dict(weights)
        for name, axis, kind in self.axes(list(rows)) if rows else ():
            table = moved[name].movedim(axis, 0)
            moved[name] = _reordered(table, *rows[kind], of_users=kind == "users").movedim(0, axis).contiguous()
        return moved

    def axes(self, kinds: list[str]) -> list[tuple[str, int, str]]:
        """Each weight's name and axis that has a row for each id of one of these kinds."""
        small = _small_city(self.task)
        kind_of = {_MORE[kind]: kind for kind in kinds}
        one, other = (
            build_model(self.settings, Task(city), self.model, blank=True).model.state_dict()
            for city in (small, _with_more(small, kinds))
        )
        found = []
        for name, weight in one.items():
            for axis, growth in enumerate(np.subtract(other[name].shape, weight.shape)):
                if growth in kind_of:
                    found.append((name, axis, kind_of[growth]))
                elif growth:
                    raise CannotMove(
                        f"The weights of {self.model.name} cannot move to other data: {name} has neither a fixed size "
                        "nor one row for each user or place. Train it again on the new data."
                    )
        return found


def _reordered(table: Tensor, count: int, source: np.ndarray, of_users: bool) -> Tensor:
    """A new user gets the row that strangers have always had. A new place or category gets the mean of the others."""
    real = table[1 : count + 1]
    neutral = table[:1] if of_users or not table.is_floating_point() else real.mean(0, keepdim=True)
    return torch.cat([table[:1], torch.cat([real, neutral])[torch.from_numpy(source)], table[count + 1 :]])


def _small_city(task: Task) -> City:
    city = pinned(task)
    checkins = city.checkins[COLUMNS].head(_PROBE_CHECKINS).assign(**{SPLIT: "train"})
    places = city.places[city.places[PLACE].isin(checkins[PLACE])]
    return City(checkins, places, city.record | {"categories": city.record["categories"][:_PROBE_CATEGORIES]})


def _with_more(city: City, kinds: list[str]) -> City:
    """Copies of its last user's last check-in, place and category, under longer ids."""

    def longer(ids: pd.Series, kind: str) -> list[str]:
        return [ids.max() + "~" * (n + 1) for n in range(_MORE[kind] * (kind in kinds))]

    def with_copies(table: pd.DataFrame, column: str, kind: str) -> pd.DataFrame:
        copies = [table.tail(1).assign(**{column: each}) for each in longer(table[column], kind)]
        return pd.concat([table, *copies], ignore_index=True)

    categories = city.record["categories"]
    return replace(
        city,
        checkins=with_copies(city.checkins, USER, "users"),
        places=with_copies(city.places, PLACE, "places"),
        record=city.record | {"categories": categories + longer(pd.Series(categories), "categories")},
    )
