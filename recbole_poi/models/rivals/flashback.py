"""Flashback (Yang, Fankhauser, Rosso and Cudré-Mauroux, IJCAI 2020): past states, weighed by time and distance."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.nn import clock
from recbole_poi.nn.geography import km_between
from recbole_poi.settings.schema import Weight

_LEAST_WEIGHT = 1e-10


class Settings(LaneSettings):
    rnn_type: Literal["RNN", "GRU", "LSTM"]
    flashback_checkins: PositiveInt
    decay_per_day: Weight
    decay_per_km: Weight


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    weight: PerLane  # [lanes, S, L]


class Flashback(LinearRival):
    Settings = Settings
    uses_coordinates = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.user_embedding, self.place_embedding = self.users(size), self.places(size)
        self.rnn = getattr(nn, self.settings.rnn_type)(size, size, batch_first=True)
        self.output = self.output_layer(2 * size)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        """wⱼ = ½(1 + cos 2πΔ)·exp(-αΔ)·exp(-β·km(pₙ, pⱼ)), where Δ = tₙ - tⱼ in days (Eq. 4)."""
        settings = self.settings
        lanes, checkin = self.lay_out(histories)
        time, position, age = histories.time[checkin], self.position[lanes.place], lanes.age()
        days = (lanes.in_block(time)[..., None] - time[:, None]).abs().float() / clock.DAY
        km = km_between(lanes.in_block(position), position)
        decay = clock.fade(settings.decay_per_day * days + settings.decay_per_km * km)
        weight = (1 + torch.cos(2 * math.pi * days)) / 2 * decay + _LEAST_WEIGHT
        weight *= (age >= 0) & (age < settings.flashback_checkins)
        return Inputs(lanes, weight / weight.sum(2, keepdim=True))

    def encode(self, inputs: Inputs) -> Tensor:
        """scores = W (Σ wⱼhⱼ / Σ wⱼ ‖ A[u]) + b"""
        lanes = inputs.lanes
        h, _ = self.rnn(self.dropout(self.place_embedding(lanes.place)))
        user = self.user_embedding(take(lanes.user, lanes.lane))
        return with_one(self.dropout(torch.cat([lanes.of_targets(inputs.weight @ h), user], 1)))
