"""What other users' train check-ins say about a place. The asking user's own are always left out."""

import math

import torch
from torch import Tensor, nn

from recbole_poi.data.buffers import keep
from recbole_poi.data.pooled import Counts
from recbole_poi.data.ragged import best_per_owner, rank_within, segment_bounds, segment_sum, spread, take
from recbole_poi.data.train_view import TrainView

_VISITORS_PER_PLACE = 16
_PLACES_PER_USER = 96
_SIMILAR_USERS = 32
_QUIET_VISITORS = 2
_RAREST_SHARE = 0.05
_COMPANION_STEPS = 3
_COMPANIONS_PER_PLACE = 128


class Lists(nn.Module):
    """For each owner, at most `limit` members: those of the highest `priority`."""

    bounds: Tensor
    member: Tensor

    def __init__(self, owner: Tensor, member: Tensor, priority: Tensor, owners: int, limit: int) -> None:
        super().__init__()
        best = rank_within(-priority, owner, owners) < limit
        owner, order = owner[best].sort(stable=True)
        keep(self, bounds=segment_bounds(owner, owners), member=member[best][order])

    def forward(self, owner: Tensor) -> tuple[Tensor, Tensor]:
        """The members of each of `owner`, with the position of their owner in it."""
        which, index = spread(take(self.bounds, owner), take(self.bounds, owner + 1))
        return which, take(self.member, index)


class Crowd(nn.Module):
    size: Tensor  # each user's distinct train places
    popularity: Tensor  # [2, places + 1]: ln(1 + count) of each place's visitors and check-ins, the asker's included
    favourites: Tensor  # [users + 1, k]: each user's most visited places, padded with 0

    def __init__(self, dataset: TrainView) -> None:
        super().__init__()
        self.users, self.places = dataset.user_num, dataset.item_num
        self.visits, self.moves = dataset.visits, dataset.moves
        user, place, count = self.visits.entries()
        self.visitors = Counts(user, place, self.places)
        keep(self, size=segment_sum(torch.ones_like(count), user, self.users))
        totals = [segment_sum(each, place, self.places) for each in (torch.ones_like(count), count)]
        keep(self, popularity=torch.stack(totals).log1p())
        checkins = totals[1][totals[1] > 0]
        self.least_checkins = int(checkins.kthvalue(math.ceil(_RAREST_SHARE * len(checkins))).values)
        # Ties are broken by a hash, so that no user or place is favoured for its number.
        priority = count + (user * 7919 + place * 104729) % 1009 / 1009
        self.visitors_of = Lists(place, user, priority, self.places, _VISITORS_PER_PLACE)
        favourites = best_per_owner(user, priority, self.users, _PLACES_PER_USER, place.int())[0]
        keep(self, favourites=favourites)
        self.own_places = Lists(user, place, priority, self.users, self.places)

        owners, keys = [], []
        for steps in range(1, _COMPANION_STEPS + 1):
            one, other = dataset.transitions(steps)
            owners += [one.user, one.user]
            keys += [one.place * self.places + other.place, other.place * self.places + one.place]
        # Each user counts once, or one commuter would speak for the crowd.
        self.companions = Counts(*Counts(torch.cat(owners), torch.cat(keys)).entries()[:2])
        keys_at = torch.arange(1, len(self.companions.keys))
        origin = self.companions.keys[1:] // self.places
        self.companions_of = Lists(origin, keys_at, self.companions.total[1:], self.places, _COMPANIONS_PER_PLACE)

    def known(self, place: Tensor) -> Tensor:
        """A place beyond the catalogue becomes 0, where nobody has been."""
        return place * (place < self.places)

    def established(self, popularity: Tensor) -> Tensor:
        """Which places, by their `popularity_without` a user, would be in the catalogue without that user.

        A catalogue holds the places with at least one check-in or, after a filter, with ten or so. A place where the
        others have fewer is in it because this user will go there, and a model that trained on it would learn to read
        that. Files often come filtered, so the bound is taken from the data: the train check-ins of its rarest places.
        """
        return popularity[1] > math.log1p(self.least_checkins - 0.5)

    def assume_quiet(self, unvisited: Tensor) -> None:
        """Give places that are only listed the counts of a typical one, with too few visitors for a reason to name.

        Training meets no place with counts of zero, so weights may make anything of them, even the top of every list.
        """
        typical = self.popularity[:, self.popularity[0] > 0].median(1).values
        typical[0].clamp_(max=math.log1p(_QUIET_VISITORS))
        self.popularity[:, unvisited.to(typical.device)] = typical[:, None]

    def popularity_without(self, user: Tensor, place: Tensor) -> Tensor:
        """[2, n]: as `popularity`, among the others."""
        place = self.known(place)
        return torch.stack([self.visitors.by_others(user, place), self.visits.by_others(user, place)]).log1p()

    def moves_without(self, user: Tensor, origin: Tensor, destination: Tensor) -> Tensor:
        return self.moves.by_others(user, self.known(origin) * self.places + self.known(destination))

    def companions_from(self, user: Tensor, place: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Which asker, a place, and how many others have been there within a few check-ins of the asker's `place`."""
        which, position = self.companions_of(self.known(place))
        others = self.companions.by_others_at(take(user, which), position)
        return which, take(self.companions.keys, position) % self.places, others

    def similar_users(self, user: Tensor, asker: Tensor, place: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The users who share most of each asker's weighted places, and their shares of similarity: [askers, k] each.

        similarity = (Σ over the shared places of weight / √(1 + other visitors))² / the other user's places
        """
        place = self.known(place)
        rarity = weight * (self.visitors.by_others(take(user, asker), place) + 1).rsqrt()
        pair, other = self.visitors_of(place)
        keys, position = (take(asker, pair) * self.users + other).unique(return_inverse=True)
        asker, other = keys // self.users, keys % self.users
        root = segment_sum(take(rarity, pair), position, len(keys)) * take(self.size, other).rsqrt()
        root = root * (other != take(user, asker))
        nearest, similarity = best_per_owner(asker, root, len(user), _SIMILAR_USERS, other, root.square())
        return nearest, similarity / (similarity.sum(1, keepdim=True) + 1e-9)
