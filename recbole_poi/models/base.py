"""The base classes of models that read `Histories`: RecBole's methods, over one function from histories to scores."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_poi.batches.needs import Needs
from recbole_poi.batches.plan import Labels, Plan, Planned
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError, needs_coordinates
from recbole_poi.fields import CATEGORY, NEGATIVES, PLACE

MAX_CATEGORIES = 512  # rarer ones share the last

Loss = Tensor | tuple[Tensor, ...]  # the terms of a tuple are summed, and logged apart


class _NoPosition(InputError, AttributeError):
    """Torch asks whether a name is free with `hasattr`."""


def check_dataset(dataset: Any) -> None:
    if not isinstance(dataset, TrainView):
        raise InputError(
            "This is RecBole's own dataset, which has rounded the times and holds no histories. Change the imports to "
            "`from recbole_poi import Config, create_dataset, data_preparation, get_trainer`."
        )


class TrainingHooks:
    """What the trainer calls besides the loss."""

    parameters: Callable[[], Iterator[nn.Parameter]]

    def prepare(self, dataset: TrainView) -> None:
        """Costly work before fitting, which loading a saved model does not repeat."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser. A group may have an `lr` of its own, which decays as `learning_rate` does."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]

    def after_step(self) -> None:
        """Called after each step of the optimiser."""


class NextPlaceModel(SequentialRecommender, TrainingHooks):
    """Subclasses define `scores`, and `calculate_loss` if they learn."""

    input_type = InputType.POINTWISE
    needs = Needs()
    # These two and `stride` are short for the fields of `needs`.
    history_cap: int | None = None
    uses_target_time: ClassVar[bool] = False

    position: Tensor  # [places + 1, 3] km
    category: Tensor  # [places + 1]

    def __init__(self, config: Config, dataset: TrainView) -> None:
        check_dataset(dataset)
        super().__init__(config, dataset)
        self.n_categories = min(dataset.num(CATEGORY), MAX_CATEGORIES)
        self.keep(category=dataset.category.clamp(max=MAX_CATEGORIES - 1))
        self.dataset_name = dataset.dataset_name
        if dataset.located:
            self.keep(position=dataset.position)
        self.sampled_softmax = self.n_items - 1 > config["sampled_softmax_above"]
        self.softmax_samples = config["softmax_samples"]
        self.learning_rate, self.weight_decay = config["learning_rate"], config["weight_decay"]
        # Only Adam has a form here that touches no more than the rows in use.
        self._sparse = self.sampled_softmax and config["learner"] == "adam" and not config["clip_grad_norm"]

    def __getattr__(self, name: str) -> Any:
        if name == "position" and name not in self._buffers and name not in self._modules | self._parameters:
            raise _NoPosition(*needs_coordinates(type(self).__name__, self.dataset_name).args)
        return super().__getattr__(name)

    def keep(self, **tables: Tensor) -> None:
        """Keep tensors from the data: they follow the model to its device, and are rebuilt rather than saved."""
        keep(self, **tables)

    def embedding(self, rows: int, size: int, scale: float) -> nn.Embedding:
        """A table of users or places. In a large catalogue its gradient is sparse."""
        table = nn.Embedding(rows, size, sparse=self._sparse)
        nn.init.normal_(table.weight, std=scale)
        return table

    def stride(self, targets: Tensor) -> Tensor:
        """How many consecutive targets a training row holds at most, for users with so many `targets`."""
        return torch.ones_like(targets)

    def scores(self, histories: Histories) -> Tensor:
        """[targets, places + 1]; higher is likelier, and column 0 is ignored."""
        raise NotImplementedError

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scores(Histories.of(interaction))

    def predict(self, interaction: Interaction) -> Tensor:
        return self.full_sort_predict(interaction).gather(1, interaction[self.ITEM_ID][:, None])[:, 0]


class PlannedModel(NextPlaceModel):
    """A plan, which has no weights and may be ragged, and a network, whose shapes are those of the plan.

    Subclasses define `plan` and `forward`, and `loss` unless it is the cross-entropy of the scores. The loaders plan
    ahead, and hand RecBole's methods the result. Given histories, those plan for themselves.
    """

    def plan(self, histories: Histories, labels: Labels | None) -> Plan:
        """All that does not depend on the weights. It has `labels` in training only, and may cover many batches."""
        raise NotImplementedError

    def forward(self, plan: Any) -> Tensor:
        """The scores, [targets, places + 1]."""
        raise NotImplementedError

    def loss(self, plan: Any, labels: Labels) -> Loss:
        """Of one batch, which may be padded."""
        return labels.mean(F.cross_entropy(self(plan), labels.place, reduction="none"))

    def scores(self, histories: Histories) -> Tensor:
        return self(self.plan(histories, None))

    def full_sort_predict(self, interaction: Interaction | Planned) -> Tensor:
        return self(interaction.plan) if isinstance(interaction, Planned) else super().full_sort_predict(interaction)

    def calculate_loss(self, interaction: Interaction | Planned) -> Loss:
        if isinstance(interaction, Planned):
            assert interaction.labels is not None, "This batch was planned for scoring."
            return self.loss(interaction.plan, interaction.labels)
        place = interaction[PLACE]
        weight = torch.full(place.shape, 1 / len(place), device=place.device)
        labels = Labels(place, weight, interaction.interaction.get(NEGATIVES))
        return self.loss(self.plan(Histories.of(interaction), labels), labels)
