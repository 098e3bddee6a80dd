"""STAN (Luo, Liu and Liu, WWW 2021): self-attention and candidate matching, both biased by distance and time.

Its attention runs both ways within the history, so targets cannot share a lane.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.candidates import NEVER
from recbole_poi.batches.lanes import PerTarget
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import dot
from recbole_poi.models.rivals.base import Rival, RivalSettings
from recbole_poi.nn import clock

_WEEK_HOURS = 7 * 24


@dataclass(frozen=True)
class Inputs(Plan):
    user: PerTarget
    # [targets, M], the latest first
    place: PerTarget
    hour: PerTarget  # of the week
    ago: PerTarget  # t* - tⱼ, as a share of the longest gap
    real: PerTarget


class State(NamedTuple):
    place: Tensor  # [targets, M]
    values: Tensor  # [targets, M, d]: wⱼ·hⱼ
    at_no_distance: Tensor  # [targets, d]: Σⱼ wⱼ·hⱼ·g(0, t* - tⱼ)
    per_km: Tensor


class STAN(Rival):
    Settings = RivalSettings
    uses_coordinates = uses_target_time = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.numbers_per_score = self.length
        visited, log = take(dataset.position, dataset.log.place), dataset.log
        self.farthest = max(float(torch.linalg.vector_norm(visited.amax(0) - visited.amin(0))), 1.0)  # S
        self.longest = max(float(log.time.max() - log.time.min()), 1.0)  # T
        self.user_embedding, self.place_embedding = self.users(size), self.places(size)
        self.hour_embedding = self.table(_WEEK_HOURS, size)
        self.bounds = nn.Parameter(torch.full((4, size), 0.5 / size))  # s₀, s₁, t₀ and t₁ are the sums of its rows
        self.query, self.key, self.value = (nn.Linear(size, size, bias=False) for _ in range(3))
        self.by_age = nn.Parameter(1 / torch.arange(2.0, self.length + 2))  # w
        nn.init.eye_(self.value.weight)  # it starts out recommending the history's places

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        checkin = histories.latest[:, None] - torch.arange(self.length, device=histories.end.device)
        real = checkin >= histories.begin[:, None]
        checkin = checkin.maximum(histories.begin[:, None])
        now = take(histories.time, histories.latest) if histories.target_time is None else histories.target_time
        ago = ((now[:, None] - histories.time[checkin]) / self.longest).float()
        hour = clock.weekday(histories.local_time) * 24 + clock.hour(histories.local_time)
        return Inputs(histories.user, histories.place[checkin], hour[checkin], ago, real)

    def encode(self, inputs: Inputs) -> State:
        """With xⱼ = e_user + e_place + e_hour, and g(s, t) = s₀ + (s₁ - s₀)·s/S + t₀ + (t₁ - t₀)·t/T:

        hᵢ = Σⱼ softmaxⱼ(W_q xᵢ·W_k xⱼ + g(km(i, j), |tᵢ - tⱼ|))·W_v xⱼ
        """
        s0, s1, t0, t1 = self.bounds.sum(1)
        per_km = (s1 - s0) / self.farthest
        x = self.user_embedding(inputs.user)[:, None] + self.place_embedding(inputs.place)
        x = self.dropout(x + self.hour_embedding(inputs.hour))
        apart = (inputs.ago[:, :, None] - inputs.ago[:, None]).abs_()
        bias = (
            (~inputs.real[:, None] * NEVER).addcmul(apart, t1 - t0).addcmul(self.km(inputs.place, inputs.place), per_km)
        )
        h = torch.baddbmm(bias, self.query(x), self.key(x).mT).softmax(2) @ self.value(x)
        values = h * (self.by_age * inputs.real)[..., None]
        by_time = s0 + t0 + (t1 - t0) * inputs.ago
        return State(inputs.place, values, (by_time[..., None] * values).sum(1), per_km)

    def rate(self, state: State, place: Tensor) -> Tensor:
        """Σⱼ wⱼ·(e(v)·hⱼ)·g(km(j, v), t* - tⱼ), in which g is linear in the distance."""
        e = self.place_embedding(place)
        by_distance = ((state.values @ e.mT) * self.km(state.place, place)).sum(1)
        return dot(state.at_no_distance, e) + state.per_km * by_distance
