"""The batch that our models read: flat histories, each shared by one or more targets."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import spread, starts, take
from recbole_poi.fields import PLACE, USER

_ID_BITS = 24  # enough for any place, and for any check-in of a batch
_HASH_SIZE = 65_521  # a prime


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

    @classmethod
    def gather(cls, queries: Queries, new_row: Tensor, cap: int | None, target_time: bool) -> "Histories":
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
            *((queries.targets.time, queries.targets.local_time) if target_time else ()),
        )

    @classmethod
    def of(cls, interaction: Interaction) -> "Histories":
        return cls(*(interaction.interaction.get(f"history_{field.name}") for field in fields(cls)))

    def as_interaction(self, target_place: Tensor) -> Interaction:
        columns = {f"history_{field.name}": getattr(self, field.name) for field in fields(self)}
        present = {name: column for name, column in columns.items() if column is not None}
        return Interaction({USER: self.user, PLACE: target_place, **present})

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def user(self) -> Tensor:
        """Each target's user."""
        return take(self.row_user, self.target_row)

    @cached_property
    def latest(self) -> Tensor:
        """Each target's latest check-in."""
        return self.end - 1

    @cached_property
    def index(self) -> Tensor:
        return torch.arange(len(self.place), device=self.place.device)

    def earlier(self, values: Tensor, steps: int = 1) -> Tensor:
        """For each check-in, the value of the one `steps` before it in its row, or -1."""
        return torch.where((self.row.roll(steps) == self.row) & (self.index >= steps), values.roll(steps), -1)

    @cached_property
    def visits(self) -> "Matches":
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
        return torch.searchsorted(self._visit_keys, node * len(self) + target)

    @cached_property
    def _visit_keys(self) -> Tensor:
        return take(self.node, self.visits.checkin) * len(self) + self.visits.target

    def match(self, place: Tensor, context: Tensor, target_context: Tensor) -> "Matches":
        """For each target and place, the latest check-in there that the target sees and whose context is its own.

        Contexts are numbers below 2³⁴ that no two rows share; -1 matches nothing. The work is linear in the check-ins
        and the matches: a check-in is the latest of its kind for exactly the targets up to the next of its kind.

        Shapes, with a first dimension to match under up to 16 definitions of context at once:
            place, context: [check-ins] or [definitions, check-ins]
            target_context: [targets] or [definitions, targets]
        """
        size, context, target_context = (
            len(self.place),
            context.view(-1, len(self.place)),
            target_context.view(-1, len(self)),
        )
        definition = torch.arange(len(context), device=context.device)[:, None]
        context, target_context = ((each + 1) * len(definition) + definition for each in (context, target_context))
        kind = ((context << _ID_BITS) + place).flatten()
        if len(definition) > 1:  # most contexts are no target's, and a hash table drops them before the sort
            asked = torch.zeros(_HASH_SIZE, dtype=torch.bool, device=kind.device)
            asked.index_fill_(0, target_context.flatten() % _HASH_SIZE, True)
            kept = take(asked, context.flatten() % _HASH_SIZE).nonzero()[:, 0]
            kind, order = take(kind, kept).sort(stable=True)
            order = take(kept, order)
        else:
            kind, order = kind.sort(stable=True)
        context, order, first = kind >> _ID_BITS, order % size, starts(kind)
        following = torch.where(first.roll(-1), size, order.roll(-1))
        target_key, target_order = ((target_context << _ID_BITS) + self.end).flatten().sort()
        low, high = (
            torch.searchsorted(target_key, (context << _ID_BITS) + at, right=True) for at in (order, following)
        )
        position, found = spread(low, torch.where(context >= len(definition), high, low))
        found, index = take(target_order, found), torch.arange(len(kind), device=kind.device)
        count = index + 1 - (index * first).cummax(0).values
        return Matches(found // len(self), found % len(self), take(order, position), position, order, count)


@dataclass(frozen=True)
class Matches:
    """Pairs of a target and a check-in, ordered by context, place and target."""

    # [pairs]
    definition: Tensor
    target: Tensor
    checkin: Tensor
    position: Tensor  # of the check-in in `order`
    # [check-ins]; under several definitions, each check-in as often as it may match
    order: Tensor  # the check-ins, with those of one context and place together, oldest first
    count: Tensor  # along `order`: how many of that kind there have been, this one included

    @property
    def steps(self) -> Tensor:
        """Along `order`: the check-ins since the one before of the same kind. Meaningless for the first of a kind."""
        return self.order.diff(prepend=self.order[:1]).clamp(min=0)

    def running_sums(self, values: Tensor, decay: Tensor) -> Tensor:
        """sᵢ = valuesᵢ + decayᵢ·sᵢ₋₁ within each kind, along `order`, by doubling. Shapes: [check-ins, k]."""
        decay = decay * (self.count > 1)[:, None]
        for doubling in range((int(self.count.max()) - 1).bit_length()):
            values = torch.addcmul(values, decay, values.roll(1 << doubling, 0))
            decay = decay * decay.roll(1 << doubling, 0)
        return values
