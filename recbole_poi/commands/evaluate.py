"""`evaluate`: measure a run's figures again from its folder."""

from typing import Any

from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PathLike
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.runs.result import RunResult, measure_test
from recbole_poi.settings.merge import user_settings
from recbole_poi.training.trainer import POITrainer

_MAY_CHANGE = ("metrics", "topk", "tail_ratio", "eval_batch_size", "use_gpu", "gpu_id", "threads", "show_progress")


def evaluate(run_dir: PathLike, model: str | type | None = None, **settings: Any) -> RunResult:
    """Rank the valid and test targets with the run's held-out model. Nothing is written.

    Args:
        model: `file.py:Class`, for a model of your own that is not registered.
        settings: other `metrics` or `topk`, or where and in what batches to compute.
    """
    folder = RunFolder(run_dir)
    for key in settings.keys() - set(_MAY_CHANGE):
        if key in folder.settings():
            raise InputError(f"--{key} is fixed by the run. `evaluate` takes only: {', '.join(_MAY_CHANGE)}.")
        raise unknown("setting", key, _MAY_CHANGE)
    saved = load_run(folder, model, user_settings(None, settings) | {"valid_metric": "mrr"})
    trainer = POITrainer.of(saved.built)
    measured = trainer.measure("valid") | measure_test(trainer, trainer.config.settings)[0]
    return RunResult(saved.result | measured, folder.path)
