"""`run`: train one model, test it once, and leave a run folder."""

import logging
from time import perf_counter
from typing import Any

from recbole_poi.conversion.checkins import Sources
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.experiment import folder as names
from recbole_poi.experiment.folder import RunFolder, exclusive, new_folder
from recbole_poi.experiment.machine import keep_freed_memory
from recbole_poi.experiment.prepare import Tasks
from recbole_poi.experiment.result import RunResult, measure_test
from recbole_poi.experiment.trainer import POITrainer
from recbole_poi.files import PathLike, write_csv, write_json
from recbole_poi.models.build import build_model
from recbole_poi.settings.resolve import ConfigFiles, Settings, first_difference, merge, resolve, user_settings
from recbole_poi.tensor_file import save_tensors

_SPENT_RATE = 0.03  # of the first learning rate: further epochs would change next to nothing

logger = logging.getLogger(__name__)


def run(
    model: str | None = None,
    dataset: str | None = None,
    *,
    source: Sources | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> RunResult:
    """Train `model` (GSBPL) on `dataset` (demo), test it, and write a run folder.

    Args:
        source: files or DataFrames to convert to `dataset` first.
        output: the run folder; by default a new one under `runs/`.
        overwrite: replace a run in `output`, and a data set made from another source.
        resume: go on with the run in `output`, with its settings.
        settings: any setting, such as `epochs=5` or `refit=True`, and with `source` any option of `convert`.
    """
    started = perf_counter()
    asked = user_settings(config_files, {"model": model, "dataset": dataset, **settings})
    tasks = Tasks(asked, source, overwrite)
    folder = RunFolder(output) if output else None
    if resume and folder is None:
        raise InputError("--resume needs --output, the folder of the run to go on with.")
    if resume and folder and folder.started:
        with exclusive(folder.path):
            resolved = _same_settings(folder, asked)
            finished = folder.result() if folder.finished else None
            return RunResult(
                finished or Job(resolved, folder.task(), started).execute(folder, restart=False), folder.path
            )
    if folder and not overwrite:
        _check_free(folder, resume)
    resolved = resolve(asked)
    job = Job(resolved, tasks.get(resolved), started)
    folder = folder or RunFolder(new_folder(f"{resolved['model']}-{resolved['dataset']}"))
    with exclusive(folder.path):
        if not overwrite:  # again: another process may have used the folder while the data was prepared
            _check_free(folder, resume)
        return RunResult(job.execute(folder, restart=True), folder.path)


def _check_free(folder: RunFolder, resume: bool) -> None:
    """With `resume`, the folder may hold the first files of a run that was killed before it had started."""
    has_result = (folder / names.RESULT).exists()
    if folder.started or has_result or (folder.occupied and not resume):
        mend = "" if has_result else "--resume to go on with it, or "
        raise InputError(f"{folder.path} already holds a run. Add {mend}--overwrite to replace it.")


def _same_settings(folder: RunFolder, asked: Settings) -> Settings:
    resolved = resolve(merge(folder.settings(), asked), warn_unused=False)
    stored = resolve(folder.settings(), warn_unused=False)
    if key := first_difference(resolved, stored):
        raise InputError(
            f"The run in {folder.path} has {key}={stored.get(key)}, not {resolved.get(key)}. Resume it with its own "
            "settings, or start again with --overwrite."
        )
    return resolved


class Job:
    """One model on one task. Constructing it checks all that can be checked before anything is written."""

    def __init__(self, settings: Settings, task: Task, started: float | None = None) -> None:
        self.started = started or perf_counter()
        self.settings, self.task = settings, task
        task.check_trainable()
        keep_freed_memory()
        self.trainer = POITrainer(*build_model(settings, task))
        for split in ("valid", "test"):
            self.trainer.loader(split)

    def execute(self, folder: RunFolder, restart: bool, test: bool = True) -> dict[str, Any]:
        """Train, from the folder's checkpoint unless `restart`. Without `test`, leave the run unfinished."""
        if restart or not folder.started or folder.manifest()["format_version"] < names.FORMAT_VERSION:
            folder.start(self.settings, self.task)
        with folder.logging():
            prepared = perf_counter()
            self._announce(folder)
            self.trainer.train(folder / names.CHECKPOINT, folder / names.TENSORBOARD)
            if not test:
                return self._training_report()
            result = self._test(folder, prepared)
            write_json(folder / names.RESULT, result)
            folder.finish(self.task)
            return result

    def _announce(self, folder: RunFolder) -> None:
        name = self.settings["model"]
        logger.info("%s on %s (%s), in %s", name, self.settings["dataset"], self.trainer.device, folder.path)
        if self.settings["target_time"] and not self.trainer.loader("test").batcher.timed:
            logger.warning("%s cannot use the target's time: --target_time changes none of its scores.", name)

    def _training_report(self) -> dict[str, Any]:
        progress = self.trainer.progress
        stopped_early = self.trainer.cur_step > self.settings["stopping_step"]
        spent = self.settings["learning_rate_decay"] ** self.settings["epochs"] < _SPENT_RATE
        return {
            **progress.valid,
            "best_epoch": progress.best_epoch,
            "hit_epoch_limit": len(progress.seconds) == self.settings["epochs"] and not (stopped_early or spent),
            "curve": progress.curve,
            "seconds": {"epochs": progress.seconds, "valid": progress.valid_seconds},
        }

    def _test(self, folder: RunFolder, prepared: float) -> dict[str, Any]:
        progress, testing = self.trainer.progress, perf_counter()
        save_tensors(folder / names.WEIGHTS, self.trainer.model.state_dict())
        result, ranks = measure_test(self.trainer, self.settings)
        write_csv(folder / names.RANKS, ranks)
        result |= self._training_report()
        result["seconds"] |= {"prepare": prepared - self.started + progress.prepare_seconds}
        result["seconds"]["test"] = perf_counter() - testing
        if self.settings["refit"]:
            logger.info("Refitting on all check-ins for %d epochs.", progress.best_epoch)
            refit = POITrainer(*build_model(self.settings | {"epochs": progress.best_epoch}, self.task.all_train()))
            refit.train(folder / names.REFIT_CHECKPOINT, folder / names.TENSORBOARD / "refit", validate=False)
            save_tensors(folder / names.REFIT_WEIGHTS, refit.model.state_dict())
        result["seconds"]["total"] = perf_counter() - self.started + self.trainer.resumed_seconds
        return result
