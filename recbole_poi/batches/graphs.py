"""Batches of graphs whose nodes are the distinct places of a trajectory."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.data.ragged import spread, take


@dataclass(frozen=True)
class Trajectories:
    """Sequences of places, flat and in order. None is empty."""

    owner: Tensor  # [check-ins]: which trajectory
    place: Tensor  # [check-ins]
    count: int

    @classmethod
    def of(cls, place: Tensor, begin: Tensor, end: Tensor) -> "Trajectories":
        owner, index = spread(begin, end)
        return cls(owner, take(place, index), len(end))

    def nodes(self, places: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each node's trajectory and place, ordered by those, and each check-in's node."""
        keys, node = (self.owner * places + self.place).unique(return_inverse=True)
        owner = keys // places
        return owner, keys - owner * places, node

    def edges(self, node: Tensor, nodes: int, both_ways: bool = False) -> tuple[Tensor, Tensor]:
        """Source and sink of an edge for each pair of consecutive, different nodes, ordered by sink and source."""
        source, sink = node[:-1], node[1:]
        moves = (self.owner[:-1] == self.owner[1:]) & (source != sink)
        # What is no move gets the key 0, a self-loop, and is cut off: selecting by a mask would make a GPU wait.
        keys = F.pad((sink * nodes + source) * moves, (1, 0)).unique()[1:]
        if both_ways:
            keys = torch.cat([keys, keys % nodes * nodes + keys // nodes]).unique()
        sink = keys // nodes
        return keys - sink * nodes, sink
