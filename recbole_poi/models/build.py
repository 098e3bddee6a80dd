"""From settings and a task to a model that scores."""

import sys
from contextlib import redirect_stdout
from typing import Any

from recbole.data.interaction import Interaction
from recbole.utils import init_seed
from torch import Tensor

from recbole_poi.compat import POIConfig, numpy_aliases
from recbole_poi.data.dataset import CheckinDataset
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.models import registry, stock


def build_model(settings: dict[str, Any], task: Task) -> tuple[POIConfig, Any, CheckinDataset]:
    """RecBole's config, the model with seeded weights on its device, and the dataset."""
    model = registry.find(settings["model"])
    init_seed(settings["seed"], settings["reproducibility"])
    try:
        config = POIConfig(model.cls, settings)
        # A town needs as many steps as a city does.
        config["train_batch_size"] = config["train_batch_size"] or min(max(task.counts["train"] // 200, 32), 512)
        dataset = CheckinDataset(config, task)
        with numpy_aliases(), redirect_stdout(sys.stderr):  # FEARec prints, and stdout is for results
            return config, model.cls(config, dataset).to(config["device"]), dataset
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RuntimeError, AssertionError, ZeroDivisionError) as error:
        # Stock models check their settings only by failing here.
        changed = [f"--{key}={settings[key]}" for key, value in model.defaults.items() if settings[key] != value]
        if not changed or model.name not in stock.RUNNABLE:
            raise
        raise InputError(f"{model.name} cannot be built with {' '.join(changed)}: {error}") from None


def score_places(model: Any, batch: Interaction, places: int) -> Tensor:
    """[targets, places + 1]. Some stock models return their scores flat."""
    return model.full_sort_predict(batch).view(-1, places)


def history_cap(model: Any, settings: dict[str, Any]) -> int | None:
    """How many check-ins the model sees at most."""
    return getattr(model, "history_cap", settings["MAX_ITEM_LIST_LENGTH"])
