"""Times as the model sees them."""

import torch
from torch import Tensor

HOUR, DAY = 3600, 86400
SLOTS = 48  # the hours of a working day, then those of a weekend day
GAP_BUCKETS = 10


def hour(local_time: Tensor) -> Tensor:
    return (local_time / HOUR).floor().long() % 24


def day(local_time: Tensor) -> Tensor:
    return (local_time / DAY).floor().long()


def weekday(local_time: Tensor) -> Tensor:
    """0 for Monday."""
    return (day(local_time) + 3) % 7


def slot(local_time: Tensor) -> Tensor:
    return hour(local_time) + 24 * (weekday(local_time) >= 5)


def log_hours(seconds: Tensor) -> Tensor:
    """About -1 for no time, 0 for a few hours and 1 for a week."""
    return (torch.log(seconds.float().clamp(min=0) / HOUR + 0.05) - 1) / 4


def gap_bucket(seconds: Tensor) -> Tensor:
    return (4 + 4 * log_hours(seconds)).long().clamp(0, GAP_BUCKETS - 1)


def fade(exponent: Tensor) -> Tensor:
    """e^-exponent, with a floor that keeps slow denormal floats out."""
    return torch.exp(-exponent.clamp(max=30))


def hour_kernels(*shapes: tuple[float, float, float]) -> Tensor:
    """[visit's slot, query's slot, kernels], from (hours ahead, width in hours, weight of the other kind of day)."""
    index = torch.arange(SLOTS)
    ahead, width, other_day = torch.tensor(shapes).T
    apart = ((index[:, None] - index)[..., None] - ahead + 12) % 24 - 12
    same_day = (index[:, None] // 24 == index // 24)[..., None]
    return fade(0.5 * (apart / width) ** 2) * torch.where(same_day, 1, other_day)
