"""SGRec (Li, Chen, Luo, Yin and Huang, IJCAI 2021): a sequence's graph, augmented with others' moves into it."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.graphs import distinct_per_batch
from recbole_poi.batches.lanes import PerTarget
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.pooled import Counts
from recbole_poi.data.ragged import look_up, segment_log_softmax, segment_sum, spread, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import Loss
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.models.rivals.sessions import (
    prefix_begin,
    trajectory_depth,
    trajectory_moves,
)
from recbole_poi.settings.schema import Share, Weight

_SLOPE = 0.2


class Settings(LaneSettings):
    n_layers: PositiveInt
    short_term_checkins: PositiveInt
    neighbour_share: Share
    graph_neighbours: PositiveInt
    neighbours_in_scoring: bool
    category_weight: Weight


@dataclass(frozen=True)
class Inputs(Plan):
    # A node for each check-in, and one for each place that is drawn into the batch:
    batch: Annotated[Tensor, Along("nodes", into=BATCHES, multiple=128)]
    place: Annotated[Tensor, Along("nodes")]
    sink: Annotated[Tensor, Along("edges", into="nodes", multiple=512)]
    source: Annotated[Tensor, Along("edges", into="nodes")]
    relation: Annotated[Tensor, Along("edges")]
    user: PerTarget
    latest: Annotated[Tensor, Along(TARGETS, into="nodes")]
    # The steps of each target's sequence:
    target: Annotated[Tensor, Along("steps", into=TARGETS, multiple=512)]
    node: Annotated[Tensor, Along("steps", into="nodes")]
    age: Annotated[Tensor, Along("steps")]


class CategoryAttention(nn.Module):
    """h_p = Σ_q α_q·Φ v_q over the edges q → p, with r the embedding of their two categories:

    ṽ_q = W_a(v_q + MLP(v_q ‖ r))
    α = softmax_q(leaky(w·(W_b v_p ‖ ṽ_q) + b))
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mlp_node, self.mlp_relation = nn.Linear(size, size), nn.Linear(size // 2, size, bias=False)
        self.mlp_output = nn.Linear(size, size, bias=False)
        self.of_source, self.of_sink, self.value = (nn.Linear(size, size, bias=False) for _ in range(3))
        self.w = nn.Linear(2 * size, 1)
        nn.init.eye_(self.value.weight)

    def forward(self, v: Tensor, relation: Tensor, graph: Inputs) -> Tensor:
        """w is folded into the matrices before it, so that an edge costs one product, not three."""
        for_sink, for_source = self.w.weight[0].chunk(2)
        for_sink, for_source = for_sink @ self.of_sink.weight, for_source @ self.of_source.weight
        hidden = F.leaky_relu(take(self.mlp_node(v), graph.source) + self.mlp_relation(relation), _SLOPE)
        logits = take(v @ for_sink, graph.sink) + take(v @ for_source, graph.source) + self.w.bias
        logits = F.leaky_relu(logits + hidden @ (for_source @ self.mlp_output.weight), _SLOPE)
        attention = segment_log_softmax(logits, graph.sink, len(v)).exp()
        return self.value(segment_sum(attention[:, None] * take(v, graph.source), graph.sink, len(v)))


class SGRec(LinearRival):
    Settings = Settings
    category_pairs: Tensor  # those of train's moves and of staying put, sorted

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings, size = self.settings, self.settings.embedding_size
        origin, destination = trajectory_moves(dataset)
        self.moves = Counts(origin.user, destination.place * self.n_items + origin.place)
        places = self.all_places()
        pairs = self._pair(torch.cat([origin.place, places]), torch.cat([destination.place, places]))
        self.register_buffer("category_pairs", pairs.unique())
        self.register_load_state_dict_pre_hook(_follow_pairs)
        self.user_embedding, self.place_embedding = self.users(size), self.places(size)
        self.category_embedding = self.table(self.n_categories, size)
        self.relation_embedding = self.table(1 + len(self.category_pairs), size)  # row 0 is for any other pair
        self.layers = nn.ModuleList(CategoryAttention(2 * size) for _ in range(settings.n_layers))
        self.age_embedding = self.table(settings.short_term_checkins, size)
        self.of_latest, self.of_step = (nn.Linear(2 * size, 2 * size, bias=False) for _ in range(2))  # W₁, W₂
        self.of_age, self.importance = nn.Linear(size, 2 * size, bias=False), nn.Linear(2 * size, 1, bias=False)
        self.output, self.next_category = self.output_layer(3 * size), nn.Linear(2 * size, self.n_categories)

    def _pair(self, origin: Tensor, destination: Tensor) -> Tensor:
        return take(self.category, origin) * self.n_categories + take(self.category, destination)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        depth, checkins = trajectory_depth(histories.row, histories.time), len(histories.place)
        batch = take(histories.row_batch, histories.row)
        into, drawn = self._predecessors(histories, training)
        # Keys below `checkins` are check-ins, and the others are drawn places.
        keys = torch.cat([histories.index, checkins + drawn]), torch.cat([batch, take(batch, into)])
        nodes = distinct_per_batch(*keys, checkins + self.n_items)
        node, drawn_node = nodes.which.split([checkins, len(drawn)])
        place = torch.empty_like(nodes.value).scatter_(0, nodes.which, torch.cat([histories.place, drawn]))
        every, follows = torch.arange(len(place), device=place.device), depth.nonzero()[:, 0]
        sink, order = torch.cat([every, take(node, follows), take(node, into)]).sort(stable=True)
        source = take(torch.cat([every, take(node, follows - 1), drawn_node]), order)
        relation, seen = look_up(self.category_pairs, self._pair(take(place, source), take(place, sink)))
        target, step = spread(prefix_begin(histories, depth, self.settings.short_term_checkins), histories.end)
        graph = nodes.batch, place, sink, source, (relation + 1) * seen
        age = take(histories.latest, target) - step
        return Inputs(*graph, histories.user, take(node, histories.latest), target, take(node, step), age)

    def _predecessors(self, histories: Histories, training: bool) -> tuple[Tensor, Tensor]:
        """For each check-in, a share γ of the places from which train moves to its place, evenly spaced from a random
        start. Gives the check-in and the place of those that another user has moved from."""
        settings, keys = self.settings, self.moves.keys
        first = torch.searchsorted(keys, histories.place * self.n_items)
        degree = torch.searchsorted(keys, (histories.place + 1) * self.n_items) - first
        share = settings.neighbour_share if training or settings.neighbours_in_scoring else 0
        count = (share * degree.double()).ceil().long().clamp(max=settings.graph_neighbours)
        start = torch.randint_like(degree, 1 << 62) % degree.clamp(min=1) if training else degree // 2
        checkin, nth = spread(torch.zeros_like(count), count)
        position = take(first, checkin) + (take(start, checkin) + nth * take(degree, checkin)) // take(count, checkin)
        by_others = self.moves.by_others_at(take(histories.row_user, take(histories.row, checkin)), position) > 0
        return checkin[by_others], take(keys, position[by_others]) % self.n_items

    def encode(self, inputs: Inputs) -> Tensor:
        return self._queries(inputs)[0]

    def _queries(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """For the place, (hₙ ⊙ s) ‖ e_user, with s = Σⱼ softmaxⱼ(w′·tanh(W₁hₙ + W₂hⱼ + W₃posⱼ)) hⱼ.

        For the category, the second half of hₙ ‖ e_user.
        """
        category = self.category_embedding(take(self.category, inputs.place))
        h = torch.cat([self.place_embedding(inputs.place), category], 1)
        relation = self.relation_embedding(inputs.relation)
        for layer in self.layers:
            h = layer(h, relation, inputs)
        latest, user = take(h, inputs.latest), self.user_embedding(inputs.user)
        mixed = take(self.of_latest(latest), inputs.target) + take(self.of_step(h), inputs.node)
        mixed = mixed + take(self.of_age(self.age_embedding.weight), inputs.age)
        attention = segment_log_softmax(self.importance(mixed.tanh()), inputs.target, len(user)).exp()
        s = segment_sum(attention * take(h, inputs.node), inputs.target, len(user))
        for_place, for_category = torch.cat([latest * s, user], 1), torch.cat([latest.chunk(2, 1)[1], user], 1)
        return with_one(self.dropout(for_place)), self.dropout(for_category)

    def loss(self, plan: Any, labels: Labels) -> Loss:
        for_place, for_category = self._queries(plan.inputs)
        category = F.cross_entropy(
            self.next_category(for_category), take(self.category, labels.place), reduction="none"
        )
        return self.place_loss(for_place, plan, labels), self.settings.category_weight * labels.mean(category)


def _follow_pairs(model: SGRec, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Weights that were trained on other check-ins have rows for other pairs of categories."""
    pairs, table = f"{prefix}category_pairs", f"{prefix}relation_embedding.weight"
    row, seen = look_up(weights[pairs].cpu(), model.category_pairs.cpu())
    weights[pairs], weights[table] = model.category_pairs, weights[table][F.pad((row + 1) * seen, (1, 0))]
