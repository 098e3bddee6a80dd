"""Signals about every place, for ranking those that a user has not visited. Nothing here is learned."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.data.ragged import segment_bounds, segment_sum, take
from recbole_poi.models.habitrec.crowd import Crowd, Sparse
from recbole_poi.nn.geography import squared_chords

# Each signal, in the order of `signals`, and the weight that it starts with.
SIGNALS = {
    "distance from here": -0.2,
    "density of the user's places within 0.3 km": 0.2,
    "the same within 2 km": 0.2,
    "density of their latest places within 0.3 km": 0.1,
    "other visitors": 0.5,
    "other users' check-ins": 0.0,
    "others who were there around a visit here": 0.5,
    "visits by similar users": 0.3,
    "the user's liking for its category": 0.3,
}
_SCORES_PER_CHUNK = {"cpu": 1 << 18}
_SCORES_PER_CHUNK_ELSEWHERE = 1 << 24


@dataclass(frozen=True)
class Askers:
    # [targets]
    user: Tensor
    here: Tensor
    # [pairs], ordered by target: the places on each one's shortlist
    target: Tensor
    place: Tensor
    presence: Tensor  # [pairs, 2]


def signals(
    askers: Askers, candidates: Tensor, crowd: Crowd, position: Tensor, category: Tensor, categories: int
) -> Iterator[tuple[slice, Tensor]]:
    """For each chunk of the sorted `candidates`, its slice and its signals [targets, SIGNALS, chunk]."""
    count, size, target, device = len(askers.user), len(candidates), askers.target, candidates.device
    long_term, short_term = (askers.presence / take(segment_sum(askers.presence, target, count), target)).T.contiguous()
    # A further column takes what concerns no candidate.
    column = torch.full_like(category, size).scatter_(0, candidates, torch.arange(size, device=device))

    def dense(entries: Sparse) -> Tensor:
        row, place, value = entries
        return segment_sum(value, row * (size + 1) + take(column, place), count * (size + 1)).view(count, -1)

    users, row = askers.user.unique(return_inverse=True)
    which, own = crowd.own_places(users)
    popularity = F.pad(crowd.popularity.index_select(1, candidates), (0, 1))[:, None].repeat(1, len(users), 1)
    without_own = [counts.by_others(take(users, which), own) for counts in (crowd.visitors, crowd.visits)]
    popularity[:, which, take(column, own)] = torch.stack(without_own).log1p()
    which, place, others = crowd.companions_from(askers.user, askers.here)
    companions = dense((which, place, others.log1p()))
    similar = dense(crowd.through_similar_users(askers.user, target, askers.place, long_term))
    liking = segment_sum(long_term, target * categories + take(category, askers.place), count * categories)
    liking = (liking.view(count, -1) + 0.02).log()

    places, index = torch.cat([askers.here, askers.place]).unique(return_inverse=True)
    (here, known), first = index.split([count, len(target)]), segment_bounds(target, count)[:-1]
    origins, step = (
        take(position, places),
        max(1, _SCORES_PER_CHUNK.get(device.type, _SCORES_PER_CHUNK_ELSEWHERE) // count),
    )
    for start in range(0, size, step):
        part = slice(start, min(start + step, size))
        squared = squared_chords(origins, take(position, candidates[part]))
        near, wide = ((squared + km**2).square_().reciprocal_() for km in (0.3, 2))
        densities = [
            F.embedding_bag(known, kernel, first, mode="sum", per_sample_weights=weight).log_()
            for kernel, weight in ((near, long_term), (wide, long_term), (near, short_term))
        ]
        chunk = [
            take(squared, here).add_(0.1**2).log_(),
            *densities,
            *(take(table[:, part], row) for table in popularity),
        ]
        chunk += [companions[:, part], (30 * similar[:, part]).add_(1).log_()]
        yield part, torch.stack([*chunk, liking.gather(1, take(category, candidates[part]).expand(count, -1))], 1)
