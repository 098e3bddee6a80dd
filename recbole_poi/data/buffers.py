"""Tensors that a module takes from the data."""

from copy import copy
from typing import Any

from torch import Tensor, nn


def keep(module: nn.Module, /, **tables: Tensor) -> None:
    """They follow the module to its device, and are rebuilt rather than saved."""
    for name, table in tables.items():
        module.register_buffer(name, table, persistent=False)


def twin[Module: nn.Module](module: Module, /, **parts: Any) -> Module:
    """A module that shares all with this one but for some tensors and parts."""
    other = copy(module)
    other.__dict__ |= {name: dict(getattr(module, name)) for name in ("_buffers", "_modules")}
    for name, part in parts.items():
        (other._modules if isinstance(part, nn.Module) else other._buffers)[name] = part
    return other
