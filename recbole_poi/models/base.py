"""What our models share: RecBole's methods, over one function from histories to scores."""

from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_poi.batches.loaders import NEGATIVES
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.fields import PLACE
from recbole_poi.nn.losses import sample_candidates, softmax_loss
from recbole_poi.settings.schema import Schema

MAX_CATEGORIES = 512  # rarer ones share the last


class NextPlaceModel(SequentialRecommender):
    """A RecBole model that reads `Histories`. Subclasses define `scores`, and `calculate_loss` if they learn."""

    input_type = InputType.POINTWISE
    reads_histories: ClassVar[bool] = True
    uses_target_time: ClassVar[bool] = False
    runs_grow: ClassVar[bool] = False  # whether a training row may hold no more targets than check-ins before them
    history_cap: int | None = None  # the check-ins that a target sees at most

    position: Tensor  # [places + 1, 3] km
    category: Tensor  # [places + 1]

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.n_categories = min(len(dataset.task.category_ids) + 1, MAX_CATEGORIES)
        self.keep(position=dataset.task.position, category=dataset.task.category.clamp(max=MAX_CATEGORIES - 1))
        self.sampled_softmax = self.n_items - 1 > config["sampled_softmax_above"]
        self.softmax_samples = config["softmax_samples"]
        self.learning_rate, self.weight_decay = config["learning_rate"], config["weight_decay"]
        # Only Adam has a form here that touches no more than the rows in use.
        self._sparse = self.sampled_softmax and config["learner"] == "adam" and not config["clip_grad_norm"]

    def keep(self, **tables: Tensor) -> None:
        """Keep tensors from the data: they follow the model to its device, and are rebuilt rather than saved."""
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def embedding(self, rows: int, size: int, scale: float) -> nn.Embedding:
        """A table of users or places. In a large catalogue its gradient is sparse."""
        table = nn.Embedding(rows, size, sparse=self._sparse)
        nn.init.normal_(table.weight, std=scale)
        return table

    def stride(self, targets: Tensor) -> Tensor:
        """How many consecutive targets a training row holds at most, for users with so many `targets`."""
        return torch.ones_like(targets)

    def prepare(self, dataset: TrainView) -> None:
        """Costly work before fitting, which loading a saved model does not repeat."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser. A group may have an `lr` of its own, which decays as `learning_rate` does."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]

    def after_step(self) -> None:
        """Called after each step of the optimiser."""

    def scores(self, histories: Histories) -> Tensor:
        """[targets, places + 1]; higher is likelier, and column 0 is ignored."""
        raise NotImplementedError

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scores(Histories.of(interaction))

    def predict(self, interaction: Interaction) -> Tensor:
        return self.full_sort_predict(interaction).gather(1, interaction[PLACE][:, None])[:, 0]


class DotProductSettings(Schema):
    loss_type: Literal["CE", "BPR"]


class DotProductModel(NextPlaceModel):
    """Scores are the dot products of a query vector with the place embeddings."""

    place_embedding: nn.Embedding

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.history_cap = config["MAX_ITEM_LIST_LENGTH"]
        self.loss_type = config["loss_type"]
        self.sampled_softmax &= self.loss_type == "CE"

    def encode(self, histories: Histories) -> tuple[Tensor, Tensor | None]:
        """The queries, [targets, size], and in training the weighted self-supervised loss, if there is one."""
        raise NotImplementedError

    def scores(self, histories: Histories) -> Tensor:
        return self.encode(histories)[0] @ self.place_embedding.weight.T

    def calculate_loss(self, interaction: Interaction) -> Tensor | tuple[Tensor, Tensor]:
        histories, target = Histories.of(interaction), interaction[PLACE]
        query, self_supervised = self.encode(histories)
        if self.loss_type == "BPR":
            margin = self.place_embedding(target)[:, None] - self.place_embedding(interaction[NEGATIVES])
            loss = -F.logsigmoid((margin * query[:, None]).sum(2)).mean()
        elif self.sampled_softmax:
            # The places in the histories hold most of the probability, so many of them are always scored.
            seen = histories.place[
                torch.randint(len(histories.place), (2 * self.softmax_samples,), device=query.device)
            ]
            places, correction = sample_candidates(torch.cat([target, seen]), self.n_items, self.softmax_samples)
            loss = softmax_loss(query, self.place_embedding(places), torch.searchsorted(places, target), correction)
        else:
            loss = softmax_loss(query, self.place_embedding.weight[1:], target - 1)
        return loss if self_supervised is None else (loss, self_supervised)
