"""ATST-LSTM (Huang, Ma, Wang and Liu, IEEE TSC 2021): attention over a session's spatio-temporal LSTM states."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import dot
from recbole_poi.models.rivals.base import LaneSettings, Rival
from recbole_poi.models.rivals.sessions import (
    log_gaps,
    session_depth,
)
from recbole_poi.nn.attention import masked_softmax
from recbole_poi.nn.recurrence import LinkedLSTM
from recbole_poi.settings.schema import Positive


class Settings(LaneSettings):
    session_hours: Positive
    session_checkins: PositiveInt


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    depth: PerLane  # in its session
    gaps: PerLane  # [lanes, L, 2]: τ and δ


class State(NamedTuple):
    query: Tensor
    here: Tensor


class ATSTLSTM(Rival):
    Settings = Settings
    uses_coordinates = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.user_embedding, self.place_embedding = self.users(size), self.places(size)
        self.of_place = nn.Linear(size, size, bias=False)  # W_v
        self.of_gaps = nn.Linear(2, size, bias=False)  # a′ and a
        self.lstm = LinkedLSTM(size, size)
        self.context = nn.Parameter(torch.zeros(size))  # z
        self.query = nn.Linear(2 * size, size, bias=False)  # W_r and W_u
        nn.init.eye_(self.of_place.weight)
        nn.init.normal_(self.of_gaps.weight, std=self.settings.initializer_range)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        depth = session_depth(histories, self.settings.session_hours, self.settings.session_checkins)
        return Inputs(lanes, depth[checkin], log_gaps(histories, self.position)[checkin])

    def encode(self, inputs: Inputs) -> State:
        """Over the current session (Eq. 11-16):

        hⱼ = LSTM(W_v e(pⱼ) + δⱼ a + τⱼ a′, hⱼ₋₁)
        r = Σⱼ softmaxⱼ(hⱼ·z / √d) hⱼ
        q = W_r r + W_u A[u]
        """
        lanes = inputs.lanes
        x = self.of_place(self.place_embedding(lanes.place)) + self.of_gaps(inputs.gaps)
        h = self.lstm(self.dropout(x), inputs.depth.clamp(max=1))
        age = lanes.age()
        in_session = (age >= 0) & (age <= lanes.in_block(inputs.depth)[..., None])
        r = masked_softmax((h @ self.context)[:, None] / len(self.context) ** 0.5, in_session) @ h
        user = self.user_embedding(take(lanes.user, lanes.lane))
        query = self.query(self.dropout(torch.cat([lanes.of_targets(r), user], 1)))
        return State(query, lanes.at_latest(lanes.place))

    def rate(self, state: State, place: Tensor) -> Tensor:
        """q·(W_v e(v) + δ(pₙ, v) a). The paper's term for the wait adds the same to every score."""
        delta = self.km(state.here[:, None], place)[:, 0].add_(1).log_()
        by_place = dot(state.query @ self.of_place.weight, self.place_embedding(place))
        return by_place.addcmul(state.query @ self.of_gaps.weight[:, 1:], delta)
