"""LSTPM (Sun et al., AAAI 2020): a non-local network over earlier days, and a geo-dilated LSTM over the current."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.models.rivals.sessions import (
    day_depth,
)
from recbole_poi.nn import clock
from recbole_poi.nn.attention import masked_softmax
from recbole_poi.nn.geography import km_between
from recbole_poi.nn.recurrence import LinkedLSTM

_LEAST_KM = 1.0


class Settings(LaneSettings):
    hidden_size: PositiveInt
    session_checkins: int = Field(ge=2)


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    # [lanes, L]
    slot: PerLane  # of the clock
    session: PerLane  # from 0 in each lane
    depth: PerLane  # in its session
    nearest: PerLane  # steps back to the nearest earlier check-in of its session, or 0


class LSTPM(LinearRival):
    Settings = Settings
    uses_coordinates = True
    similarity: Tensor  # J

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size, hidden = self.settings.embedding_size, self.settings.hidden_size
        self.reach = self.settings.session_checkins - 1
        self.keep(similarity=slot_similarity(dataset))
        self.place_embedding = self.places(size)
        self.earlier = nn.LSTM(size, hidden, batch_first=True)
        self.current = LinkedLSTM(size, hidden)
        self.dilated = LinkedLSTM(size, hidden, self.reach)
        self.non_local = nn.Linear(hidden, hidden)  # W₁ and b₁
        self.output = self.output_layer(2 * hidden)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        depth = day_depth(histories, self.settings.session_checkins)
        session = (depth == 0).cumsum(0)[checkin]
        steps = torch.arange(1, self.reach + 1, device=depth.device)
        position = take(self.position, histories.place)
        km = km_between(position[:, None], position[(histories.index[:, None] - steps).clamp(min=0)])[:, 0]
        nearest = km.clamp(min=_LEAST_KM).where(steps <= depth[:, None], torch.inf).argmin(1) + 1  # a tie: the latest
        slot = clock.slot(histories.local_time)
        return Inputs(lanes, slot[checkin], session - session[:, :1], depth[checkin], nearest.minimum(depth)[checkin])

    def encode(self, inputs: Inputs) -> Tensor:
        """scores = W (long ‖ short) + b, with short = (SELU(hₙ) + SELU(h′ₙ)) / 2 (Eq. 14, 15)."""
        lanes, reach = inputs.lanes, self.reach
        e = self.dropout(self.place_embedding(lanes.place))
        recent, depth = lanes.in_block(e, reach), lanes.in_block(inputs.depth, reach)
        h = self.current(recent, depth.clamp(max=1))
        dilated = self.dilated(recent, lanes.in_block(inputs.nearest, reach))
        step = torch.arange(h.shape[1], device=h.device)
        age = step[reach:, None] - step
        in_session = (age >= 0) & (age <= depth[:, reach:, None])
        mean = (in_session / in_session.sum(2, keepdim=True)) @ h
        long = self._long_term(inputs, self.earlier(e)[0], mean, h[:, reach:])
        short = (F.selu(h[:, reach:]) + F.selu(dilated[:, reach:])) / 2
        return with_one(self.dropout(lanes.of_targets(torch.cat([long, short], 2))))

    def _long_term(self, inputs: Inputs, g: Tensor, mean: Tensor, h: Tensor) -> Tensor:
        """Over the earlier sessions y, where m is the mean of the current one's states (Eq. 3-13):

        z_y = Σᵢ wᵢ gᵢ, with w = the softmax within y of J[sₙ, sᵢ]
        a = SELU(W₁ Σ_y softmax_y(z_y·m) z_y + b₁)
        long = SELU(Σ_y softmax_y(z_y·(a + hₙ) / (2 D_y)) z_y), with D_y the mean distance from pₙ to y

        z differs for each target, so it is never formed. Shapes: [lanes, S, L], by check-in or by session.
        """
        lanes = inputs.lanes
        session = inputs.session[:, None].expand(-1, h.shape[1], -1)
        earlier = torch.arange(g.shape[1], device=g.device) < lanes.in_block(inputs.session)[..., None]

        def by_session(values: Tensor) -> Tensor:
            return torch.zeros_like(values).scatter_add(2, session, values)

        def attend(query: Tensor, scale: Tensor | float) -> Tensor:
            attention = masked_softmax(by_session(w * (query @ g.mT)) / scale, earlier)
            return (attention.gather(2, session) * w) @ g

        w = self.similarity[lanes.in_block(inputs.slot)[..., None], inputs.slot[:, None]].exp()
        w = w / by_session(w).gather(2, session)
        position = self.position[lanes.place]
        km = km_between(lanes.in_block(position), position).clamp(min=_LEAST_KM)
        distance = (by_session(km) / by_session(torch.ones_like(km)).clamp(min=1)).clamp(min=_LEAST_KM)
        a = F.selu(self.non_local(attend(mean, 1.0)))
        return F.selu(attend(a + h, 2 * distance))


def slot_similarity(dataset: TrainView) -> Tensor:
    """The Jaccard similarity of the places that train has in each two slots of the clock."""
    visited = torch.zeros(clock.SLOTS, dataset.item_num)
    visited[clock.slot(dataset.log.local_time), dataset.log.place] = 1
    both, each = visited @ visited.T, visited.sum(1)
    return both / (each[:, None] + each - both).clamp(min=1)
