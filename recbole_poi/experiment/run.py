"""`run`: train one model, test it once, and leave a run folder."""

import logging
from time import perf_counter
from typing import Any

from recbole_poi.conversion.sources import Sources
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.experiment import folder as names
from recbole_poi.experiment.folder import RunFolder, exclusive, new_folder
from recbole_poi.experiment.prepare import Tasks
from recbole_poi.experiment.result import RunResult, measure_test
from recbole_poi.experiment.trainer import POITrainer
from recbole_poi.files import PathLike, write_csv, write_json
from recbole_poi.models import registry
from recbole_poi.models.build import build_model
from recbole_poi.ownership import check_not_inputs, paths_among
from recbole_poi.settings.resolve import (
    ConfigFiles,
    Settings,
    first_difference,
    listed_files,
    merge,
    resolve,
    user_settings,
)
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
    if resume and folder and folder.newest.started:
        with exclusive(folder.path):
            return RunResult(_resume(folder, asked, tasks, started), folder.path)
    if resume and folder and not asked.keys() >= {"model", "dataset"}:
        raise InputError(
            f"{folder.path} holds no run to resume. Check --output, or name --model and --dataset to start one there."
        )
    if folder:
        _check_free(folder, overwrite)
        check_not_inputs([folder / name for name in names.CONTENTS], paths_among(source, listed_files(config_files)))
    resolved = resolve(asked)
    job = Job(resolved, tasks.get(resolved), started)
    folder = folder or RunFolder(new_folder(f"{resolved['model']}-{resolved['dataset']}"))
    with exclusive(folder.path):
        _check_free(folder, overwrite)  # again: another process may have used the folder while the data was prepared
        return RunResult(job.execute(folder, restart=True), folder.path)


def _check_free(folder: RunFolder, overwrite: bool) -> None:
    folder.check_ours()
    if folder.started and not overwrite:
        mend = "" if (folder.newest / names.RESULT).exists() else "--resume to go on with it, or "
        raise InputError(f"{folder.path} already holds a run. Add {mend}--overwrite to replace it.")


def _resume(folder: RunFolder, asked: Settings, tasks: Tasks, started: float) -> dict[str, Any]:
    """Go on with the folder's own settings and data. All that is asked besides must agree with them."""
    folder.settle()
    run = folder.newest
    manifest = run.manifest()
    resolved = resolve(merge(run.settings(), asked), stored=True)
    stored = resolve(run.settings(), warn_unused=False, stored=True)
    model = registry.find(resolved["model"])
    if key := first_difference(resolved, stored):
        difference = f"has {key}={stored.get(key)}, not {resolved.get(key)}"
    elif not tasks.agree_with(manifest["data"]):
        difference = "was made from another --source, or with other options of `convert`"
    elif model.differs_from(manifest["code"]):
        difference = f"was started with other code of {resolved['model']}"
    elif run.finished:
        return run.result()
    else:
        if outdated := manifest["code"] != model.code:
            logger.warning("Another version of recbole-poi started this run, so it trains from its start.")
        return Job(resolved, run.task(), started).execute(folder, restart=outdated)
    raise InputError(
        f"The run in {folder.path} {difference}. Resume it as it was, or start again with --overwrite in place of "
        "--resume."
    )


class Job:
    """One model on one task. Constructing it checks all that can be checked before anything is written."""

    def __init__(
        self, settings: Settings, task: Task, started: float | None = None, model: registry.Model | None = None
    ) -> None:
        self.started = started or perf_counter()
        self.settings, self.task = settings, task
        task.check_trainable()
        self.model = model or registry.find(settings["model"])
        self.trainer = POITrainer(*build_model(settings, task, self.model))
        for split in ("valid", "test"):
            self.trainer.loader(split)

    def execute(self, folder: RunFolder, restart: bool, test: bool = True) -> dict[str, Any]:
        """Train, from the folder's checkpoint unless `restart`. Without `test`, leave the run unfinished."""
        folder.settle()
        if restart:
            folder.start(self.settings, self.task, self.model.code)
        run = folder.newest
        with run.logging():
            prepared = perf_counter()
            self._announce(folder)
            self.trainer.train(run / names.CHECKPOINT, run / names.TENSORBOARD, owner=run.identity())
            if not test:
                return self._training_report()
            result = self._test(run, prepared)
            write_json(run / names.RESULT, result)
        folder.finish()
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
            settings = self.settings | {"epochs": progress.best_epoch}
            refit = POITrainer(*build_model(settings, self.task.all_train(), self.model))
            events = folder / names.TENSORBOARD / "refit"
            refit.train(folder / names.REFIT_CHECKPOINT, events, validate=False, owner=folder.identity())
            save_tensors(folder / names.REFIT_WEIGHTS, refit.model.state_dict())
        result["seconds"]["total"] = perf_counter() - self.started + self.trainer.resumed_seconds
        return result
