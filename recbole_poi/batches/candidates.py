"""A sample of the places for each batch, for a softmax that is too wide to compute whole."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from recbole_poi.batches.plan import BATCHES, Along, Plan

NEVER = -1e4  # a logit


@dataclass(frozen=True)
class Candidates(Plan):
    batch: Annotated[Tensor, Along("candidates", into=BATCHES, multiple=128)]
    place: Annotated[Tensor, Along("candidates")]  # ascending within a batch
    correction: Annotated[Tensor, Along("candidates", fill=NEVER)]  # to add to its logit


def sample_candidates(
    certain: Tensor, batch: Tensor, batches: int, places: int, samples: int
) -> tuple[Candidates, Tensor]:
    """For each batch, its `certain` places and a uniform sample of all. Also which candidate each certain place is.

    A sampled place stands for 1/π places, where π is its chance of being drawn. So the sum of the corrected
    exponentials is an unbiased estimate of the softmax's denominator. `places` counts the padding.
    """
    device = certain.device
    drawn = torch.randint(1, places, (batches, samples), device=device)
    drawn_keys = torch.arange(batches, device=device)[:, None] * places + drawn
    keys, position = torch.cat([batch * places + certain, drawn_keys.flatten()]).unique(return_inverse=True)
    position = position[: len(certain)]
    chance = 1 - (1 - 1 / (places - 1)) ** samples
    correction = torch.full(keys.shape, -math.log(chance), device=device).index_fill_(0, position, 0)
    return Candidates(keys // places, keys % places, correction), position
