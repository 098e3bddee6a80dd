"""RecBole's `Trainer`, with exact ranks, safe checkpoints and no wait for the device inside an epoch."""

import logging
import math
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from recbole_poi.batches.loaders import Answers, EvalLoader, TrainLoader
from recbole_poi.compat import rebound
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.files import naming, private_folder
from recbole_poi.host import matmul_precision, no_anomaly_detection, seeded
from recbole_poi.models.base import NextPlaceModel
from recbole_poi.models.build import load_weights, score_places
from recbole_poi.printing import shows_bars
from recbole_poi.tensor_file import load_tensors, save_tensors
from recbole_poi.training.optimiser import RowAdam
from recbole_poi.training.ranking import Metrics, RankCollector, RankEvaluator

_STEPS_BETWEEN_NAN_CHECKS = 64
_LARGE_BLOCK = 31 << 20  # glibc adapts to blocks of up to 32 MB

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    """How far training has come."""

    seconds: list[float] = field(default_factory=list)  # of training, one per finished epoch
    curve: list[dict[str, float]] = field(default_factory=list)  # epoch, loss and valid metrics
    prepare_seconds: float = 0.0
    valid_seconds: float = 0.0
    best_epoch: int = 0  # counted from 1
    valid: dict[str, Metrics | None] = field(default_factory=dict)  # the tables of the best epoch
    finished: bool = False


