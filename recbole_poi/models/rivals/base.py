"""What the rivals share. In their docstrings, n is a target's latest check-in, u its user and v a candidate."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, lane_shape, lay_out
from recbole_poi.batches.needs import Needs
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.models.candidates import CandidateModel, LossSettings
from recbole_poi.models.dot_product import DotProductModel
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.geography import km_between
from recbole_poi.settings.schema import Positive, Rate

_LONGEST = 2048  # lanes and windows are padded to their full length, and attention squares it


class RivalSettings(LossSettings):
    """Their defaults and meanings, and those of each rival's own, are in `properties/model/`."""

    embedding_size: PositiveInt
    initializer_range: Positive
    dropout_prob: Rate
    layer_rate: Positive


class LaneSettings(RivalSettings):
    lane_stride: PositiveInt


class Rival(CandidateModel):
    """It reads lanes if its settings have a `lane_stride`, and otherwise a window for each target."""

    Settings: ClassVar[type[RivalSettings]]
    settings: Any
    uses_coordinates: ClassVar[bool] = False

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.settings = settings = self.Settings.of(config)
        self.length, self.block = config["MAX_ITEM_LIST_LENGTH"], 0
        if self.length > _LONGEST:
            raise InputError(f"MAX_ITEM_LIST_LENGTH={self.length} is not allowed: the limit is {_LONGEST:,} here.")
        if isinstance(settings, LaneSettings):
            self.length, self.block = lane_shape(self.length, settings.lane_stride)
        self.needs = Needs(history_cap=self.length, block=self.block, coordinates=self.uses_coordinates)
        self.n_users, self.dropout = dataset.user_num, Dropout(settings.dropout_prob)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A table's row is seldom read, so a few epochs need a rate for it at which the layers would not settle."""
        tables = {module.weight for module in self.modules() if isinstance(module, nn.Embedding)}
        layers = [weight for weight in self.parameters() if weight not in tables]
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in self.parameters() if weight in tables]},
            {"params": layers, "lr": self.learning_rate * self.settings.layer_rate},
        ]
        return groups if layers else groups[:1]

    def lay_out(self, histories: Histories) -> tuple[Lanes, Tensor]:
        return lay_out(histories, self.length, self.block)

    def places(self, size: int) -> nn.Embedding:
        return self.embedding(self.n_items, size, self.settings.initializer_range)

    def users(self, size: int) -> nn.Embedding:
        """It starts at 0, so a user without a train row adds nothing."""
        return self.embedding(self.n_users, size, 0)

    def table(self, rows: int, size: int) -> nn.Embedding:
        """Of categories, times and the like."""
        table = nn.Embedding(rows, size)
        nn.init.normal_(table.weight, std=self.settings.initializer_range)
        return table

    def output_layer(self, size: int) -> nn.Embedding:
        """W and b of a linear layer to all places, as one row for each place. Its input is `with_one`."""
        return self.embedding(self.n_items, size + 1, 0.5 / size**0.5)

    def km(self, origin: Tensor, place: Tensor) -> Tensor:
        """From the places `origin`, [targets, n], to the candidates of `rate`: [targets, n, candidates]."""
        return km_between(self.position[origin], self.position[place])


class LinearRival(Rival, DotProductModel):
    """Its scores are W·state + b."""

    output: nn.Embedding

    @property
    def output_table(self) -> nn.Embedding:
        return self.output


def with_one(state: Tensor) -> Tensor:
    """A last unit of 1, which meets the bias in an `output_layer`."""
    return F.pad(state, (0, 1), value=1.0)


class PlaceVectors(nn.Module):
    """A network that gives vectors for the whole catalogue. While it only scores, it works them out once."""

    _kept: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_kept", None, persistent=False)
        self.register_load_state_dict_post_hook(_forget)

    def train(self, mode: bool = True) -> Any:
        _forget(self)
        return super().train(mode)

    def of_all(self, *arguments: Any) -> Tensor:
        if self.training or torch.is_grad_enabled():
            return self(*arguments)
        if self._kept is None:
            self._kept = self(*arguments)
        return self._kept


def _forget(module: PlaceVectors, *_: Any) -> None:
    module._kept = None
