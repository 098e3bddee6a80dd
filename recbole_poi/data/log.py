"""One log of check-ins, and queries that are indices into it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from recbole_poi.data.ragged import take


@dataclass(frozen=True)
class Checkins:
    """Columns of equal length. Users and places are numbered from 1; 0 is padding, or someone unknown."""

    user: Tensor
    place: Tensor
    time: Tensor  # UTC seconds, float64
    local_time: Tensor  # seconds on the local clock, float64

    @classmethod
    def of(cls, user: np.ndarray, place: np.ndarray, time: np.ndarray, offset_minutes: np.ndarray) -> Checkins:
        ids = (torch.tensor(column, dtype=torch.long) for column in (user, place))
        times = (torch.tensor(column, dtype=torch.float64) for column in (time, time + 60 * offset_minutes))
        return cls(*ids, *times)

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Tensor) -> Checkins:
        return Checkins(*(take(column, index) for column in (self.user, self.place, self.time, self.local_time)))

    def to(self, device: torch.device) -> Checkins:
        return Checkins(*(column.to(device) for column in (self.user, self.place, self.time, self.local_time)))


@dataclass(frozen=True)
class Queries:
    """Query k asks for `targets[k]`, and sees the check-ins `log[visible[begin[k]:end[k]]]`, at least one.

    Queries with the same `begin` are neighbours, in the order of their `end`.
    """

    log: Checkins
    visible: Tensor
    begin: Tensor
    end: Tensor
    targets: Checkins

    def __len__(self) -> int:
        return len(self.end)

    def __getitem__(self, index: Tensor) -> Queries:
        return replace(self, begin=take(self.begin, index), end=take(self.end, index), targets=self.targets[index])

    def block(self, size: int) -> Tensor:
        """In which block of this `size` each history's latest check-in lies, from 0."""
        return (self.end - 1 - self.begin) // size

    def to(self, device: torch.device) -> Queries:
        visible, begin, end = self.visible.to(device), self.begin.to(device), self.end.to(device)
        return Queries(self.log.to(device), visible, begin, end, self.targets.to(device))
