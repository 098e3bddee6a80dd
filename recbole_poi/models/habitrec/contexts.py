"""How often, and how lately, each known place was visited in a situation like the present one."""

import torch
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.nn.clock import fade, gap_bucket, hour, weekday

CELLS = 1 << 14  # squares of the map are numbered below this; two that share a number are far apart

_FORGETTING = 0.02  # per check-in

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
    node, context, target_context = (torch.stack(part) for part in zip(*contexts, strict=True))
    matches = histories.match(node, context, target_context)
    decay = fade(_FORGETTING * matches.steps[:, None])
    decayed = take(matches.running_sums(torch.ones_like(decay), decay)[:, 0], matches.position)
    decayed = decayed * fade(_FORGETTING * (take(histories.latest, matches.target) - matches.checkin))

    size = len(shortlist)  # a further column takes the matches of places off the shortlist
    column = torch.full_like(histories.visits.target, size).scatter_(
        0, shortlist, torch.arange(size, device=node.device)
    )
    pair = histories.visit_of(matches.target, node.take(matches.definition * node.shape[1] + matches.checkin))
    slot = matches.definition * (size + 1) + take(column, pair)
    values = torch.stack([take(matches.count, matches.position).float(), decayed])
    counts = values.new_zeros(2, len(contexts) * (size + 1)).scatter_(1, slot.expand(2, -1), values)
    return counts.view(2, len(contexts), -1)[..., :-1]
