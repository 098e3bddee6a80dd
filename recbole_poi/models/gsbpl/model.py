"""GSBPL, from "Exploring Behavior Patterns for Next-POI Recommendation via Graph Self-Supervised Learning".

docs/models/gsbpl.md lists what is the paper's and what is ours.
"""

from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt, model_validator
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.graphs import Trajectories
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_bounds, spread, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import DotProductModel, DotProductSettings
from recbole_poi.models.gsbpl.encoder import GraphEncoder
from recbole_poi.models.gsbpl.graph import Graphs, incoming_min_max, invert, mask_and_bridge
from recbole_poi.models.gsbpl.short_term import ShortTermAttention
from recbole_poi.nn.geography import distance_km
from recbole_poi.nn.pairs import Pairs
from recbole_poi.settings.schema import Positive, Rate, Share, Weight

_FAR_KM = 10.0  # distances are scaled by this, and cut off there
_GRAPHS_PER_CHUNK = 128  # when scoring on a CPU, so that the wide node features stay in the cache


class GSBPL(DotProductModel):
    runs_grow = True

    class Settings(DotProductSettings):
        embedding_size: PositiveInt
        n_heads: PositiveInt
        initializer_range: Positive
        dropout_prob: Rate
        popularity_share: Share
        distance_floor: Share
        popularity_floor: Share
        edge_mask_ratio: Rate
        edge_inversion_ratio: Rate
        contrastive_weight: Weight
        target_decay: Rate
        short_term_days: Positive
        supervised_l2: Weight
        self_supervised_l2: Weight
        pass_through_rate: Positive
        graph_stride: PositiveInt
        use_graph: bool
        use_short_term: bool
        use_short_term_popularity: bool

        @model_validator(mode="after")
        def _has_a_branch(self) -> "GSBPL.Settings":
            if not (self.use_graph or self.use_short_term):
                raise ValueError("--use_graph and --use_short_term are both False. GSBPL needs one of them.")
            return self

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.settings = settings = self.Settings.of(config)
        size = settings.embedding_size
        self.moves = dataset.moves
        self.user_embedding = self.embedding(dataset.user_num, size, 0)  # a user without a train row adds nothing
        self.place_embedding = self.embedding(self.n_items, size, settings.initializer_range)
        self.output = nn.Linear(size * (settings.use_graph + settings.use_short_term), size, bias=False)
        self.dropout = nn.Dropout(settings.dropout_prob)
        self.contrastive = settings.use_graph and settings.contrastive_weight > 0
        if settings.use_graph:
            self.online = GraphEncoder(size, settings.n_heads)
        if self.contrastive:
            self.target = deepcopy(self.online).requires_grad_(False)
            self.converter = nn.Sequential(nn.Linear(size, size), nn.PReLU(), nn.Linear(size, size))
        if settings.use_short_term:
            self.hour_embedding = nn.Parameter(torch.zeros(24, size))
            self.short_term = ShortTermAttention(size, 2 + settings.use_short_term_popularity)
        with torch.no_grad():  # it starts out recommending the places of the graph and of the week
            self.output.weight.copy_(torch.eye(size).repeat(1, self.output.in_features // size))

    def stride(self, targets: Tensor) -> Tensor:
        return torch.full_like(targets, self.settings.graph_stride)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Eq. 21's two L2 terms: λ‖w‖² has the gradient that Adam's `weight_decay` of 2λ adds.

        What starts as a pass-through learns more slowly, or the first steps would wipe that start out.
        """
        encoder, projections, rest = [], [], []
        for name, parameter in self.named_parameters():
            if name.startswith(("online.", "converter.")):
                encoder.append(parameter)
            elif name in ("output.weight", "short_term.value"):
                projections.append(parameter)
            elif parameter.requires_grad:
                rest.append(parameter)
        slow = self.learning_rate * self.settings.pass_through_rate
        supervised = self.weight_decay + 2 * self.settings.supervised_l2
        return [
            {"params": rest, "weight_decay": supervised},
            {"params": projections, "lr": slow, "weight_decay": supervised},
            {"params": encoder, "lr": slow, "weight_decay": self.weight_decay + 2 * self.settings.self_supervised_l2},
        ]

    @torch.no_grad()
    def after_step(self) -> None:
        """Eq. 17."""
        if self.contrastive:
            for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
                target.lerp_(online, 1 - self.settings.target_decay)

    def encode(self, histories: Histories) -> tuple[Tensor, Tensor | None]:
        """Eq. 19's W_o [g ‖ short term]."""
        parts, loss = [], None
        if self.settings.use_graph and self.training:
            graph, loss = self._shared_graphs(histories)
            parts.append(graph)
        elif self.settings.use_graph:
            parts.append(self._own_graphs(histories))
        if self.settings.use_short_term:
            parts.append(self._short_term(histories))
        return self.output(self.dropout(torch.cat(parts, 1))), loss

    def trajectory_graphs(self, trajectories: Trajectories, user: Tensor) -> tuple[Graphs, Tensor]:
        """Eq. 1: the graphs, and each node's place."""
        graph, place, node = trajectories.nodes(self.n_items)
        source, sink = trajectories.edges(node, len(place))
        km, moves = self._relate(take(user, take(graph, sink)), take(place, source), take(place, sink))
        popularity = incoming_min_max(moves, sink, len(place), self.settings.popularity_floor)
        nearness = incoming_min_max(-km, sink, len(place), self.settings.distance_floor)
        weight = torch.lerp(nearness, popularity, self.settings.popularity_share) / 2
        checkins = segment_bounds(trajectories.owner, trajectories.count).diff()
        return Graphs(checkins, graph, source, sink, weight), place

    def _relate(self, user: Tensor, origin: Tensor, destination: Tensor) -> tuple[Tensor, Tensor]:
        """rˢ and rᵖ: the distance, and the log of other users' moves."""
        moves = self.moves.by_others(user, origin * self.n_items + destination)
        return distance_km(self.position, origin, destination), moves.log1p()

    def _own_graphs(self, histories: Histories) -> Tensor:
        parts = []
        chunk = _GRAPHS_PER_CHUNK if self.position.device.type == "cpu" else len(histories)
        for begin, end, user in zip(
            *(x.split(chunk) for x in (histories.begin, histories.end, histories.user)), strict=True
        ):
            graphs, place = self.trajectory_graphs(Trajectories.of(histories.place, begin, end), user)
            parts.append(self.online(graphs, self.user_embedding(user), self.place_embedding(place)))
        return torch.cat(parts)

    def _shared_graphs(self, histories: Histories) -> tuple[Tensor, Tensor | None]:
        """A row's targets share the graph of its first. Returns g for each target, and λ₁ times Eq. 16."""
        row = histories.target_row
        first = torch.searchsorted(row, torch.arange(len(histories.row_user), device=row.device))
        trajectories = Trajectories.of(histories.place, take(histories.begin, first), take(histories.end, first))
        graphs, place = self.trajectory_graphs(trajectories, histories.row_user)
        user, place = self.user_embedding(histories.row_user), self.place_embedding(place)
        if not self.contrastive:
            return take(self.online(graphs, user, place), row), None
        both = graphs.beside(mask_and_bridge(graphs, self.settings.edge_mask_ratio))
        original, masked = self.online(both, user.repeat(2, 1), place.repeat(2, 1)).chunk(2)
        with torch.no_grad():
            inverted = self.target(invert(graphs, self.settings.edge_inversion_ratio), user, place)
        loss = bgrl_loss(self.converter(take(masked, row)), take(inverted, row))
        return take(original, row), self.settings.contrastive_weight * loss

    def _short_term(self, histories: Histories) -> Tensor:
        span = 86400 * self.settings.short_term_days
        clock = (histories.row << 35) + histories.time.long()  # ascending over the whole batch
        oldest = torch.searchsorted(clock, take(clock, histories.latest) - int(min(span, 2**34)))
        target, checkin = spread(torch.maximum(oldest, histories.begin), histories.end)
        used, column = checkin.unique(return_inverse=True)
        hour = (take(histories.local_time, used) // 3600 % 24).long()
        user = take(self.user_embedding(histories.row_user), take(histories.row, used))
        embedded = user + self.place_embedding(take(histories.place, used)) + take(self.hour_embedding, hour)

        latest = take(histories.latest, target)
        km, moves = self._relate(
            take(histories.user, target), take(histories.place, latest), take(histories.place, checkin)
        )
        relation = [((take(histories.time, latest) - take(histories.time, checkin)) / span).to(km.dtype)]
        relation += [(km / _FAR_KM).clamp(max=1), *([moves] if self.settings.use_short_term_popularity else [])]
        pairs = Pairs(target, column, len(histories))
        return self.short_term(embedded, pairs, torch.searchsorted(used, histories.latest), torch.stack(relation, 1))


def bgrl_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Eq. 16: the mean of 2 - 2·cos(ẑ¹, ĝ²). Shapes: [targets, size]."""
    return (2 - 2 * F.cosine_similarity(prediction, target)).mean()
