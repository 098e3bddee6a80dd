"""Cutting a plan for many batches into single batches, and padding them.

Padding goes at the end of each axis. Padded indices point at the padding of their own axis, evenly and in order, so
what a network sums or normalises by segment never mixes padding with real elements, and needs no mask.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recbole_poi.batches.plan import BATCHES, TARGETS, Column, Plan
from recbole_poi.data.ragged import spread, take

# From an axis, its size in each batch and its `multiple`, to its padded sizes. Each must be larger than before.
Padding = Callable[[str, Tensor, int], Tensor]

_SPARE_SLOTS, _HEADROOM = 32, 1.15


def round_up(axis: str, sizes: Tensor, multiple: int) -> Tensor:
    """Little padding, and few different sizes."""
    return (sizes // multiple + 1) * multiple


class Capacities:
    """One size for all batches, as replay needs. If any axis outgrows its capacity, that grows with room to spare."""

    def __init__(self) -> None:
        self.of_axis: dict[str, int] = {}

    def __call__(self, axis: str, sizes: Tensor, multiple: int) -> Tensor:
        needed = int(sizes.max()) + _SPARE_SLOTS
        if needed > self.of_axis.get(axis, 0):
            self.of_axis[axis] = int(needed * _HEADROOM)
        return torch.full_like(sizes, self.of_axis[axis])


@dataclass(frozen=True)
class _Axis:
    # [batches]
    begin: Tensor
    size: Tensor
    room: Tensor  # its size with the padding
    lengths: list[int]  # `room`, on the host

    @cached_property
    def batch(self) -> Tensor:
        """Of each element."""
        return torch.repeat_interleave(self.size)

    @cached_property
    def slots(self) -> Tensor:
        """Where each element lies once the batches are padded."""
        shift = self.room.cumsum(0) - self.room - self.begin
        return torch.arange(len(self.batch), device=shift.device) + take(shift, self.batch)

    @cached_property
    def spare(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each slot of padding: its batch, its number within that batch's padding, and where it lies."""
        batch, nth = spread(torch.zeros_like(self.size), self.room - self.size)
        return batch, nth, take(self.room.cumsum(0) - self.room + self.size, batch) + nth


def cut[AnyPlan: Plan](plan: AnyPlan, targets: list[int], padding: Padding | None = None) -> list[AnyPlan]:
    """A plan for each batch, of so many `targets`, with indices that count from that batch's start."""
    columns = list(plan.columns())
    axes = _axes(columns, targets, padding)
    pieces = []
    for values, along in columns:
        axis, into = axes[along.axis], axes.get(along.into or "")
        if into:
            values = values - _per_row(take(into.begin, axis.batch), values)
        if padding:
            values = _pad(values, axis, into, along.fill)
        pieces.append(values.split(axis.lengths))
    return [plan.with_tensors(tensors) for tensors in zip(*pieces, strict=True)]


def _axes(columns: list[Column], targets: list[int], padding: Padding | None) -> dict[str, _Axis]:
    device = columns[0].values.device
    bounds = {BATCHES: torch.arange(len(targets) + 1), TARGETS: torch.tensor([0, *targets]).cumsum(0)}
    bounds = {name: each.to(device) for name, each in bounds.items()}
    multiples = dict.fromkeys(bounds, 1)
    for values, along in columns:
        if along.axis not in bounds:
            if along.into not in bounds:
                raise TypeError(f"The first column along {along.axis!r} must point into one of: {', '.join(bounds)}.")
            owner = values if values.dim() == 1 else values.flatten(1)[:, 0]
            bounds[along.axis] = torch.searchsorted(owner.contiguous(), bounds[along.into])
        multiples[along.axis] = max(along.multiple, multiples.get(along.axis, 1))
    all_sizes = torch.stack(list(bounds.values())).diff().cpu()  # one wait for the device
    axes = {}
    for name, sizes in zip(bounds, all_sizes, strict=True):
        room = padding(name, sizes, multiples[name]) if padding else sizes
        axes[name] = _Axis(bounds[name][:-1], bounds[name].diff(), room.to(device), room.tolist())
    return axes


def _pad(values: Tensor, axis: _Axis, into: _Axis | None, fill: float) -> Tensor:
    batch, nth, slot = axis.spare
    padded = values.new_empty(sum(axis.lengths), *values.shape[1:]).index_copy_(0, axis.slots, values)
    if into is None:
        return padded.index_fill_(0, slot, fill)
    own_spare, their_spare = take(axis.room - axis.size, batch), take(into.room - into.size, batch)
    pointed_at = take(into.size, batch) + nth * their_spare // own_spare
    return padded.index_copy_(0, slot, _per_row(pointed_at, values).expand(-1, *values.shape[1:]))


def _per_row(column: Tensor, like: Tensor) -> Tensor:
    return column.view(-1, *[1] * (like.dim() - 1))
