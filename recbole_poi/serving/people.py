"""Whose lists are wanted: their ids, and the histories to score."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_poi.conversion.options import Options
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.times import parse_times
from recbole_poi.conversion.zones import checkin_zones, clock_to_utc, offsets_at
from recbole_poi.data.log import Checkins, Queries
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError


@dataclass(frozen=True)
class People:
    """Person k has the check-ins `log[begin[k]:end[k]]`, which may be none."""

    ids: np.ndarray
    log: Checkins
    begin: np.ndarray
    end: np.ndarray
    skipped: int = 0  # check-ins at places that the model does not know

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> "People":
        return replace(self, ids=self.ids[index], begin=self.begin[index], end=self.end[index])


def known_people(task: Task) -> People:
    """The run's users, with their check-ins of every split."""
    bounds = np.searchsorted(task.log.user.numpy(), np.arange(1, len(task.user_ids) + 2))
    return People(task.user_ids.to_numpy(object), task.log, bounds[:-1], bounds[1:])


def queries_for(people: People, visible: torch.Tensor, at: str | datetime | None, places: pd.DataFrame) -> Queries:
    """One query for each person, who must have a check-in. A time without a zone is local at their latest place."""
    begin, end = torch.from_numpy(people.begin), torch.from_numpy(people.end)
    targets = people.log[end - 1]
    if at is not None:
        moment = parse_times(pd.Series([str(at)], index=[1], dtype=TEXT), Options(), "--at")
        if np.isnan(moment.clock[0]):
            raise InputError(f"--at={at} is not a time. Write it as 2024-05-17T19:30.")
        zone = checkin_zones(places.iloc[targets.place.numpy() - 1], np.arange(len(people)))
        # Where the data's own offsets differ from the zone at the place, the model has learned the data's clock.
        drift = (targets.local_time - targets.time).numpy() / 60 - offsets_at(targets.time.numpy(), zone)
        clock = moment.clock.repeat(len(people))
        utc = clock_to_utc(clock - 60 * drift, zone) if np.isnan(moment.zone[0]) else clock - 60 * moment.zone[0]
        for user in people.ids[utc < targets.time.numpy()]:
            raise InputError(f"--at={at} is before the latest check-in of user {user!r}. Give a later time.")
        targets = Checkins.of(targets.user.numpy(), targets.place.numpy(), utc, offsets_at(utc, zone) + drift)
    return Queries(people.log, visible, begin, end, targets)
