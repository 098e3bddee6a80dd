"""`evaluate`: measure a run's figures again from its folder."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.conversion.record import sources_like
from recbole_poi.data.targets import target_ids
from recbole_poi.errors import InputError, unknown
from recbole_poi.fields import PLACE, RANK, TARGET
from recbole_poi.files import PathLike
from recbole_poi.ownership import check_not_inputs
from recbole_poi.runs.folder import CONTENTS, RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.runs.result import RunResult, measure_test
from recbole_poi.serving.export import check_ending, write_lists
from recbole_poi.settings.merge import user_settings
from recbole_poi.training.trainer import POITrainer

_MAY_CHANGE = ("metrics", "topk", "tail_ratio", "eval_batch_size", "use_gpu", "gpu_id", "threads", "show_progress")
_LEAST_LISTED = 10  # the standard metrics look this far


class _Measurer(POITrainer):
    def _build_optimizer(self, **kwargs: Any) -> None:
        """None, since the first optimiser of a process imports torch's compiler, which takes seconds."""


def evaluate(
    run_dir: PathLike, model: str | type | None = None, *, lists: PathLike | None = None, **settings: Any
) -> RunResult:
    """Rank the valid and test targets with the run's held-out model. Its folder is left as it is.

    Args:
        model: `file.py:Class`, for a model of your own that is not registered.
        lists: a file to write each test target's best places to, as predictions: 10, or as many as `topk`'s largest.
        settings: other `metrics` or `topk`, or where and in what batches to compute.
    """
    folder = RunFolder(run_dir)
    for key in settings.keys() - set(_MAY_CHANGE):
        if key in folder.settings():
            raise InputError(f"--{key} is fixed by the run. `evaluate` takes only: {', '.join(_MAY_CHANGE)}.")
        raise unknown("setting", key, _MAY_CHANGE)
    saved = load_run(folder, model, user_settings(None, settings) | {"valid_metric": "mrr"})
    trainer, path = _Measurer.of(saved.built), Path(lists).expanduser() if lists else None
    if path:
        _check_lists(path, folder, trainer)
    valid = trainer.measure("valid")
    if path:
        trainer.eval_collector.list_length = min(max(_LEAST_LISTED, *trainer.config["topk"]), trainer.model.n_items - 1)
    measured = measure_test(trainer, trainer.config.settings)[0]
    if path:
        write_lists(iter([_as_predictions(trainer)]), path, "--lists")
    return RunResult(saved.result | valid | measured | {"seconds": saved.result["seconds"]}, folder.path)


def _check_lists(path: Path, folder: RunFolder, trainer: POITrainer) -> None:
    check_ending(path, "--lists")
    inputs = [*(folder / name for name in CONTENTS), *sources_like(path, trainer.built.task.city.record)]
    check_not_inputs([path], inputs, "--lists")
    if (mode := trainer.config["eval_args"]["mode"]["test"]) != "full":
        raise InputError(f"This run ranks among the negatives of {mode}, and --lists needs one that ranks every place.")


def _as_predictions(trainer: POITrainer) -> pd.DataFrame:
    task, listed = trainer.built.task, trainer.eval_collector.ranks["list"].numpy()
    targets, length = listed.shape
    return pd.DataFrame(
        {
            TARGET: target_ids(task, "test").repeat(length).array,
            RANK: np.tile(np.arange(1, length + 1), targets),
            PLACE: task.place_ids[listed.flatten() - 1],
        }
    )
