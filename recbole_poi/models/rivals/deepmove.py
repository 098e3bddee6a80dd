"""DeepMove (Feng et al., WWW 2018): the current session attends to the states of all earlier ones."""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.models.rivals.sessions import (
    session_depth,
)
from recbole_poi.nn import clock
from recbole_poi.nn.attention import masked_softmax
from recbole_poi.nn.recurrence import LinkedLSTM
from recbole_poi.settings.schema import Positive


class Settings(LaneSettings):
    time_size: PositiveInt
    hidden_size: PositiveInt
    session_hours: Positive
    session_checkins: PositiveInt


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    slot: PerLane  # of the clock
    depth: PerLane  # in its session


class DeepMove(LinearRival):
    Settings = Settings

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.place_embedding = self.places(settings.embedding_size)
        self.slot_embedding = self.table(clock.SLOTS, settings.time_size)
        size = settings.embedding_size + settings.time_size
        self.earlier = nn.LSTM(size, settings.hidden_size, batch_first=True)
        self.current = LinkedLSTM(size, settings.hidden_size)
        self.output = self.output_layer(2 * settings.hidden_size)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        depth = session_depth(histories, self.settings.session_hours, self.settings.session_checkins)
        return Inputs(lanes, clock.slot(histories.local_time)[checkin], depth[checkin])

    def encode(self, inputs: Inputs) -> Tensor:
        """With xⱼ = e(pⱼ) ‖ e(slotⱼ):

        gᵢ = LSTM₁ over the check-ins before the current session, and hⱼ = LSTM₂ over that session
        context = Σᵢ softmaxᵢ(hₙ·gᵢ) gᵢ
        scores = W (hₙ ‖ context) + b
        """
        lanes, reach = inputs.lanes, self.settings.session_checkins - 1
        x = self.dropout(torch.cat([self.place_embedding(lanes.place), self.slot_embedding(inputs.slot)], 2))
        g, _ = self.earlier(x)
        depth = lanes.in_block(inputs.depth, reach)
        h = self.current(lanes.in_block(x, reach), depth.clamp(max=1))[:, reach:]
        context = masked_softmax(h @ g.mT, lanes.age() > depth[:, reach:, None]) @ g
        return with_one(self.dropout(lanes.of_targets(torch.cat([h, context], 2))))
