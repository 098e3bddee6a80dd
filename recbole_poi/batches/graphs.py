"""Batches of graphs whose nodes are the distinct places of a trajectory."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from recbole_poi.data.ragged import segment_bounds, spread, take


@dataclass(frozen=True)
class Trajectories:
    """Sequences of places, flat and in order. None is empty."""

    owner: Tensor  # [check-ins]: which trajectory
    place: Tensor  # [check-ins]
    count: int

    @classmethod
    def of(cls, place: Tensor, begin: Tensor, end: Tensor) -> Trajectories:
        owner, index = spread(begin, end)
        return cls(owner, take(place, index), len(end))

    def __getitem__(self, index: Tensor) -> Trajectories:
        bounds = segment_bounds(self.owner, self.count)
        return Trajectories.of(self.place, take(bounds, index), take(bounds, index + 1))

    def followed_by(self, other: Trajectories) -> Trajectories:
        owner = torch.cat([self.owner, other.owner + self.count])
        return Trajectories(owner, torch.cat([self.place, other.place]), self.count + other.count)

    @property
    def lengths(self) -> Tensor:
        return segment_bounds(self.owner, self.count).diff()

    def nodes(self, places: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each node's trajectory and place, ordered by those, and each check-in's node."""
        keys, node = (self.owner * places + self.place).unique(return_inverse=True)
        owner = keys // places
        return owner, keys - owner * places, node

    def edges(self, node: Tensor, nodes: int, directed: bool = True) -> tuple[Tensor, Tensor]:
        """Source and sink of an edge for each pair of consecutive, different nodes, ordered by sink and source.

        An edge that is not `directed` is listed once, towards its higher node.
        """
        source, sink = node[:-1], node[1:]
        moves = ((self.owner[:-1] == self.owner[1:]) & (source != sink)).nonzero()[:, 0]
        source, sink = take(source, moves), take(sink, moves)
        if not directed:
            source, sink = torch.minimum(source, sink), torch.maximum(source, sink)
        keys = (sink * nodes + source).unique()
        sink = keys // nodes
        return keys - sink * nodes, sink


class Distinct(NamedTuple):
    # [distinct], ordered by batch and value
    batch: Tensor
    value: Tensor
    which: Tensor  # [elements]: which of them each element is


def distinct_per_batch(value: Tensor, batch: Tensor, limit: int) -> Distinct:
    """Each batch's distinct values, which are below `limit`. A network then embeds each place only once."""
    keys, index = (batch * limit + value).unique(return_inverse=True)
    return Distinct(keys // limit, keys % limit, index)
