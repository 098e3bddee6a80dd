"""Tensors that a module takes from the data."""

from torch import Tensor, nn


def keep(module: nn.Module, /, **tables: Tensor) -> None:
    """They follow the module to its device, and are rebuilt rather than saved."""
    for name, table in tables.items():
        module.register_buffer(name, table, persistent=False)
