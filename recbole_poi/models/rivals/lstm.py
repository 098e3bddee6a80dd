"""LSTM (Hochreiter and Schmidhuber, 1997) over the places alone."""

from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one


class Settings(LaneSettings):
    hidden_size: PositiveInt


class LSTM(LinearRival):
    Settings = Settings

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size, hidden = self.settings.embedding_size, self.settings.hidden_size
        self.place_embedding = self.places(size)
        self.lstm = nn.LSTM(size, hidden, batch_first=True)
        self.output = self.output_layer(hidden)

    def plan_inputs(self, histories: Histories, training: bool) -> Lanes:
        return self.lay_out(histories)[0]

    def encode(self, inputs: Lanes) -> Tensor:
        """hⱼ = LSTM(e(pⱼ), hⱼ₋₁), and scores = W hₙ + b."""
        h, _ = self.lstm(self.dropout(self.place_embedding(inputs.place)))
        return with_one(self.dropout(inputs.at_latest(h)))
