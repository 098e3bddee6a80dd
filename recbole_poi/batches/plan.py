"""A plan: all that a network reads, worked out beforehand for one batch or for many at once.

A plan is a frozen dataclass of flat columns, each along an *axis*, such as targets, nodes or edges:

    @dataclass(frozen=True)
    class Graphs(Plan):
        place: Annotated[Tensor, Along("targets")]
        target: Annotated[Tensor, Along("nodes", into="targets")]
        sink: Annotated[Tensor, Along("edges", into="nodes")]
        weight: Annotated[Tensor, Along("edges")]

Every plan has the axes `targets` and `batches`. Any other axis is ordered by batch, and its first column says where
each element belongs, by pointing `into` an axis that is already known. A field may also hold None, or a further plan.
Such a part shares the axes of the plans around it. Any others are its own, which those may point into as `part.axis`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Annotated, Any, NamedTuple, Self, get_type_hints

import torch
from torch import Tensor

BATCHES, TARGETS = "batches", "targets"


@dataclass(frozen=True)
class Along:
    axis: str  # of the column's first dimension
    into: str | None = None  # the axis that its values index, if they are indices
    fill: float = 0  # pads a column of values; padded indices point at padding
    multiple: int = 1  # rounds the axis up in training, as a CPU compiles a matrix product for each size that it meets


class Column(NamedTuple):
    values: Tensor
    along: Along  # with the full names of its axes


@dataclass(frozen=True)
class Plan:
    def columns(self, path: str = "", outer: dict[str, str] | None = None) -> Iterator[Column]:
        """All columns in order, those of its parts included. `outer` has the full names of the axes around it."""
        layouts = self._layouts()
        own = {along.axis: path + along.axis for along in layouts.values()}
        names = own | (outer or {BATCHES: BATCHES, TARGETS: TARGETS})
        for name, value in self._present():
            if isinstance(value, Plan):
                yield from value.columns(f"{path}{name}.", names)
            elif name in layouts and isinstance(value, Tensor):
                along = layouts[name]
                into = along.into and names.get(along.into, path + along.into)
                yield Column(value, replace(along, axis=names[along.axis], into=into))
            else:
                raise TypeError(f"{type(self).__name__}.{name} must be a plan, or an Annotated[Tensor, Along(...)].")

    def tensors(self) -> list[Tensor]:
        parts = (value.tensors() if isinstance(value, Plan) else [value] for _, value in self._present())
        return [tensor for part in parts for tensor in part]

    def with_tensors(self, tensors: Iterable[Tensor]) -> Self:
        """The same plan with these in place of its `tensors`."""
        waiting, changed = iter(tensors), dict[str, Any]()
        for name, value in self._present():
            changed[name] = value.with_tensors(waiting) if isinstance(value, Plan) else next(waiting)
        return replace(self, **changed)

    def to(self, device: torch.device) -> Self:
        return self.with_tensors(tensor.to(device) for tensor in self.tensors())

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors())

    def _present(self) -> list[tuple[str, Any]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [(name, value) for name, value in values if value is not None]

    @classmethod
    @cache
    def _layouts(cls) -> dict[str, Along]:
        hints = get_type_hints(cls, include_extras=True)
        notes = {name: getattr(hint, "__metadata__", ()) for name, hint in hints.items()}
        return {name: note for name in notes for note in notes[name] if isinstance(note, Along)}


@dataclass(frozen=True)
class Labels(Plan):
    """What only a loss may know of the targets."""

    place: Annotated[Tensor, Along(TARGETS, fill=1)]
    weight: Annotated[Tensor, Along(TARGETS)]  # 1 over the targets of its batch, and 0 for padding
    negatives: Annotated[Tensor | None, Along(TARGETS)]  # [targets, n], for a pairwise loss

    def mean(self, loss: Tensor) -> Tensor:
        """The mean of a loss for each target, without the padding."""
        return loss @ self.weight


@dataclass(frozen=True)
class Planned(Plan):
    """The batch of a model that plans."""

    plan: Plan
    labels: Labels | None  # in training
