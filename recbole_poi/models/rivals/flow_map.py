"""GETNext's trajectory flow map: the moves within train's trajectories, and the GCN over them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.buffers import keep
from recbole_poi.data.pooled import Counts
from recbole_poi.data.ragged import segment_sum, spread, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import PlaceVectors
from recbole_poi.models.rivals.sessions import trajectory_moves
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.pairs import Pairs

SLOPE = 0.2


class FlowMap(PlaceVectors):
    """Â = (D + I)⁻¹(A + I), where A counts the moves. E is three layers H ← ÂHW + b from the places' features."""

    # [edges], ordered by origin. Each place has an edge to itself.
    origin: Tensor
    destination: Tensor
    weight: Tensor  # Â
    # [places + 1]
    category: Tensor
    numbers: Tensor  # ln(1 + train visits), latitude and longitude, each standardised

    def __init__(self, dataset: TrainView, category: Tensor, categories: int, size: int, dropout: float) -> None:
        super().__init__()
        self.places = places = dataset.item_num
        origin, destination = trajectory_moves(dataset)
        # A user who is nobody makes the moves of I.
        user = torch.cat([origin.user, torch.full((places,), dataset.user_num)])
        self.moves = Counts(
            user, torch.cat([origin.place * places + destination.place, torch.arange(places) * (places + 1)])
        )
        keys, count = self.moves.keys[1:], self.moves.total[1:]
        weight = count / take(segment_sum(count, keys // places, places), keys // places)
        visits = dataset.log.place.bincount(minlength=places).double().log1p()
        numbers = torch.column_stack([visits, dataset.degrees])[1:]
        numbers = F.pad((numbers - numbers.mean(0)) / numbers.std(0).clamp(min=1e-9), (0, 0, 1, 0)).float()
        keep(self, origin=keys // places, destination=keys % places, weight=weight, category=category, numbers=numbers)
        features, widths = 3 + categories, (max(1, size // 4), max(1, size // 2), size)
        self.first, self.second, self.third = map(nn.Linear, (features, *widths[:-1]), widths, strict=True)
        self.dropout = Dropout(dropout)
        self.transition = nn.Linear(features, size, bias=False)  # W
        self.ends = nn.Linear(size, 2, bias=False)  # a₁ and a₂

    def forward(self) -> Tensor:
        """For each place, E ‖ a₁·WX ‖ a₂·WX."""
        edges = Pairs(self.origin, self.destination, self.places)

        def mean_of_next(h: Tensor) -> Tensor:
            return edges.sum(self.weight, h)[0]

        h = F.leaky_relu(mean_of_next(self._times_features(self.first.weight)) + self.first.bias, SLOPE)
        h = F.leaky_relu(self.second(mean_of_next(h)), SLOPE)
        h = self.third(mean_of_next(self.dropout(h)))
        return torch.cat([h, self._times_features(self.ends.weight @ self.transition.weight)], 1)

    def _times_features(self, weight: Tensor) -> Tensor:
        """X Wᵀ, with X = the numbers ‖ the one-hot category."""
        return self.numbers @ weight[:, :3].T + take(weight[:, 3:].T.contiguous(), self.category)

    def successors(self, place: Tensor, user: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The rows of Â for these places, as (row, destination, value), and without the moves of any `user`."""
        row, edge = spread(torch.searchsorted(self.origin, place), torch.searchsorted(self.origin, place + 1))
        if user is None:
            return row, take(self.destination, edge), take(self.weight, edge)
        count = self.moves.by_others_at(take(user, row), edge + 1)
        return row, take(self.destination, edge), count / take(segment_sum(count, row, len(place)), row)
