"""Reading the weights of older run folders as today's models hold them, with the same scores."""

import torch
from torch import Tensor


def upgrade_weights(weights: dict[str, Tensor], model: str, format_version: int) -> dict[str, Tensor]:
    if format_version < 2 and model == "S2GRec":  # its master node had no bias, which columns of zeros express
        weights = {
            name: torch.cat([table, torch.zeros_like(table)], 1) if name.startswith("structure.") else table
            for name, table in weights.items()
        }
    return weights
