"""Looking inside a trained model for parts that have died. A dead part breaks nothing, so no figure shows it.

`LEAST` has the bounds. A module that gives every user one table is measured by the spread of that table's rows. The
town has 1,500 check-ins, since on a smaller one a dying layer does not get the steps to die.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import SkipTest

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from recbole_poi.batches.batcher import Batch
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.data.prepare import Tasks
from recbole_poi.models.build import BuiltModel
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.testing.probes import train_without_dropout

SPREAD = "spread between users"  # the standard deviation of the users' mean outputs, over the outputs' size
FIRING = "share of units that fire"
GRADIENT = "gradient, over the largest term's"
LEAST = {SPREAD: 0.01, FIRING: 0.1, GRADIENT: 0.001}

_USERS, _TARGETS_PER_USER = 32, 16
_WHOLE = "the model"
_RELUS = (F.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_)


@dataclass(frozen=True)
class Sign:
    part: str
    measure: str
    value: float

    @property
    def alive(self) -> bool:
        return self.value >= LEAST[self.measure]

    def __str__(self) -> str:
        return f"{self.part}: {self.measure} is {self.value:.2g}, and a live part has {LEAST[self.measure]} or more"


@cache
def dead_parts(model: str, **settings: Any) -> list[Sign]:
    """Train a model, and look inside it. In a smaller town, a part that is dying does not get the steps to die."""
    town = synthetic_city(users=40, places=100, checkins=1500)
    with TemporaryDirectory() as scratch:
        asked = {"model": model, "dataset": "contract", "data_path": scratch, "protocol": "per_user"}
        resolved = resolve(asked | {"show_progress": False, "use_gpu": False} | settings)
        run = ModelRun(resolved, Tasks({}, town).get(resolved))
        if not run.trainer.trains:
            raise SkipTest("it does not train")
        run.execute(RunFolder(Path(scratch, "run")), restart=True, test=False)
    return [sign for sign in vital_signs(run.trainer.built) if not sign.alive]


def vital_signs(built: BuiltModel) -> list[Sign]:
    """A sign for each module with weights, each ReLU and each loss term."""
    model, device, batcher, loader = built.model, built.config["device"], built.batcher, TrainLoader(built.batcher)
    by_user = [loader.queries[index.to(batcher.device)] for index in _targets_by_user(loader)]
    batches = [batcher.for_training(queries, queries.end).to(device) for queries in by_user]
    train_without_dropout(model)  # which would make anything differ
    gradients = list(_gradients(model, next(iter(loader)).to(device)))
    training = _watch(model, model.calculate_loss, batches)
    scoring = _watch(model.eval(), built.scores, [batcher.for_scoring(queries) for queries in by_user])
    # A part may differ between users in training through its random views alone.
    scored = {sign.part for sign in scoring}
    return [*scoring, *(sign for sign in training if sign.part not in scored), *gradients]


@torch.no_grad()
def _watch(model: nn.Module, call: Callable[[Batch], Any], batches: list[Batch]) -> list[Sign]:
    """The signs of all that `call` runs. Each batch is another user's."""
    watcher = _Watcher()
    with ExitStack() as hooks, watcher:
        for path, module in model.named_modules():
            name = path or _WHOLE
            hooks.enter_context(module.register_forward_pre_hook(partial(watcher.enter, name)))
            hooks.enter_context(module.register_forward_hook(partial(watcher.leave, name)))
        for user, batch in enumerate(batches):
            watcher.user, watcher.modules = user, [(_WHOLE, Counter())]
            call(batch)
    return [*watcher.spreads(), *watcher.firing()]


def _targets_by_user(loader: TrainLoader) -> list[Tensor]:
    """The last train targets of users from all over the data."""
    sizes = loader.queries.targets.user.unique_consecutive(return_counts=True)[1]
    users = torch.arange(len(loader.queries)).split(sizes.tolist())
    return [index[-_TARGETS_PER_USER:] for index in users[:: -(-len(users) // _USERS)]]


def _gradients(model: Any, batch: Batch) -> Iterator[Sign]:
    losses = model.calculate_loss(batch)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    norms = []
    for loss in losses if isinstance(losses, tuple) else (losses,):
        found = torch.autograd.grad(loss.sum(), weights, retain_graph=True, allow_unused=True) if loss.grad_fn else ()
        norms.append(sum(float(part.to_dense().square().sum()) for part in found if part is not None) ** 0.5)
    for number, norm in enumerate(norms, 1):
        yield Sign(f"loss term {number}", GRADIENT, norm / max(norms) if norm else 0.0)


class _Watcher(TorchFunctionMode):
    """Keeps what each module gave each user, and which units of each ReLU have fired, called as a module or not."""

    user: int
    modules: list[tuple[str, Counter[str]]]  # those that are running, and how many ReLUs each has called

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[str, dict[int, tuple[list[Tensor], list[Tensor]]]] = defaultdict(dict)
        self.fired: dict[str, Tensor] = {}

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if function in _RELUS:
            name, relus = self.modules[-1]
            relus[name] += 1
            fired = (result > 0).reshape(-1, result.shape[-1]).any(0)
            key = f"ReLU {relus[name]} of {name}"
            before = self.fired.get(key, fired)
            self.fired[key] = fired | before if before.shape == fired.shape else torch.cat([fired, before])
        return result

    def enter(self, name: str, *_: Any) -> None:
        self.modules.append((name, Counter()))

    def leave(self, name: str, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        self.modules.pop()
        if next(module.parameters(), None) is not None and (outputs := _tensors(output)):
            rows = _tensors(inputs) if isinstance(module, nn.Embedding) else []
            self.calls[name].setdefault(self.user, (rows, outputs))

    def firing(self) -> Iterator[Sign]:
        return (Sign(name, FIRING, float(fired.float().mean())) for name, fired in self.fired.items())

    def spreads(self) -> Iterator[Sign]:
        for name, by_user in self.calls.items():
            rows, outputs = zip(*by_user.values(), strict=True)
            # A table of positions is asked for the same rows by everyone, and rightly gives the same.
            same_rows = rows[0] and all(torch.equal(rows[0][0], other[0]) for other in rows)
            if len(outputs) > 1 and not same_rows:
                yield from (Sign(name, SPREAD, _spread(parts)) for parts in zip(*outputs, strict=True))


def _tensors(value: Any) -> list[Tensor]:
    """Copies, since a later step may work in place."""
    parts = value if isinstance(value, tuple | list) else [value]
    return [part.to("cpu", torch.float64, copy=True) for part in parts if isinstance(part, Tensor) and part.numel()]


def _spread(outputs: tuple[Tensor, ...]) -> float:
    """Of one tensor for each user. Its last dimension holds the units, if that is of one size for all."""
    first, *others = outputs
    if first.dim() > 1 and len(first) > 1 and all(torch.equal(first, other) for other in others):
        outputs = first.split(1)  # it works on the whole catalogue, whoever asks, so its rows are what must differ
    widths = {output.shape[-1] if output.dim() > 1 else 1 for output in outputs}
    rows = [output.reshape(-1, min(widths) if len(widths) == 1 else 1) for output in outputs]
    size = torch.cat(rows).square().mean()
    return float((torch.stack([part.mean(0) for part in rows]).var(0).mean() / size).sqrt()) if size else 0.0
