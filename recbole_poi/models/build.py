"""From settings and a task to a model that scores."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.batcher import Batch, Batcher
from recbole_poi.batches.eval_loader import EvalLoader
from recbole_poi.batches.needs import Needs
from recbole_poi.batches.windows import explaining
from recbole_poi.data.task import Task
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError, needs_coordinates, out_of_memory
from recbole_poi.fields import CATEGORY
from recbole_poi.host import ZerosForRandom, seeded
from recbole_poi.models import importing, registry, stock
from recbole_poi.models.base import NextPlaceModel, PlannedModel, TrainingHooks
from recbole_poi.settings.config import POIConfig
from recbole_poi.settings.text import as_list

_LEAST_BATCH, _CITY_BATCH, _MOST_BATCH = 32, 512, 4096
_STEPS_PER_EPOCH = 200


@dataclass(frozen=True)
class BuiltModel:
    """A model on its device, with its task. The model itself has met only the train view."""

    config: POIConfig
    model: Any
    view: TrainView
    task: Task

    @cached_property
    def batcher(self) -> Batcher:
        needs = needs_of(self.model, self.config)
        if needs.coordinates and not self.view.located:
            raise needs_coordinates(type(self.model).__name__, self.view.dataset_name)
        return Batcher(self.config, self.view, needs)

    def loader(self, split: str, keep: bool = False) -> EvalLoader:
        return EvalLoader(self.batcher, self.task, split, keep)

    def scores(self, batch: Batch) -> Tensor:
        """[targets, places + 1]. Some stock models return their scores flat."""
        batch = batch.to(self.config["device"])
        with explaining(batch, self.view):
            return self.model.full_sort_predict(batch).view(-1, self.view.item_num)


def build_model(
    settings: dict[str, Any], task: Task, model: registry.Model | None = None, blank: bool = False
) -> BuiltModel:
    """The model with seeded weights.

    `model` tells apart two of the user's with one name. A `blank` built-in model gets no random weights: they
    are about to be loaded, or it has none.
    """
    model = model or registry.resolved(settings["model"])
    if model.files:
        importing.remember_neighbours(model.files)
    try:
        config = POIConfig(model.cls, settings)
        set_batch_size(config, task)
        view = TrainView(config, task)
        _check_features(config, view)
        # A user's model may draw something that its saved weights do not hold.
        blank &= model.built_in
        with ZerosForRandom() if blank else seeded(settings["seed"], config["device"], settings["reproducibility"]):
            return BuiltModel(config, model.cls(config, view).to(config["device"]), view, task)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RuntimeError, AssertionError, ZeroDivisionError) as error:
        # Stock models check their settings only by failing here.
        changed = [f"--{key}={settings[key]}" for key, value in model.defaults.items() if settings[key] != value]
        if not changed or model.name not in stock.RUNNABLE or out_of_memory(error):
            raise
        raise InputError(f"{model.name} cannot be built with {' '.join(changed)}: {error}") from None


def _check_features(config: Config, view: TrainView) -> None:
    """Stock models would leave out a feature that is not there."""
    for key in ("selected_features", "item_attribute"):
        for name in as_list(config[key] or []):
            if view.names.of_places.get(name) != CATEGORY:
                raise InputError(f"--{key} names {name!r}, and a place's only feature here is {CATEGORY!r}.")


def set_batch_size(config: Config, task: Task) -> None:
    config.final_config_dict["train_batch_size"] = config["train_batch_size"] or batch_size_for(task.counts["train"])


def batch_size_for(targets: int) -> int:
    """A town needs as many steps as a city does. Beyond a city, batch and steps both grow with the root of the data."""
    size = targets // _STEPS_PER_EPOCH
    if size <= _CITY_BATCH:
        return max(size, _LEAST_BATCH)
    return min(_CITY_BATCH * round((size / _CITY_BATCH) ** 0.5), _MOST_BATCH)


def needs_of(model: Any, config: Config) -> Needs:
    """What the model declares, completed by what its base class and the settings imply."""
    built_in = registry.is_built_in(type(model))
    if isinstance(model, NextPlaceModel):
        plan = model.plan if isinstance(model, PlannedModel) else None
        implied = Needs(model.history_cap, model.stride, target_time=model.uses_target_time, plan=plan)
    else:
        implied = Needs(config["MAX_ITEM_LIST_LENGTH"], windows=True, lists=not built_in)
    declared = getattr(model, "needs", Needs())
    given = [field.name for field in fields(Needs) if getattr(declared, field.name) != field.default]
    needs = replace(implied, **{name: getattr(declared, name) for name in given})
    if needs.replay and not (needs.plan or needs.windows):
        raise InputError(f"{config['model']} asks for replay, which needs fixed shapes. Make it a PlannedModel.")
    sampling = config["train_neg_sample_args"]
    return replace(
        needs,
        history_cap=implied.history_cap if needs.windows else needs.history_cap,
        target_time=needs.target_time and config["target_time"],
        replay=needs.replay or (built_in and type(model).__name__ in registry.REPLAYED),
        negatives=0 if sampling["distribution"] == "none" else sampling["sample_num"],
    )


def hooks_of(model: nn.Module) -> TrainingHooks:
    """A stock model has none, and gets the defaults."""
    return model if isinstance(model, TrainingHooks) else _DefaultHooks(model)


class _DefaultHooks(TrainingHooks):
    def __init__(self, model: nn.Module) -> None:
        self.parameters = model.parameters


def load_weights(model: Any, weights: dict[str, Tensor], file: Path) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"{file} does not fit the layers of {type(model).__name__} ({' '.join(str(error).split()[:40])}). "
            "Use the code that it was trained with, or train again with --overwrite."
        ) from None
