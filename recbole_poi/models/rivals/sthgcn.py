"""STHGCN (Yan et al., SIGIR 2023): attention within trajectories, and then between them.

Each head is as wide as a check-in's five embeddings together, D.
"""

import torch
import torch.nn.functional as F
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_log_softmax, segment_sum, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LinearRival, with_one
from recbole_poi.models.rivals.hypergraph import Hyperedges, Hypergraph, Planner, Settings
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.pairs import Pairs

_SLOPE = 0.2
_RRELU_SLOPE = (1 / 8 + 1 / 3) / 2  # the mean of RReLU's


class GapEncoder(nn.Module):
    """f(hours) + f′(km), each of the form W cos(ωΔ + b)."""

    def __init__(self, waves: int, size: int) -> None:
        super().__init__()
        self.frequency = nn.Parameter(torch.logspace(0, -9, waves).repeat(2, 1))
        self.phase = nn.Parameter(torch.zeros(2, waves))
        self.mix = nn.Linear(2 * waves, size, bias=False)
        nn.init.zeros_(self.mix.weight)  # most waves start as constants, which would drown the embeddings

    def forward(self, gaps: Tensor) -> Tensor:
        return self.mix(torch.addcmul(self.phase, gaps[..., None], self.frequency).cos().flatten(1))


class Heads(nn.Module):
    """K and V of each head. They are linear, so a query meets K, and V the weighted sum: no message meets either."""

    def __init__(self, heads: int, size: int) -> None:
        super().__init__()
        self.key, self.value = nn.Linear(size, heads * size, bias=False), nn.Linear(size, heads * size)
        self.heads = heads

    def through_key(self, query: Tensor) -> Tensor:
        """q·K m = (Kᵀq)·m. Shape of `query`: [heads, rows, D]."""
        return query @ self.key.weight.unflatten(0, (self.heads, -1))

    def gather(self, logits: Tensor, messages: Tensor, pairs: Pairs, row: Tensor) -> Tensor:
        """Σᵢ softmaxᵢ(logitᵢ)·V mᵢ of each row, or 0 if it has none: [messages, heads] -> [rows, heads · D]."""
        attention = segment_log_softmax(logits, row, pairs.rows).exp()
        weight, bias = self.value.weight.unflatten(0, (self.heads, -1)), self.value.bias.view(self.heads, 1, -1)
        total = segment_sum(attention, row, pairs.rows).T[..., None]
        return torch.baddbmm(total * bias, pairs.sum(attention.T, messages), weight.mT).transpose(0, 1).flatten(1)

    def pairs(self, row: Tensor, rows: int) -> Pairs:
        return Pairs(row, torch.arange(len(row), device=row.device), rows, self.heads)


def _finish(size: int, dropout: float) -> list[nn.Module]:
    """Where the authors have BatchNorm, whose statistics would show a target its own future."""
    return [nn.LayerNorm(size), nn.LeakyReLU(_RRELU_SLOPE), Dropout(dropout)]


class Pooling(nn.Module):
    """A trajectory's vector from its check-ins' messages m. For each head, o = a + Σᵢ softmaxᵢ(leaky(a·K mᵢ))·V mᵢ."""

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__()
        wide, inner = settings.n_heads * size, settings.inner_size
        self.heads, self.seed = Heads(settings.n_heads, size), nn.Parameter(torch.randn(wide) / size)  # a
        self.bias = nn.Parameter(torch.zeros(settings.n_heads))  # a·(K's bias)
        layers = [nn.LayerNorm(wide), nn.Linear(wide, inner), nn.ReLU(), nn.Linear(inner, size)]
        self.mlp = nn.Sequential(*layers, *_finish(size, settings.dropout_prob))

    def forward(self, messages: Tensor, edges: Hyperedges) -> Tensor:
        query = self.heads.through_key(self.seed.view(self.heads.heads, 1, -1))
        logits = F.leaky_relu(torch.addmm(self.bias, messages, query[:, 0].T), _SLOPE)
        pairs = self.heads.pairs(edges.trajectory, len(edges.batch))
        return self.mlp(self.seed + self.heads.gather(logits, messages, pairs, edges.trajectory))


class STHGCN(LinearRival):
    Settings = Settings
    uses_coordinates = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings, each = self.settings, self.settings.embedding_size
        size, wide = 5 * each, settings.n_heads * 5 * each
        self.planner = Planner(settings, dataset)
        self.user_embedding, self.place_embedding = self.users(each), self.places(each)
        self.category_embedding = self.table(self.n_categories, each)
        self.weekday_embedding, self.hour_embedding = self.table(7, each), self.table(24, each)
        self.gap_encoder = GapEncoder(settings.time_size, size)
        self.prefix_pooling, self.neighbour_pooling = Pooling(settings, size), Pooling(settings, size)
        self.kind_embedding = self.table(2, size)
        self.query, self.skip, self.heads = nn.Linear(size, wide), nn.Linear(size, wide), Heads(settings.n_heads, size)
        self.joined = nn.Sequential(nn.Linear(wide, size), *_finish(size, settings.dropout_prob))
        self.output = self.output_layer(size)

    def plan_inputs(self, histories: Histories, training: bool) -> Hypergraph:
        return self.planner(histories)

    def encode(self, inputs: Hypergraph) -> Tensor:
        """With z the current trajectory's vector, and mₙ = zₙ + e_own-or-other + f(hours) + f′(km) its neighbours':

        o = ½·W_skip z + ½·(each head's Σₙ softmaxₙ(Q z·K mₙ / √D)·V mₙ)
        """
        z = take(self.prefix_pooling(self._messages(inputs.prefixes), inputs.prefixes), inputs.prefix)
        neighbours = self.neighbour_pooling(self._messages(inputs.neighbours), inputs.neighbours)
        kinds = torch.cat([neighbours + kind for kind in self.kind_embedding.weight])
        messages = take(kinds, inputs.is_others * len(neighbours) + inputs.neighbour) + self.gap_encoder(inputs.gaps)
        size, pairs = z.shape[1], self.heads.pairs(inputs.target, len(z))
        # A bias of K would add the same to all of a target's logits.
        query = self.heads.through_key(self.query(z).unflatten(1, (-1, size)).transpose(0, 1) / size**0.5)
        gathered = self.heads.gather(pairs.dot(query, messages).T, messages, pairs, inputs.target)
        return with_one(self.joined((self.skip(z) + gathered) / 2))

    def _messages(self, edges: Hyperedges) -> Tensor:
        """mᵢ = (user ‖ place ‖ category ‖ weekday ‖ hour) + f(hours) + f′(km) to its trajectory's last check-in."""
        user, place, weekday, hour = edges.ids.T.contiguous()
        who_and_where = self.user_embedding(user), self.place_embedding(place)
        category = take(self.category_embedding.weight, take(self.category, place))
        when = take(self.weekday_embedding.weight, weekday), take(self.hour_embedding.weight, hour)
        return torch.cat([*who_and_where, category, *when], 1) + self.gap_encoder(edges.gaps)
