"""From settings and a task to a model that scores."""

from pathlib import Path
from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_poi.compat import POIConfig
from recbole_poi.data.task import Task
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError, out_of_memory
from recbole_poi.host import ZerosForRandom, seeded
from recbole_poi.models import registry, stock


def build_model(
    settings: dict[str, Any], task: Task, model: registry.Model | None = None, blank: bool = False
) -> tuple[POIConfig, Any, TrainView]:
    """RecBole's config, the model with seeded weights on its device, and the dataset.

    `model` tells apart two of the user's with one name. A `blank` built-in model gets no random weights: they
    are about to be loaded, or it has none.
    """
    model = model or registry.find(settings["model"])
    try:
        config = POIConfig(model.cls, settings)
        # A town needs as many steps as a city does.
        config["train_batch_size"] = config["train_batch_size"] or min(max(task.counts["train"] // 200, 32), 512)
        dataset = TrainView(config, task)
        # A user's model may draw something that its saved weights do not hold.
        blank &= model.name in registry.BUILT_IN
        with ZerosForRandom() if blank else seeded(settings["seed"], config["device"], settings["reproducibility"]):
            return config, model.cls(config, dataset).to(config["device"]), dataset
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RuntimeError, AssertionError, ZeroDivisionError) as error:
        # Stock models check their settings only by failing here.
        changed = [f"--{key}={settings[key]}" for key, value in model.defaults.items() if settings[key] != value]
        if not changed or model.name not in stock.RUNNABLE or out_of_memory(error):
            raise
        raise InputError(f"{model.name} cannot be built with {' '.join(changed)}: {error}") from None


def load_weights(model: Any, weights: dict[str, Tensor], file: Path) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"{file} does not fit the layers of {type(model).__name__} ({' '.join(str(error).split()[:40])}). "
            "Use the code that it was trained with, or train again with --overwrite."
        ) from None


def score_places(model: Any, batch: Interaction, places: int) -> Tensor:
    """[targets, places + 1]. Some stock models return their scores flat."""
    return model.full_sort_predict(batch).view(-1, places)


def history_cap(model: Any, settings: dict[str, Any]) -> int | None:
    """How many check-ins the model sees at most."""
    return getattr(model, "history_cap", settings["MAX_ITEM_LIST_LENGTH"])
