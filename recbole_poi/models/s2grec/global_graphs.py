"""The global temporal and spatial graphs: for each place, a short row of weighted neighbours."""

from dataclasses import dataclass

import torch
from scipy.spatial import KDTree
from torch import Tensor

from recbole_poi.data.pooled import Counts
from recbole_poi.data.ragged import best_per_owner, segment_sum
from recbole_poi.geo import chord_km


@dataclass(frozen=True)
class Neighbours:
    """[places + 1, k] each. Short rows are padded with place 0 and weight 0."""

    place: Tensor
    weight: Tensor


def temporal_graph(moves: Counts, places: int, k: int) -> Neighbours:
    """The k places with the most train moves to or from each place, weighted by those moves."""
    origin, destination = moves.keys[1:] // places, moves.keys[1:] % places
    keys, position = torch.cat([moves.keys[1:], destination * places + origin]).unique(return_inverse=True)
    origin, destination = keys // places, keys % places
    weight = segment_sum(moves.total[1:].repeat(2), position, len(keys)) * (origin != destination)
    return Neighbours(*best_per_owner(origin, weight, places, k, destination * (weight > 0), weight))


def spatial_graph(position: Tensor, k: int, radius_km: float) -> Neighbours:
    """The k nearest places within the radius, weighted by 1 / (km + 0.1)."""
    points = position[1:].cpu().numpy()
    km, index = map(torch.from_numpy, KDTree(points).query(points, k + 1, distance_upper_bound=chord_km(radius_km)))
    other = km.isfinite() & (index != torch.arange(len(points))[:, None])
    order = (~other).byte().argsort(dim=1, stable=True)[:, :k]
    rows = (((index + 1) * other).gather(1, order), (other / (km + 0.1)).float().gather(1, order))
    return Neighbours(*(torch.nn.functional.pad(row, (0, 0, 1, 0)).to(position.device) for row in rows))
