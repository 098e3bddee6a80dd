"""Baselines that count and do not train."""

import torch
from recbole.config import Config
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import rank_within, segment_max, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import NextPlaceModel

_DECAY = 0.96
_MOVE_WEIGHT = 0.5


class Popular(NextPlaceModel):
    """Places by their train check-ins, then by the smaller id as text. A score is minus the rank, so none is tied."""

    by_popularity: Tensor

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        checkins = torch.bincount(dataset.log.place, minlength=self.n_items)
        self.keep(by_popularity=-1.0 - checkins.argsort(descending=True, stable=True).argsort())

    def scores(self, histories: Histories) -> Tensor:
        return self.by_popularity.repeat(len(histories), 1)


class UserFrequency(Popular):
    """The user's own places by their earlier visits, ahead of all others. Popularity breaks ties."""

    def habit(self, histories: Histories) -> Tensor:
        """The score of each pair of `histories.visits`."""
        return take(histories.visits.count, histories.visits.position)

    def scores(self, histories: Histories) -> Tensor:
        visits = histories.visits
        place = take(histories.place, visits.checkin)
        order = take(self.by_popularity, place).argsort()
        target, place = take(visits.target, order), take(place, order)
        rank = rank_within(take(self.habit(histories), order), target, len(histories))
        return super().scores(histories).index_put_((target, place), rank + 1.0)


class UserMarkov(UserFrequency):
    """Visits decayed by 0.96 a check-in and scaled to a maximum of 1, + 0.5·ln(1 + earlier moves from here to it)."""

    def habit(self, histories: Histories) -> Tensor:
        visits = histories.visits
        steps = visits.steps.double()[:, None]
        decayed = take(visits.running_sums(torch.ones_like(steps), _DECAY**steps)[:, 0], visits.position)
        decayed = decayed * _DECAY ** (take(histories.latest, visits.target) - visits.checkin).double()
        habit = decayed / take(segment_max(decayed, visits.target, len(histories)), visits.target)
        moves = histories.match(histories.place, histories.earlier(histories.node), histories.current_node)
        bonus = _MOVE_WEIGHT * take(moves.count, moves.position).double().log1p()
        return habit.index_add_(0, histories.visit_of(moves.target, take(histories.node, moves.checkin)), bonus)
