"""From a run folder of any format to the model that it holds."""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recbole_poi.errors import InputError
from recbole_poi.models import registry
from recbole_poi.models.build import BuiltModel, build_model, load_weights
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import MANIFEST, REFIT_WEIGHTS, WEIGHTS, RunFolder
from recbole_poi.settings.limits import check_limits
from recbole_poi.settings.merge import Settings
from recbole_poi.staging import COMMITTED
from recbole_poi.tensor_file import load_tensors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedRun:
    built: BuiltModel
    result: dict[str, Any]


def load_run(folder: RunFolder, model: str | type | None, overrides: Settings, refit: bool = False) -> SavedRun:
    """The held-out model or, with `refit`, the one trained on all check-ins if there is one.

    If another process replaces the run meanwhile, it is read again.
    """
    while True:
        before = _state(folder)
        try:
            saved = _load(folder, model, overrides, refit)
        except (InputError, FileNotFoundError):
            if _state(folder) == before:
                raise
        else:
            if _state(folder) == before:
                return saved


def _state(folder: RunFolder) -> tuple[Any, ...]:
    """Changes with each step of a replacement: what is still to move into place, and the manifest."""
    waiting = sorted((folder.path / COMMITTED).glob("*"))
    try:
        return waiting, (folder / MANIFEST).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return (waiting,)


def _load(folder: RunFolder, model: str | type | None, overrides: Settings, refit: bool) -> SavedRun:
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
    refit = refit and settings["refit"]
    file, task = folder.checked(REFIT_WEIGHTS if refit else WEIGHTS), folder.task()
    built = build_model(settings, task.all_train() if refit else task, found, blank=True)
    load_weights(built.model.eval(), _upgraded(load_tensors(file)[0], found.name, manifest["format_version"]), file)
    return SavedRun(built, folder.result())


def _upgraded(weights: dict[str, Tensor], model: str, format_version: int) -> dict[str, Tensor]:
    """An older folder's weights as today's model holds them, with the same scores."""
    if format_version < 2 and model == "S2GRec":  # its master node had no bias, which columns of zeros express
        weights = {
            name: torch.cat([table, torch.zeros_like(table)], 1) if name.startswith("structure.") else table
            for name, table in weights.items()
        }
    return weights
