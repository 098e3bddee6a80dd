"""RecBole's `Trainer`, with exact ranks, safe checkpoints and no wait for the device inside an epoch."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from recbole.config import Config
from recbole.trainer import Trainer
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from recbole_poi.batches.batcher import Batch
from recbole_poi.batches.cutting import Capacities
from recbole_poi.batches.eval_loader import Answers, EvalLoader
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.batches.windows import explaining
from recbole_poi.compat import rebound
from recbole_poi.errors import InputError
from recbole_poi.files import naming, private_folder
from recbole_poi.host import matmul_precision, no_anomaly_detection, seeded, torch_threads
from recbole_poi.models.build import BuiltModel, hooks_of, load_weights, needs_of
from recbole_poi.printing import shows_bars
from recbole_poi.training import replay
from recbole_poi.training.checkpoint import Checkpoint, Progress, Weights
from recbole_poi.training.memory import PeakMemory
from recbole_poi.training.optimiser import RowAdam, set_rates
from recbole_poi.training.ranking import Metrics, RankCollector, RankEvaluator
from recbole_poi.training.replayable import why_not_replayable
from recbole_poi.training.threads import threads_for

_STEPS_BETWEEN_NAN_CHECKS = 64
_LARGE_BLOCK = 31 << 20  # glibc adapts to blocks of up to 32 MB

logger = logging.getLogger(__name__)


class POITrainer(Trainer):
    optimizer: Any  # None for a model that does not train
    built: BuiltModel  # the model with its data

    def __init__(self, config: Config, model: Any) -> None:
        places, self.needs, self.hooks = model.n_items - 1, needs_of(model, config), hooks_of(model)
        construct = rebound(Trainer.__init__, get_tensorboard=lambda logger: None)  # or it writes ./log_tensorboard
        construct(self, config, model)
        self.logger, self.memory = logger, PeakMemory()
        self.verbose, self.show_progress = True, config["show_progress"]
        self.callback: Callable[[int, float], Any] | None = None  # of each epoch and its valid score
        self.eval_collector, self.evaluator = RankCollector(config), RankEvaluator(config)
        if self.eval_collector.register.need("rec.items") and max(config["topk"]) > places:
            raise InputError(f"--topk={max(config['topk'])}, but these metrics can list only {places} places.")
        self.progress = Progress()
        self.resumed_seconds = 0.0  # spent before this process took over
        self.best_weights: Weights = {}
        self._loss_terms: Callable[[Batch], Tensor] = partial(replay.loss_terms, self.model)
        self._checkpoint, self._owner = Path(), ""
        self._tables: dict[str, Metrics | None] = {}

    @classmethod
    def of(cls, built: BuiltModel) -> POITrainer:
        trainer = cls(built.config, built.model)
        trainer.built = built
        return trainer

    @property
    def trains(self) -> bool:
        return any(parameter.requires_grad for parameter in self.model.parameters())

    @property
    def threads(self) -> int:
        return threads_for(self.config, self.needs, self.built.view.item_num)

    def train(self, checkpoint: Path, tensorboard: Path, validate: bool = True, owner: str = "") -> None:
        """Fit, going on from `checkpoint` if it exists, and leave the best epoch's weights in the model.

        `owner` names the run: a checkpoint that another has written is refused.
        """
        if not (self.trains and self.epochs):
            self.progress.valid = self.measure("valid") if validate else {}
            return
        self._checkpoint, self._owner = checkpoint, f"{owner}/{checkpoint.name}"
        # Once it has freed a block this large, glibc keeps smaller ones, and a step pays no page fault for every 4 kB.
        torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
        train_data = TrainLoader(self.built.batcher)
        with torch_threads(self.threads):
            if checkpoint.exists():
                self.resume_checkpoint(checkpoint)
            else:
                self._prepare(train_data)
            if not self.progress.finished:
                started = perf_counter()
                valid_data = self.built.loader("valid", keep=self.epochs > 1) if validate else None
                self.progress.valid_seconds += perf_counter() - started
                self._fit(train_data, valid_data, tensorboard)
        self.model.load_state_dict(self.best_weights)

    def measure(self, split: str) -> dict[str, Metrics | None]:
        """The metric tables `split`, `split_revisit` and `split_new` of the model as it stands."""
        loader = self.built.loader(split)
        self.eval_collector.data_collect(loader)
        return self._measure(loader, self._bars and self.trains)

    def step(self, batch: Batch) -> Tensor:
        """One step of the optimiser. Returns the terms of the loss, which the next step may overwrite."""
        self.optimizer.zero_grad()
        batch = batch.to(self.device)
        with (
            no_anomaly_detection(),
            matmul_precision(self.config["matmul_precision"]),
            explaining(batch, self.built.view),
        ):
            terms = self._loss_terms(batch)
            terms.sum().backward()
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.hooks.after_step()
        return terms.detach()

    def resume_checkpoint(self, resume_file: Path) -> None:
        saved = Checkpoint.read(resume_file, self._owner)
        self.progress = progress = saved.progress
        self.resumed_seconds = progress.prepare_seconds + sum(progress.seconds) + progress.valid_seconds
        self.start_epoch, self.cur_step, self.best_valid_score = len(progress.seconds), saved.misses, saved.best_score
        self.best_weights = saved.best_weights
        self.memory.note(progress.peak_gigabytes)
        load_weights(self.model, saved.weights or saved.best_weights, resume_file)
        if not progress.finished:
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": saved.optimiser})
            logger.info("Resuming after %d finished epochs.", self.start_epoch)

    @property
    def _bars(self) -> bool:
        return self.show_progress and shows_bars()

    def _seeded(self, seed: int) -> AbstractContextManager[None]:
        return seeded(seed, self.device, self.config["reproducibility"])

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer | None:
        if not self.trains:
            return None
        if self.learner == "adam":
            return RowAdam(self.hooks.parameter_groups(), self.learning_rate, self.weight_decay)
        return super()._build_optimizer(params=self.hooks.parameter_groups())

    def _prepare(self, train_data: TrainLoader) -> None:
        started = perf_counter()
        with self._seeded(self.config["seed"]):
            self.hooks.prepare(self.built.view)
            if self.needs.pretrain_epochs:
                self.model.set_stage("pretrain")
                for epoch in range(self.needs.pretrain_epochs):
                    self._pass(train_data, f"Pretrain {epoch:>2}", self._bars)
                self.model.set_stage("finetune")
                self.optimizer = self._build_optimizer()
        self.progress.prepare_seconds = perf_counter() - started

    def _fit(self, train_data: TrainLoader, valid_data: EvalLoader | None, tensorboard: Path) -> None:
        self.progress.replayed = self._replays(train_data)
        if self.progress.replayed:
            train_data.padding, self._loss_terms = Capacities(), replay.Replay(self.model)
        # TensorBoard then hides what a killed run logged after its last checkpoint.
        events = str(private_folder(tensorboard))
        with (
            replay.no_stream_warning() if self.progress.replayed else nullcontext(),
            naming(tensorboard),
            SummaryWriter(events, purge_step=self.start_epoch) as self.tensorboard,
        ):
            super().fit(train_data, valid_data, self.verbose, show_progress=self._bars, callback_fn=self.callback)
        self._loss_terms = partial(replay.loss_terms, self.model)  # frees the recording
        for path in tensorboard.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        self.progress.finished = True
        self._write_checkpoint()

    def _replays(self, train_data: TrainLoader) -> bool:
        if not (self.needs.replay and self.config["cuda_graphs"] and replay.can_replay_on(self.device)):
            return False
        with self._seeded(self.config["seed"]), no_anomaly_detection():
            obstacle = why_not_replayable(self.model, next(iter(train_data)))
        if obstacle:
            logger.warning("%s trains without replay, so more slowly: %s", self.config["model"], obstacle)
        return obstacle is None

    def _train_epoch(
        self, train_data: TrainLoader, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> float | tuple[float, ...]:
        if epoch_idx > self.start_epoch:
            self._write_checkpoint()
        started = perf_counter()
        # All that is random in an epoch follows from the seed and the epoch, so a resumed run goes on unchanged.
        with self._seeded((self.config["seed"] * 1_000_003 + epoch_idx + 1) % 2**32):
            losses = self._pass(train_data, f"Train {epoch_idx:>5}", show_progress, epoch_idx)
        self.progress.seconds.append(perf_counter() - started)
        if epoch_idx + 1 == self.epochs:
            self.eval_step = 1  # RecBole would drop, unseen, the epochs after the last multiple of it
        return tuple(losses) if len(losses) > 1 else losses[0]

    def _pass(self, train_data: TrainLoader, label: str, show_progress: bool, epoch: int | None = None) -> list[float]:
        """One pass over the data, on the schedule of its `epoch`. Returns the mean of each term of the loss."""
        self.model.train()
        total, steps = torch.zeros((), device=self.device), len(train_data)
        for step, batch in enumerate(tqdm(train_data, label, ncols=100, disable=not show_progress), 1):
            if epoch is not None:
                set_rates(self.optimizer, self.config["learning_rate_decay"], epoch + (step - 1) / steps, self.epochs)
            total = total + self.step(batch)
            if step % _STEPS_BETWEEN_NAN_CHECKS == 0 or step == steps:
                self.memory.sample()
                self._check_finite(total)
        return (total / steps).tolist()

    def _check_finite(self, loss: Tensor) -> None:
        if not loss.isfinite().all():
            raise InputError(
                f"The training loss of {self.config['model']} turned NaN or infinite in epoch "
                f"{len(self.progress.seconds) + 1}, so the run stops. Lower --learning_rate (it is "
                f"{self.learning_rate}), or set --clip_grad_norm='{{max_norm: 5}}'."
            )

    def _measure(self, loader: EvalLoader, show_progress: bool) -> dict[str, Metrics | None]:
        self.eval_collector.start(len(loader.queries))
        with torch_threads(self.threads):
            overall = super().evaluate(loader, load_best_model=False, show_progress=show_progress)
        kinds = self.evaluator.by_kind(self.eval_collector.data_struct)
        return {loader.split: overall} | {f"{loader.split}_{kind}": table for kind, table in kinds.items()}

    def _valid_epoch(self, valid_data: EvalLoader, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        started, epoch = perf_counter(), len(self.progress.seconds)
        self._tables = self._measure(valid_data, show_progress)
        table = self._tables["valid"] or {}
        self.progress.valid_seconds += perf_counter() - started
        self.progress.curve.append({"epoch": epoch, "loss": self.train_loss_dict[epoch - 1], **table})
        score = table[self.valid_metric]
        if score == self.best_valid_score:  # RecBole would count that as a gain
            score = math.nextafter(score, -math.inf if self.valid_metric_bigger else math.inf)
        return score, {name: round(value, 4) for name, value in table.items()}

    def _full_sort_batch_eval(self, batched_data: tuple[Batch, Answers]) -> tuple[Answers, Tensor, None, None]:
        batch, answers = batched_data
        scores = self.built.scores(batch)
        self.memory.sample()
        return answers, scores, None, None

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        """`fit` calls this for each best epoch."""
        self.best_weights = {name: value.cpu().clone() for name, value in self.model.state_dict().items()}
        self.progress.best_epoch, self.progress.valid = epoch + 1, self._tables

    def _write_checkpoint(self) -> None:
        self.progress.peak_gigabytes = self.memory.gigabytes
        weights = {} if self.progress.finished else self.model.state_dict()
        state = {} if self.progress.finished else self.optimizer.state_dict()["state"]
        saved = Checkpoint(
            self.progress, self.cur_step, float(self.best_valid_score), self.best_weights, weights, state
        )
        saved.write(self._checkpoint, self._owner)
