"""How far training has come, and the file from which it goes on."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from recbole_poi.errors import InputError
from recbole_poi.tensor_file import load_tensors, save_tensors
from recbole_poi.training.ranking import Metrics

Weights = dict[str, Tensor]


@dataclass
class Progress:
    seconds: list[float] = field(default_factory=list)  # of training, one per finished epoch
    curve: list[dict[str, float]] = field(default_factory=list)  # epoch, loss and valid metrics
    prepare_seconds: float = 0.0
    valid_seconds: float = 0.0
    best_epoch: int = 0  # counted from 1
    valid: dict[str, Metrics | None] = field(default_factory=dict)  # the tables of the best epoch
    replayed: bool = False
    peak_gigabytes: float = 0.0
    finished: bool = False


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    misses: int  # evaluations since the best
    best_score: float
    best_weights: Weights
    # Empty once training has finished:
    weights: Weights
    optimiser: dict[int, dict[str, Any]]

    def write(self, path: Path, owner: str) -> None:
        groups = {"best": self.best_weights, "model": self.weights}
        groups |= {str(index): state for index, state in self.optimiser.items()}
        tensors = {
            f"{group}/{name}": value for group in groups for name, value in groups[group].items() if value is not None
        }
        values = {"progress": asdict(self.progress), "misses": self.misses, "best": self.best_score, "owner": owner}
        save_tensors(path, tensors, values)

    @classmethod
    def read(cls, path: Path, owner: str) -> Checkpoint:
        """`owner` names the run: a checkpoint that another has written is refused."""
        tensors, values = load_tensors(path)
        if not isinstance(values, dict) or values.get("owner") != owner:
            raise InputError(f"{path} belongs to another run. Delete it, and this run trains from its start.")
        groups: dict[str, Weights] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        best, weights = groups.pop("best", {}), groups.pop("model", {})
        optimiser = {int(index): state for index, state in groups.items()}
        return cls(Progress(**values["progress"]), values["misses"], values["best"], best, weights, optimiser)
