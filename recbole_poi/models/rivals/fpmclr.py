"""FPMC-LR (Cheng, Yang, Lyu and King, IJCAI 2013): a factorised Markov chain within the region around the user."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from recbole.config import Config
from torch import Tensor

from recbole_poi.batches.lanes import PerTarget
from recbole_poi.batches.plan import Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import Loss
from recbole_poi.models.dot_product import dot
from recbole_poi.models.rivals.base import Rival, RivalSettings
from recbole_poi.nn import clock
from recbole_poi.settings.schema import Positive, Weight

_OUTSIDE = 1000.0  # off the score of a place outside the region: it ranks last, and float32 still tells its order


class Settings(RivalSettings):
    basket_hours: Weight
    region_km: Positive


@dataclass(frozen=True)
class Inputs(Plan):
    user: PerTarget
    here: PerTarget  # pₙ
    # [targets, M]
    basket: PerTarget
    share: PerTarget


class State(NamedTuple):
    query: Tensor
    here: Tensor


class FPMCLR(Rival):
    Settings = Settings
    uses_coordinates = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.user_embedding = self.users(size)  # A
        self.basket_embedding = self.places(size)  # F
        self.place_embedding = self.places(2 * size)  # B ‖ G

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        checkin, real = histories.windows(self.length)
        age = take(histories.time, histories.latest)[:, None] - histories.time[checkin]
        inside = real & (age <= self.settings.basket_hours * clock.HOUR)
        here = take(histories.place, histories.latest)
        return Inputs(histories.user, here, histories.place[checkin], inside / inside.sum(1, keepdim=True))

    def encode(self, inputs: Inputs) -> State:
        basket = (inputs.share[..., None] * self.basket_embedding(inputs.basket)).sum(1)
        return State(self.dropout(torch.cat([self.user_embedding(inputs.user), basket], 1)), inputs.here)

    def rate(self, state: State, place: Tensor) -> Tensor:
        """A[u]·B[v] + (the mean of F over the basket)·G[v], for a v in the region around pₙ."""
        return dot(state.query, self.place_embedding(place)).sub(self._outside(state.here, place), alpha=_OUTSIDE)

    def loss(self, plan: Any, labels: Labels) -> Loss:
        """A target outside its region has none."""
        state = self.encode(plan.inputs)
        inside = 1 - self._outside(state.here, labels.place[:, None])[:, 0]
        return self.place_loss(state, plan, replace(labels, weight=labels.weight * inside))

    def _outside(self, here: Tensor, place: Tensor) -> Tensor:
        return self.km(here[:, None], place)[:, 0].gt_(self.settings.region_km)
