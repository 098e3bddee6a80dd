"""Lanes: stretches of history that several targets read alike, so that one causal pass serves them all.

A history is cut into blocks of S check-ins, counted from its start. A target whose latest check-in lies in a block
reads that block up to there, and the whole blocks before it that fit into the lane's L slots. Training and scoring
follow the same rule, so no score depends on its batch.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import last_of_each, segment_bounds, take

# For a plan whose first field is `lanes: Lanes`.
PerLane = Annotated[Tensor, Along("lanes.lanes")]
PerTarget = Annotated[Tensor, Along(TARGETS)]


@dataclass(frozen=True)
class Lanes(Plan):
    batch: Annotated[Tensor, Along("lanes", into=BATCHES, multiple=2)]
    user: Annotated[Tensor, Along("lanes")]
    place: Annotated[Tensor, Along("lanes")]  # [lanes, L]
    block: Annotated[Tensor, Along("lanes")]  # [lanes, S]: the slots of the last block
    # Of each target:
    lane: Annotated[Tensor, Along(TARGETS, into="lanes")]
    latest: Annotated[Tensor, Along(TARGETS)]  # the slot of its latest check-in

    def at_latest(self, values: Tensor) -> Tensor:
        """[lanes, L, ...] -> [targets, ...]"""
        return take(values.flatten(0, 1), self.lane * values.shape[1] + self.latest)

    def of_targets(self, values: Tensor) -> Tensor:
        """[lanes, S, ...] -> [targets, ...]"""
        size = self.block.shape[1]
        return take(values.flatten(0, 1), self.lane * size + self.latest % size)

    def at_slots(self, values: Tensor, slots: Tensor) -> Tensor:
        """[lanes, L, ...], [lanes, n] -> [lanes, n, ...]"""
        lane = torch.arange(len(slots), device=slots.device)[:, None]
        return take(values.flatten(0, 1), (lane * values.shape[1] + slots).flatten()).unflatten(0, slots.shape)

    def in_block(self, values: Tensor, before: int = 0) -> Tensor:
        """[lanes, L, ...] -> [lanes, before + S, ...]. Slot 0 stands in for any that would come before it."""
        steps = torch.arange(-before, self.block.shape[1], device=values.device)
        return self.at_slots(values, (self.block[:, :1] + steps).clamp(min=0))

    def age(self) -> Tensor:
        """[lanes, S, L]: how many steps each slot comes before each slot of the block. The future is negative."""
        return self.block[:, :, None] - torch.arange(self.place.shape[1], device=self.block.device)


def lane_shape(most: int, stride: int) -> tuple[int, int]:
    """L and S, where neither may exceed what is asked for. A lane holds whole blocks, and two or more if it can."""
    block = max(1, min(stride, most // 2))
    return most // block * block, block


def lay_out(histories: Histories, length: int, block: int) -> tuple[Lanes, Tensor]:
    """The lanes of histories that were gathered with `Needs.block`, and each slot's check-in, [lanes, L].

    A lane is padded on the right with its last check-in, which no target then sees.
    """
    bounds = segment_bounds(histories.row, len(histories.row_user))
    checkin, _ = last_of_each(bounds[:-1], bounds[1:], length)
    latest = histories.latest - histories.begin
    first = take(latest, histories.first_target) // block * block
    slots = first[:, None] + torch.arange(block, device=first.device)
    place = histories.place[checkin]
    return Lanes(histories.row_batch, histories.row_user, place, slots, histories.target_row, latest), checkin
