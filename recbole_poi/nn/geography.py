"""Distances between places, from their Cartesian positions in km."""

import torch
from torch import Tensor

from recbole_poi.data.ragged import take
from recbole_poi.geo import EARTH_RADIUS_KM


def distance_km(position: Tensor, one: Tensor, other: Tensor) -> Tensor:
    """The haversine distance of each pair of places."""
    chord = torch.linalg.vector_norm(take(position, one) - take(position, other), dim=1)
    return 2 * EARTH_RADIUS_KM * torch.asin((chord / (2 * EARTH_RADIUS_KM)).clamp(max=1))


def squared_chords(one: Tensor, other: Tensor) -> Tensor:
    """km² from each of some positions to each of others, [one, other]. Within a city, chord and arc are the same."""
    # |a|² - 2ab + |b|² cancels badly in float32 once the places span a continent.
    a, b = one.double(), other.double()
    lengths = a.square().sum(1, keepdim=True) + b.square().sum(1)
    return lengths.addmm_(a, b.T, alpha=-2).to(one.dtype)


def km_between(one: Tensor, other: Tensor) -> Tensor:
    """The chord from each of some positions to each of others: [..., a, 3], [..., b, 3] -> [..., a, b]."""
    pairs = zip(one.unbind(-1), other.mT.contiguous().unbind(-2), strict=True)
    x, y, z = (first[..., :, None] - second[..., None, :] for first, second in pairs)
    return x.mul_(x).addcmul_(y, y).addcmul_(z, z).sqrt_()
