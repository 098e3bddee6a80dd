"""From a run folder of any format to the model that it holds."""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recbole_poi.data.later import served_task
from recbole_poi.errors import InputError
from recbole_poi.models import registry
from recbole_poi.models.build import BuiltModel, build_model, load_weights
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import LATER, REFIT_WEIGHTS, WEIGHTS, RunFolder
from recbole_poi.runs.moving import CannotMove, Ids, Mover
from recbole_poi.settings.limits import check_limits
from recbole_poi.settings.merge import Settings
from recbole_poi.tensor_file import load_tensors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedRun:
    built: BuiltModel
    result: dict[str, Any]
    manifest: dict[str, Any]


def load_run(folder: RunFolder, model: str | type | None, overrides: Settings, serving: bool = False) -> SavedRun:
    """The held-out model on its task or, for `serving`, any refitted one over all that the folder knows.

    If another process replaces the run meanwhile, it is read again.
    """
    while True:
        before = folder.state()
        try:
            saved = _load(folder, model, overrides, serving)
        except InputError, FileNotFoundError:
            if folder.state() == before:
                raise
        else:
            if folder.state() == before:
                return saved


def model_of(folder: RunFolder, model: str | type | None, overrides: Settings) -> tuple[registry.Model, Settings]:
    manifest, stored = folder.manifest(), folder.settings()
    if manifest["finished"] and WEIGHTS not in manifest["files"] and "predictions" in folder.result():
        raise InputError(f"{folder.path} scored a file of predictions, and holds no model. Give that file to `run`.")
    found = registry.of_run(stored["model"], manifest["code"], model)
    if found.name != stored["model"]:
        raise InputError(f"The run in {folder.path} is of {stored['model']}, not of {found.name}. Check --model.")
    if found.differs_from(manifest["code"]):
        logger.warning("%s was trained with other code of %s.", folder.path, found.name)
    anywhere = {"model": found, "gpu_id": "0", "use_gpu": True, "threads": None}
    settings = resolve(stored | anywhere | overrides, warn_unused=False, stored=True)
    check_limits({key: settings[key] for key in overrides})
    return found, settings


def weights_in(folder: RunFolder, name: str, model: registry.Model) -> dict[str, Tensor]:
    return _upgraded(load_tensors(folder.checked(name))[0], model.name, folder.manifest()["format_version"])


def _load(folder: RunFolder, model: str | type | None, overrides: Settings, serving: bool) -> SavedRun:
    found, settings = model_of(folder, model, overrides)
    refit = serving and settings["refit"]
    name = REFIT_WEIGHTS if refit else WEIGHTS
    weights, task = weights_in(folder, name, found), folder.task()
    task = task.all_train() if refit else task
    if serving and ((later := folder.table_if_any(LATER)) is not None or task.city.more_places is not None):
        served = served_task(task, later)
        try:
            weights, task = Mover(settings, found, task).move(weights, Ids.of(task), Ids.of(served)), served
        except CannotMove:
            if later is not None:
                raise
            logger.warning("%s cannot offer the listed places that it was not trained on.", found.name)
    built = build_model(settings, task, found, blank=True)
    load_weights(built.model.eval(), weights, folder / name)
    return SavedRun(built, folder.result(), folder.manifest())


def _upgraded(weights: dict[str, Tensor], model: str, format_version: int) -> dict[str, Tensor]:
    """An older folder's weights as today's model holds them, with the same scores."""
    if format_version < 2 and model == "S2GRec":  # its master node had no bias, which columns of zeros express
        weights = {
            name: torch.cat([table, torch.zeros_like(table)], 1) if name.startswith("structure.") else table
            for name, table in weights.items()
        }
    return weights
