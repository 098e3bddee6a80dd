"""Signals about every place, for ranking those that a user has not visited. Nothing here is learned."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.batches.candidates import NEVER
from recbole_poi.data.ragged import segment_bounds, take
from recbole_poi.models.habitrec.crowd import Crowd
from recbole_poi.models.habitrec.plan import NewPlan
from recbole_poi.nn.geography import squared_chords

# Each signal, in the order of `Surroundings.signals`, and the weight that it starts with.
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
_NUMBERS_PER_CHUNK = {"cpu": 1 << 20}
_NUMBERS_PER_CHUNK_ELSEWHERE = 1 << 26


class Surroundings:
    """A plan's short lists, spread out over some candidates. All shapes follow from the plan's."""

    def __init__(self, plan: NewPlan, candidates: Tensor, crowd: Crowd, position: Tensor, category: Tensor) -> None:
        self.plan, self.position, self.category = plan, take(position, candidates), take(category, candidates)
        self.crowd, self.origins = crowd, take(position, plan.origin)
        self.askers, self.size = len(plan.target), len(candidates)
        # Each place's column. A further one takes what concerns no candidate.
        columns = torch.arange(self.size, device=candidates.device)
        self.column = torch.full_like(category, self.size).scatter_(0, candidates, columns)

        self.first_haunt = segment_bounds(plan.haunt_asker, self.askers)[:-1]
        self.long_term, self.short_term = plan.presence.T.contiguous()
        self.popularity = self._popularity(F.pad(crowd.popularity.index_select(1, candidates), (0, 1)))
        self.companions = self._table(plan.companion_asker, plan.companion, plan.companionship)
        self.similar = self._visits_by_similar_users(crowd.favourites)

    def chunks(self) -> list[slice]:
        """Of the candidates, small enough for the cache. A sample is small enough as it is."""
        if self.plan.sample:
            return [slice(0, self.size)]
        numbers = _NUMBERS_PER_CHUNK.get(self.column.device.type, _NUMBERS_PER_CHUNK_ELSEWHERE)
        # One user's targets share their origins. Different users bring dozens each, whose tables are then the largest.
        step = max(1, numbers // max(2 * self.askers + len(self.origins), 1))
        return [slice(start, min(start + step, self.size)) for start in range(0, self.size, step)]

    def signals(self, part: slice) -> Tensor:
        """[askers, SIGNALS, candidates of `part`]"""
        squared = squared_chords(self.origins, self.position[part])
        near, wide = (squared + 0.3**2).pow_(-2), (squared + 2**2).pow_(-2)
        signals = [
            take(squared, self.plan.here).add_(0.1**2).log_(),
            self._density(near, self.long_term).log_(),
            self._density(wide, self.long_term).log_(),
            self._density(near, self.short_term).log_(),
            *(take(table[:, part], self.plan.user) for table in self.popularity),
            self.companions[:, part],
            self.similar[:, part].log(),
            self.plan.liking.gather(1, self.category[part].expand(self.askers, -1)),
        ]
        return torch.stack(signals).transpose(0, 1)

    def ruled_out(self) -> Tensor:
        """[askers, candidates]: what to add to the logits, so that no visited place is new.

        Training also leaves out the places that are not `Crowd.established`.
        """
        slots = self._slots(self.plan.visited_asker, self.plan.visited_place)
        if self.plan.sample:
            table = take(torch.where(self.crowd.established(self.popularity), 0.0, NEVER), self.plan.user)
        else:
            table = self.origins.new_zeros(self.askers, self.size + 1)
        table.view(-1).index_fill_(0, slots, NEVER)
        return table[:, :-1]

    def _density(self, kernel: Tensor, presence: Tensor) -> Tensor:
        """Σ over an asker's haunts of presence · 1 / (km² + reach²)²."""
        sums = F.embedding_bag(self.plan.haunt, kernel, self.first_haunt, mode="sum", per_sample_weights=presence)
        return sums.clamp_(min=1e-37)  # a padded asker may have no haunt

    def _popularity(self, among_all: Tensor) -> Tensor:
        """[2, users, candidates + 1]: without each user's own check-ins."""
        table = among_all[:, None].repeat(1, len(self.plan.user_batch), 1)
        slots = self._slots(self.plan.own_user, self.plan.own_place)
        table.flatten(1).scatter_(1, slots.expand(2, -1), self.plan.own_popularity.T)
        return table

    def _visits_by_similar_users(self, favourites: Tensor) -> Tensor:
        """1 + 30·Σ of the similarities of the users whose favourites hold the place."""
        users, per_user = self.plan.similar_user.shape[1], favourites.shape[1]
        column = take(self.column, take(favourites, self.plan.similar_user.flatten()).flatten())
        similarity = (30 * self.plan.similarity).repeat_interleave(per_user, 1)
        table = self.origins.new_ones(self.askers, self.size + 1)
        return table.scatter_add_(1, column.view(self.askers, users * per_user), similarity)

    def _table(self, asker: Tensor, place: Tensor, value: Tensor) -> Tensor:
        table = self.origins.new_zeros(self.askers, self.size + 1)
        table.view(-1).scatter_(0, self._slots(asker, place), value)
        return table

    def _slots(self, row: Tensor, place: Tensor) -> Tensor:
        return torch.add(take(self.column, place), row, alpha=self.size + 1)
