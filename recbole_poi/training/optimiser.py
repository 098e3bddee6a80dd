"""The schedule of the learning rate, and Adam whose step costs no more for a large table than for the rows in use."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_SPENT_RATE = 0.03  # of the first learning rate: further epochs would change next to nothing


def rate_left(decay: float | str, done: float, epochs: int) -> float:
    """The share of the first learning rate that is left after `done` of the `epochs`."""
    return 1 - done / epochs if isinstance(decay, str) else decay ** int(done)


def is_spent(decay: float | str, epochs: int) -> bool:
    return rate_left(decay, epochs, epochs) < _SPENT_RATE


def set_rates(optimiser: torch.optim.Optimizer, decay: float | str, done: float, epochs: int) -> None:
    for group in optimiser.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * rate_left(decay, done, epochs)


class RowAdam(torch.optim.Adam):
    """Fused Adam. A parameter with a sparse gradient is updated, and decayed, in the rows that the gradient names."""

    def __init__(self, groups: Any, lr: float, weight_decay: float) -> None:
        super().__init__(groups, lr=lr, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.grad.is_sparse:
                    self._step_rows(parameter, parameter.grad, group)
                    parameter.grad = None
        return super().step(closure)

    def _step_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if not state:
            state.update(step=table.new_zeros(()), exp_avg=torch.zeros_like(table), exp_avg_sq=torch.zeros_like(table))
        gradient = gradient.coalesce()
        rows = gradient.indices()[0]
        wholes = table, state["exp_avg"], state["exp_avg_sq"]
        weight, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        beta1, beta2 = group["betas"]
        shared = {name: group[name] for name in ("lr", "eps", "weight_decay", "amsgrad", "maximize", "fused")}
        adam([weight], [gradient.values()], [mean], [square], [], [state["step"]], beta1=beta1, beta2=beta2, **shared)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)
