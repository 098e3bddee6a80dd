"""PLSPL (Wu, Li, Zhao and Qian, IEEE TKDE 2020): long-term attention and two LSTMs, mixed for each user."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.nn import clock
from recbole_poi.nn.attention import masked_softmax

_WEEKDAY_SIZE, _FIRST_SHARE = 7, 0.25


class Settings(LaneSettings):
    category_size: PositiveInt
    user_size: PositiveInt
    time_size: PositiveInt
    hidden_size: PositiveInt
    short_term_checkins: NonNegativeInt


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    hour: PerLane
    weekday: PerLane


class PLSPL(LinearRival):
    Settings = Settings

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.user_embedding, self.place_embedding = self.users(settings.user_size), self.places(settings.embedding_size)
        self.category_embedding = self.table(self.n_categories, settings.category_size)
        self.hour_embedding, self.weekday_embedding = self.table(24, settings.time_size), self.table(7, _WEEKDAY_SIZE)
        features = settings.embedding_size + settings.category_size + settings.time_size + _WEEKDAY_SIZE
        self.key = nn.Linear(features, settings.user_size)  # W_f and b
        context, hidden = settings.user_size + settings.time_size, settings.hidden_size
        self.place_lstm = nn.LSTM(settings.embedding_size + context, hidden, batch_first=True)
        self.category_lstm = nn.LSTM(settings.category_size + context, hidden, batch_first=True)
        self.shares = self.users(2)  # β and γ, less their start
        self.output = self.output_layer(features + 2 * hidden + 2)  # O₁, O₂ and O₃, each with its bias

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        return Inputs(lanes, clock.hour(histories.local_time)[checkin], clock.weekday(histories.local_time)[checkin])

    def encode(self, inputs: Inputs) -> Tensor:
        """With fᵢ = place ‖ category ‖ hour ‖ weekday:

        long = Σᵢ softmaxᵢ(A[u]·ReLU(W_f fᵢ + b)) fᵢ (Eq. 1-3)
        scores = (1 - β - γ) O₁(long) + β O₂(hₙ) + γ O₃(h′ₙ) (Eq. 5)
        """
        lanes, user = inputs.lanes, self.user_embedding(inputs.lanes.user)
        place, category = self.place_embedding(lanes.place), self.category_embedding(self.category[lanes.place])
        hour = self.hour_embedding(inputs.hour)
        f = torch.cat([place, category, hour, self.weekday_embedding(inputs.weekday)], 2)
        long = lanes.of_targets(masked_softmax(user[:, None] @ self.key(f).relu().mT, lanes.age() >= 0) @ f)
        by_place = self._short_term(self.place_lstm, lanes, place, user, hour)
        by_category = self._short_term(self.category_lstm, lanes, category, user, hour)
        beta, gamma = (self.shares(take(lanes.user, lanes.lane)) + _FIRST_SHARE).split(1, 1)
        parts = ((1 - beta - gamma, long), (beta, by_place), (gamma, by_category))
        return torch.cat([share * with_one(self.dropout(part)) for share, part in parts], 1)

    def _short_term(self, lstm: nn.LSTM, lanes: Lanes, what: Tensor, user: Tensor, hour: Tensor) -> Tensor:
        """hₙ of an LSTM over what ‖ user ‖ hour, which starts a few check-ins before the block."""
        lead = min(self.settings.short_term_checkins, self.length - self.block)
        first = (lanes.block[:, :1] - lead).clamp(min=0)
        slots = first + torch.arange(lead + self.block, device=first.device)
        x = [lanes.at_slots(what, slots), user[:, None].expand(-1, slots.shape[1], -1), lanes.at_slots(hour, slots)]
        h, _ = lstm(self.dropout(torch.cat(x, 2)))
        return lanes.of_targets(lanes.at_slots(h, lanes.block - first))
