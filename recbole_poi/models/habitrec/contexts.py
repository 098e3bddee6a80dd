"""How often, and how lately, each known place was visited in a situation like the present one."""

import torch
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.matches import Matches, match
from recbole_poi.data.ragged import take
from recbole_poi.nn.clock import fade, gap_bucket, hour, weekday

CELLS = 1 << 14  # squares of the map are numbered below this; two that share a number are far apart

_FORGETTING = 0.02  # per check-in
_SLOTS_PER_CONTEXT = 16

Context = tuple[Tensor, Tensor, Tensor]  # each check-in's node and context, and each target's context


def context_count(timed: bool) -> int:
    return 12 + 4 * timed


def define_contexts(histories: Histories, category: Tensor, cell: Tensor) -> list[Context]:
    """`category` and `cell` number each place's kind and its square of the map."""
    node, here, previous = histories.node, histories.current_node, histories.earlier(histories.node)
    kind, local = take(category, histories.place), histories.local_time
    now, weekend = hour(local), weekday(local) >= 5
    since_dawn = (now - 5) % 24

    def in_row(value: Tensor, row: Tensor = histories.row) -> Tensor:
        """A number for each value, which is below `CELLS`, that no other row has."""
        return row * CELLS + value

    def after(situation: Tensor) -> Context:
        """The check-in before the visit was in the situation that the latest one is in."""
        return node, histories.earlier(situation), take(situation, histories.latest)

    contexts = [
        after(node),
        (node, histories.earlier(node, 2), here),  # two after the current place
        (previous.clamp(min=0), torch.where(previous >= 0, node, -1), here),  # right before it
        after((previous * len(node) + node).unique(return_inverse=True)[1]),  # the same last two places
        after(in_row(take(cell, histories.place))),
        after(in_row(kind)),
        after(in_row(weekday(local))),
        after(node * 6 + now // 4),
        after(node * 6 + since_dawn // 8 * 2 + weekend),
        after(in_row(kind * 4 + since_dawn // 6)),
        (node, histories.earlier(node, 3), here),  # three after the current place
        (node, histories.earlier(node, 2), take(previous, histories.latest)),  # two after the previous one
    ]
    if histories.target_time is not None and histories.target_local_time is not None:
        gap, follows = gap_bucket(histories.time - histories.time.roll(1)), previous >= 0
        wait = gap_bucket(histories.target_time - take(histories.time, histories.latest))
        asked, row = histories.target_local_time, histories.target_row
        own_block, asked_block = (weekday(time) * 6 + hour(time) // 4 for time in (local, asked))
        contexts += [
            (node, in_row(weekday(local)), in_row(weekday(asked), row)),
            (node, in_row(own_block), in_row(asked_block, row)),
            (node, torch.where(follows, in_row(gap), -1), in_row(wait, row)),
            (node, torch.where(follows, previous * 4 + gap // 3, -1), here * 4 + wait // 3),
        ]
    return contexts


def count_contexts(histories: Histories, contexts: list[Context], shortlist: Tensor) -> Tensor:
    """The matching visits, plain and decayed, for the pairs `shortlist` of `histories.visits`: [2, contexts, pairs]."""
    matches, node = _match_all(histories, contexts)
    decay = fade(_FORGETTING * matches.steps[:, None])
    at_last_match = take(matches.running_sums(torch.ones_like(decay), decay)[:, 0], matches.position)
    context, target = matches.target // len(histories), matches.target % len(histories)
    since = take(histories.latest, target) + context * len(histories.place) - matches.checkin
    values = torch.stack([take(matches.count, matches.position).float(), at_last_match * fade(_FORGETTING * since)])

    size = len(shortlist)  # a further column takes the matches of places off the shortlist
    columns = torch.arange(size, device=shortlist.device)
    column_of_pair = torch.full_like(histories.visits.target, size).scatter_(0, shortlist, columns)
    column = take(column_of_pair, histories.visit_of(target, take(node, matches.checkin)))
    slot = context * (size + 1) + column
    counts = values.new_zeros(2, len(contexts) * (size + 1)).scatter_(1, slot.expand(2, -1), values)
    return counts.view(2, len(contexts), -1)[..., :-1]


def _match_all(histories: Histories, contexts: list[Context]) -> tuple[Matches, Tensor]:
    """One `match` for all kinds of context, as if each had its own copy of the histories. Also each check-in's node."""
    node, context, target_context = (torch.stack(part) for part in zip(*contexts, strict=True))
    copy = torch.arange(len(contexts), device=node.device)[:, None]
    end = histories.end + copy * len(histories.place)

    def apart(numbers: Tensor) -> Tensor:
        return torch.where(numbers >= 0, numbers * len(contexts) + copy, -1).flatten()

    context, target_context = apart(context), apart(target_context)
    # Most contexts are no target's. A hash table drops nearly all of those before they are sorted.
    slots = (1 << (_SLOTS_PER_CONTEXT * len(target_context)).bit_length()) - 1
    asked = torch.zeros(slots, dtype=torch.bool, device=node.device).index_fill_(0, target_context % slots, True)
    context = torch.where(take(asked, context % slots), context, -1)
    return match(node.flatten(), context, end.flatten(), target_context), node.flatten()