class POITrainer(Trainer):
    optimizer: Any  # None for a model that does not train

    def __init__(self, config: Config, model: Any, dataset: TrainView) -> None:
        rebound(Trainer.__init__, get_tensorboard=lambda logger: None)(self, config, model)  # or ./log_tensorboard
        self.logger, self.dataset = logger, dataset
        self.eval_collector, self.evaluator = RankCollector(config), RankEvaluator(config)
        if self.eval_collector.register.need("rec.items") and max(config["topk"]) >= dataset.item_num:
            raise InputError(
                f"--topk={max(config['topk'])}, but these metrics can list only {dataset.item_num - 1} places."
            )
        self.progress = Progress()
        self.resumed_seconds = 0.0  # spent before this process took over
        self.best_weights: dict[str, Tensor] = {}
        self._owner = ""
        self._tables: dict[str, Metrics | None] = {}

    def train(self, checkpoint: Path, tensorboard: Path, validate: bool = True, owner: str = "") -> None:
        """Fit, going on from `checkpoint` if it exists, and leave the best epoch's weights in the model.

        `owner` names the run: a checkpoint that another has written is refused.
        """
        if self.optimizer is None:
            self.progress.valid = self.measure("valid") if validate else {}
            return
        self.saved_model_file, self._owner = checkpoint, f"{owner}/{checkpoint.name}"
        # Once it has freed a block this large, glibc keeps smaller ones, and a step pays no page fault for every 4 kB.
        torch.empty(_LARGE_BLOCK, dtype=torch.uint8)
        train_data = TrainLoader(self.config, self.dataset, self.model)
        if checkpoint.exists():
            self.resume_checkpoint(checkpoint)
        else:
            with self._seeded(self.config["seed"]):
                self._prepare(train_data)
        if not self.progress.finished:
            valid_data = self.loader("valid") if validate else None
            # TensorBoard then hides what a killed run logged after its last checkpoint.
            events = str(private_folder(tensorboard))
            with naming(tensorboard), SummaryWriter(events, purge_step=self.start_epoch) as self.tensorboard:
                self.fit(train_data, valid_data, show_progress=self._bars)
            for path in tensorboard.rglob("*"):
                path.chmod(0o700 if path.is_dir() else 0o600)
            self.progress.finished = True
            self._write_checkpoint()
        self.model.load_state_dict(self.best_weights)

    @property
    def _bars(self) -> bool:
        return self.config["show_progress"] and shows_bars()

    def _seeded(self, seed: int) -> AbstractContextManager[None]:
        return seeded(seed, self.device, self.config["reproducibility"])

    def evaluate(self, eval_data: EvalLoader, *args: Any, **kwargs: Any) -> Metrics:
        self.eval_collector.start(len(eval_data.queries))
        return super().evaluate(eval_data, *args, **kwargs)

    def loader(self, split: str) -> EvalLoader:
        return EvalLoader(self.config, self.dataset, self.model, split)

    def measure(self, split: str) -> dict[str, Metrics | None]:
        """The metric tables `split`, `split_revisit` and `split_new` of the model as it stands."""
        loader = self.loader(split)
        self.eval_collector.data_collect(loader)
        return self._measure(loader, split, self._bars and self.optimizer is not None)

    def _measure(self, loader: EvalLoader, split: str, show_progress: bool) -> dict[str, Metrics | None]:
        overall = self.evaluate(loader, load_best_model=False, show_progress=show_progress)
        kinds = self.evaluator.by_kind(self.eval_collector.data_struct)
        return {split: overall} | {f"{split}_{kind}": table for kind, table in kinds.items()}

    def _prepare(self, train_data: TrainLoader) -> None:
        started = perf_counter()
        if isinstance(self.model, NextPlaceModel):
            self.model.prepare(self.dataset)
        if epochs := getattr(self.model, "pretrain_epochs", 0):
            self.model.set_stage("pretrain")
            for epoch in range(epochs):
                self._pass(train_data, f"Pretrain {epoch:>2}", self._bars)
            self.model.set_stage("finetune")
            self.optimizer = self._build_optimizer()
        self.progress.prepare_seconds = perf_counter() - started

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer | None:
        if not any(parameter.requires_grad for parameter in self.model.parameters()):
            return None
        if not isinstance(self.model, NextPlaceModel):
            return super()._build_optimizer()
        if self.learner == "adam":
            return RowAdam(self.model.parameter_groups(), self.learning_rate, self.weight_decay)
        return super()._build_optimizer(params=self.model.parameter_groups())

    def _train_epoch(
        self, train_data: TrainLoader, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> float | tuple[float, ...]:
        if epoch_idx > self.start_epoch:
            self._write_checkpoint()
        started = perf_counter()
        for group in self.optimizer.param_groups:
            first_rate = group.setdefault("initial_lr", group["lr"])
            group["lr"] = first_rate * self.config["learning_rate_decay"] ** epoch_idx
        # All that is random in an epoch follows from the seed and the epoch, so a resumed run goes on unchanged.
        with self._seeded((self.config["seed"] * 1_000_003 + epoch_idx + 1) % 2**32):
            losses = self._pass(train_data, f"Train {epoch_idx:>5}", show_progress)
        self.progress.seconds.append(perf_counter() - started)
        return tuple(losses) if len(losses) > 1 else losses[0]

    def _pass(self, train_data: TrainLoader, label: str, show_progress: bool) -> list[float]:
        """One pass over the data. Returns the mean of each part of the loss."""
        self.model.train()
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(tqdm(train_data, label, ncols=100, disable=not show_progress), 1):
            total = total + self.step(batch)
            if (step % _STEPS_BETWEEN_NAN_CHECKS == 0 or step == len(train_data)) and not total.isfinite().all():
                raise InputError(
                    f"The training loss of {self.config['model']} turned NaN or infinite in epoch "
                    f"{len(self.progress.seconds) + 1}, so the run stops. Lower --learning_rate (it is "
                    f"{self.learning_rate}), or set --clip_grad_norm='{{max_norm: 5}}'."
                )
        return (total / len(train_data)).tolist()

    def step(self, batch: Interaction) -> Tensor:
        """One step of the optimiser. Returns the parts of the loss."""
        self.optimizer.zero_grad()
        with no_anomaly_detection(), matmul_precision(self.config["matmul_precision"]):
            losses = self.model.calculate_loss(batch.to(self.device))
            parts = torch.stack([part.sum() for part in (losses if isinstance(losses, tuple) else (losses,))])
            parts.sum().backward()
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        if isinstance(self.model, NextPlaceModel):
            self.model.after_step()
        return parts.detach()

    def _valid_epoch(self, valid_data: EvalLoader, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        started, epoch = perf_counter(), len(self.progress.seconds)
        self._tables = self._measure(valid_data, "valid", show_progress)
        table = self._tables["valid"] or {}
        self.progress.valid_seconds += perf_counter() - started
        self.progress.curve.append({"epoch": epoch, "loss": self.train_loss_dict[epoch - 1], **table})
        score = table[self.valid_metric]
        if score == self.best_valid_score:  # RecBole would count that as a gain
            score = math.nextafter(score, -math.inf if self.valid_metric_bigger else math.inf)
        return score, {name: round(value, 4) for name, value in table.items()}

    def _full_sort_batch_eval(self, batched_data: tuple[Interaction, Answers]) -> tuple[Answers, Tensor, None, None]:
        batch, answers = batched_data
        return answers, score_places(self.model, batch.to(self.device), self.tot_item_num), None, None

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        """`fit` calls this for each best epoch."""
        self.best_weights = {name: value.cpu().clone() for name, value in self.model.state_dict().items()}
        self.progress.best_epoch, self.progress.valid = epoch + 1, self._tables

    def _write_checkpoint(self) -> None:
        tensors = {f"best/{name}": value for name, value in self.best_weights.items()}
        if not self.progress.finished:
            tensors |= {f"model/{name}": value for name, value in self.model.state_dict().items()}
            for index, state in self.optimizer.state_dict()["state"].items():
                tensors |= {f"{index}/{name}": value for name, value in state.items() if value is not None}
        values = {"progress": asdict(self.progress), "misses": self.cur_step, "best": float(self.best_valid_score)}
        save_tensors(self.saved_model_file, tensors, values | {"owner": self._owner})

    def resume_checkpoint(self, resume_file: Path) -> None:
        tensors, values = load_tensors(resume_file)
        if not isinstance(values, dict) or values.get("owner") != self._owner:
            raise InputError(f"{resume_file} belongs to another run. Delete it, and this run trains from its start.")
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.progress = progress = Progress(**values["progress"])
        self.resumed_seconds = progress.prepare_seconds + sum(progress.seconds) + progress.valid_seconds
        self.start_epoch, self.cur_step, self.best_valid_score = (
            len(self.progress.seconds),
            values["misses"],
            values["best"],
        )
        self.best_weights = groups.pop("best", {})
        load_weights(self.model, groups.pop("model", self.best_weights), resume_file)
        if not self.progress.finished:
            state = {int(index): entry for index, entry in groups.items()}
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
            logger.info("Resuming after %d finished epochs.", self.start_epoch)
