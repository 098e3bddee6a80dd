"""Recording a training step's kernels once, and replaying them: a GPU then no longer waits for Python."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_poi.batches.batcher import Batch


def can_replay_on(device: torch.device) -> bool:
    return device.type == "cuda"


def loss_terms(model: Any, batch: Batch) -> Tensor:
    """The terms of a model's loss as one vector."""
    losses = model.calculate_loss(batch)
    terms = losses if isinstance(losses, tuple) else (losses,)
    return torch.stack([term.sum() if term.dim() else term for term in terms])


def tensors_of(batch: Batch) -> list[Tensor]:
    return list(batch.interaction.values()) if isinstance(batch, Interaction) else batch.tensors()


def with_tensors(batch: Batch, tensors: Sequence[Tensor]) -> Batch:
    if isinstance(batch, Interaction):
        return Interaction(dict(zip(batch.columns, tensors, strict=True)))
    return batch.with_tensors(tensors)


class _Loss(nn.Module):
    """A model's loss in the form that torch records: tensors in, one tensor out."""

    def __init__(self, model: nn.Module, example: Batch) -> None:
        super().__init__()
        self.model, self.example = model, example

    def forward(self, *tensors: Tensor) -> Tensor:
        return loss_terms(self.model, with_tensors(self.example, tensors))


class Replay:
    """Gives `loss_terms`, for a model that has passed `why_not_replayable`. The next call overwrites the result."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self._recorded: Any = None
        self._shapes: list[torch.Size] = []

    def __call__(self, batch: Batch) -> Tensor:
        tensors = tensors_of(batch)
        shapes = [tensor.shape for tensor in tensors]
        if shapes != self._shapes:
            if self._shapes and all(new <= old for new, old in zip(shapes, self._shapes, strict=True)):
                return loss_terms(self.model, batch)  # an epoch's last windows, which cannot be padded
            self._record(batch)
            self._shapes = shapes
        return self._recorded(*tensors)

    def _record(self, batch: Batch) -> None:
        # Freeing a recording while the next is being made would spoil that, and it is part of a reference cycle.
        self._recorded = None
        gc.collect()
        # Torch keeps these as its input buffers, and writes each later batch into them.
        buffers = tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors_of(batch))
        loss = _Loss(self.model, with_tensors(batch, buffers))
        with torch.cuda.device(buffers[0].get_device()):
            self._recorded = torch.cuda.make_graphed_callables(loss, buffers, allow_unused_input=True)


@contextmanager
def no_stream_warning() -> Iterator[None]:
    """Torch records on a stream of its own, and then warns that gradients arrive from it. They are right."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*AccumulateGrad node's stream does not match")
        yield
