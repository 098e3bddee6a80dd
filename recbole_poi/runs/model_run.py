"""Training and testing one model on one task, into a run folder."""

import logging
from time import perf_counter
from typing import Any

from recbole_poi.data.task import Task
from recbole_poi.files import write_csv, write_json
from recbole_poi.models import registry
from recbole_poi.models.build import build_model
from recbole_poi.runs import folder as names
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.predictions_run import PredictionsRun
from recbole_poi.runs.result import measure_test
from recbole_poi.runs.start import Start
from recbole_poi.settings.merge import Settings
from recbole_poi.tensor_file import save_tensors
from recbole_poi.training.optimiser import is_spent
from recbole_poi.training.trainer import POITrainer

logger = logging.getLogger(__name__)


class ModelRun:
    """One model on one task. Constructing it checks all that can be checked before anything is written."""

    def __init__(
        self,
        settings: Settings,
        task: Task,
        started: float | None = None,
        model: registry.Model | None = None,
        trainer: POITrainer | None = None,
        start: Start | None = None,
    ) -> None:
        self.started = started or perf_counter()
        self.settings, self.task, self.start = settings, task, start
        self.shared_machine = False  # with other runs of its study
        task.check_trainable()
        self.model = model or registry.resolved(settings["model"])
        self.trainer = trainer or self._trainer(settings, task)
        for split in ("valid", "test"):
            self.trainer.built.loader(split)

    def _trainer(self, settings: Settings, task: Task) -> POITrainer:
        built = build_model(settings, task, self.model)
        if self.start:
            built.model.load_state_dict(self.start.weights)
        return POITrainer.of(built)

    def execute(self, folder: RunFolder, restart: bool, test: bool = True, validate: bool = True) -> dict[str, Any]:
        """Train, from the folder's checkpoint unless `restart`. Without `test`, leave the run unfinished."""
        folder.settle()
        if restart:
            folder.start(self.settings, self.task, self.model.code, self.start.write if self.start else None)
        run = folder.newest
        with run.logging():
            prepared = perf_counter()
            self._announce(folder)
            self.trainer.train(run / names.CHECKPOINT, run / names.TENSORBOARD, validate, owner=run.identity())
            if not test:
                return self._training_report()
            result = self._test(run, prepared)
            write_json(run / names.RESULT, result)
        folder.finish()
        return result

    def _announce(self, folder: RunFolder) -> None:
        name = self.settings["model"]
        logger.info("%s on %s (%s), in %s", name, self.settings["dataset"], self.trainer.device, folder.path)
        if self.settings["target_time"] and not self.trainer.needs.target_time:
            logger.warning("%s cannot use the target's time: --target_time changes none of its scores.", name)

    def _training_report(self) -> dict[str, Any]:
        progress = self.trainer.progress
        stopped_early = self.trainer.cur_step > self.settings["stopping_step"]
        decay, epochs = self.settings["learning_rate_decay"], self.settings["epochs"]
        cut_short = decay == "linear" and epochs < self.model.defaults.get("epochs", 0)  # that spends the rate too soon
        spent = not epochs or (is_spent(decay, epochs) and not cut_short)
        return {
            **progress.valid,
            "best_epoch": progress.best_epoch,
            "hit_epoch_limit": len(progress.seconds) == epochs and not (stopped_early or spent),
            "cuda_graphs": progress.replayed,
            "threads": self.trainer.threads,
            "curve": progress.curve,
            "seconds": {"epochs": progress.seconds, "valid": progress.valid_seconds},
        }

    def _test(self, folder: RunFolder, prepared: float) -> dict[str, Any]:
        progress, testing = self.trainer.progress, perf_counter()
        save_tensors(folder / names.WEIGHTS, self.trainer.model.state_dict())
        result, ranks = measure_test(self.trainer, self.settings)
        write_csv(folder / names.RANKS, ranks)
        ranking, report = result["seconds"], self._training_report()
        result |= report | {"shared_machine": self.shared_machine, "init_from": self.start and self.start.about}
        result["seconds"] |= ranking | {"prepare": prepared - self.started + progress.prepare_seconds}
        result["seconds"]["test"] = perf_counter() - testing
        if self.settings["refit"]:
            logger.info("Refitting on all check-ins for %d epochs.", progress.best_epoch)
            settings = self.settings | {"epochs": progress.best_epoch}
            refit = self._trainer(settings, self.task.all_train())
            events = folder / names.TENSORBOARD / "refit"
            refit.train(folder / names.REFIT_CHECKPOINT, events, validate=False, owner=folder.identity())
            save_tensors(folder / names.REFIT_WEIGHTS, refit.model.state_dict())
        result["peak_gigabytes"] = round(self.trainer.memory.gigabytes, 3)
        result["seconds"]["total"] = perf_counter() - self.started + self.trainer.resumed_seconds
        return result


def run_of(
    settings: Settings, task: Task, model: registry.Model, started: float | None = None, start: Start | None = None
) -> ModelRun | PredictionsRun:
    if model.is_file:
        return PredictionsRun(settings, task, started, model)
    return ModelRun(settings, task, started, model, start=start)
