"""Finding, for each target, its latest visit to each place in a context like its own."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_poi.data.ragged import spread, starts, take


@dataclass(frozen=True)
class Matches:
    """Pairs of a target and a check-in, ordered by context, place and target.

    Check-ins with the same context and place are of one *kind*.
    """

    # [pairs]
    target: Tensor
    checkin: Tensor
    position: Tensor  # of the check-in in `order`
    # [check-ins that have a context]
    order: Tensor  # the check-ins, with those of one kind together, oldest first
    count: Tensor  # along `order`: how many of that kind there have been, this one included

    @property
    def steps(self) -> Tensor:
        """Along `order`: the check-ins since the one before of the same kind. Meaningless for the first of a kind."""
        return self.order.diff(prepend=self.order[:1]).clamp(min=0)

    def running_sums(self, values: Tensor, decay: Tensor) -> Tensor:
        """sᵢ = valuesᵢ + decayᵢ·sᵢ₋₁ within each kind, along `order`. Shapes: [check-ins, k].

        After n doublings each sum holds its last 2ⁿ terms, and `decay` is the product of their decays.
        """
        decay = decay * (self.count > 1)[:, None]
        longest = int(self.count.max()) if len(self.count) else 0
        for doubling in range(max(longest - 1, 0).bit_length()):
            values = torch.addcmul(values, decay, values.roll(1 << doubling, 0))
            decay = decay * decay.roll(1 << doubling, 0)
        return values


def match(place: Tensor, context: Tensor, end: Tensor, target_context: Tensor) -> Matches:
    """For each target and place, the latest check-in there that is before the target's `end` and has its context.

    No two histories may share a context, and -1 matches nothing. A check-in is the latest of its kind for exactly the
    targets that end after it, and no later than the next of its kind. So the work is linear in check-ins and matches.

    Shapes:
        place, context: [check-ins]
        end, target_context: [targets]
    """
    checkins = len(place)

    # Line up the check-ins of each kind, oldest first.
    candidates = (context >= 0).nonzero()[:, 0]
    kind = take(context, candidates) * (place.max() + 1) + take(place, candidates)
    kind, by_kind = kind.sort(stable=True)
    order, first = take(candidates, by_kind), starts(kind)
    next_of_kind = torch.where(first.roll(-1), checkins, order.roll(-1))
    index = torch.arange(len(order), device=order.device)
    count = index + 1 - (index * first).cummax(0).values

    # Line up the targets of each context by their end. Those that a check-in serves are then a slice.
    target_key, by_end = (target_context * (checkins + 1) + end).sort(stable=True)
    context_key = take(context, order) * (checkins + 1)
    first_served = torch.searchsorted(target_key, context_key + order, right=True)
    after_served = torch.searchsorted(target_key, context_key + next_of_kind, right=True)
    position, served = spread(first_served, after_served)
    return Matches(take(by_end, served), take(order, position), position, order, count)
