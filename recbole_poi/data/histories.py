"""The batch that our models read: flat histories, each shared by one or more targets."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_poi.data.log import Queries
from recbole_poi.data.matches import Matches, match
from recbole_poi.data.ragged import last_of_each, segment_bounds, spread, take
from recbole_poi.fields import PLACE, USER


@dataclass(frozen=True)
class Histories:
    """A row is a stretch of one user's check-ins. Target k sees `begin[k]:end[k]` of the flat check-ins.

    A row runs up to its last target, so it holds its earlier targets: a model must not look past `end`.
    """

    # [rows]
    row_user: Tensor
    # [check-ins]
    row: Tensor
    place: Tensor
    time: Tensor
    local_time: Tensor
    # [targets]
    target_row: Tensor
    begin: Tensor
    end: Tensor
    target_time: Tensor | None = None  # given only under the `target_time` setting
    target_local_time: Tensor | None = None
    target_batch: Tensor | None = None  # only a plan is asked for several batches at once; no row spans two

    @classmethod
    def gather(
        cls, queries: Queries, new_row: Tensor, cap: int | None, target_time: bool, batch: Tensor | None = None
    ) -> Histories:
        """Gather the histories of `queries`, which share a row until `new_row`, and see `cap` check-ins at most."""
        begin = queries.begin if cap is None else torch.maximum(queries.begin, queries.end - cap)
        target_row = new_row.cumsum(0) - 1
        row_begin, row_end = begin[new_row], queries.end[new_row.roll(-1)]
        row, index = spread(row_begin, row_end)
        seen = queries.log[take(queries.visible, index)]
        shift = take((row_end - row_begin).cumsum(0) - row_end, target_row)
        return cls(
            queries.targets.user[new_row],
            row,
            seen.place,
            seen.time,
            seen.local_time,
            target_row,
            begin + shift,
            queries.end + shift,
            queries.targets.time if target_time else None,
            queries.targets.local_time if target_time else None,
            batch,
        )

    @classmethod
    def of(cls, interaction: Interaction) -> Histories:
        return cls(*(interaction.interaction.get(f"history_{field.name}") for field in fields(cls)))

    def as_interaction(self, target_place: Tensor) -> Interaction:
        columns = {f"history_{field.name}": getattr(self, field.name) for field in fields(self)}
        present = {name: column for name, column in columns.items() if column is not None}
        return Interaction({USER: self.user, PLACE: target_place, **present})

    def to(self, device: torch.device) -> Histories:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: column.to(device) for name, column in columns.items() if column is not None})

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def user(self) -> Tensor:
        """Each target's user."""
        return take(self.row_user, self.target_row)

    @cached_property
    def batch(self) -> Tensor:
        """Each target's batch, from 0."""
        return torch.zeros_like(self.end) if self.target_batch is None else self.target_batch

    @cached_property
    def first_target(self) -> Tensor:
        """Each row's first target."""
        return segment_bounds(self.target_row, len(self.row_user))[:-1]

    @cached_property
    def row_batch(self) -> Tensor:
        return take(self.batch, self.first_target)

    @cached_property
    def latest(self) -> Tensor:
        """Each target's latest check-in."""
        return self.end - 1

    @cached_property
    def index(self) -> Tensor:
        return torch.arange(len(self.place), device=self.place.device)

    def windows(self, length: int) -> tuple[Tensor, Tensor]:
        """Each target's last check-ins as indices, [targets, length], padded on the right, and which are real."""
        return last_of_each(self.begin, self.end, length)

    def earlier(self, values: Tensor, steps: int = 1) -> Tensor:
        """For each check-in, the value of the one `steps` before it in its row, or -1."""
        return torch.where((self.row.roll(steps) == self.row) & (self.index >= steps), values.roll(steps), -1)

    @cached_property
    def visits(self) -> Matches:
        """For each target, its latest visit to each place that it has seen."""
        return self.match(self.place, self.row, self.target_row)

    @cached_property
    def node(self) -> Tensor:
        """For each check-in, a number for its row and place, below the number of check-ins."""
        return torch.empty_like(self.index).scatter_(0, self.visits.order, self.index + 1 - self.visits.count)

    @cached_property
    def current_node(self) -> Tensor:
        return take(self.node, self.latest)

    def visit_of(self, target: Tensor, node: Tensor) -> Tensor:
        """Which pair of `visits` holds each target and node. The target must have seen the node."""
        return take(self._visit_offset, node) + target

    @cached_property
    def _visit_offset(self) -> Tensor:
        """A node's pairs are those of consecutive targets, so pair minus target is the same for all of them."""
        target, node = self.visits.target, take(self.node, self.visits.checkin)
        return torch.zeros_like(self.index).scatter_(0, node, torch.arange(len(target), device=node.device) - target)

    def match(self, place: Tensor, context: Tensor, target_context: Tensor) -> Matches:
        """For each target and place, its row's latest check-in there before the target that has the target's context.

        Contexts are numbers below 2³⁴ that no two rows share; -1 matches nothing.
        """
        return match(place, context, self.end, target_context)
