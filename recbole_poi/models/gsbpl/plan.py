"""GSBPL's plan: each trajectory graph with its two views, and each target's last week."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor, nn

from recbole_poi.batches.graphs import Trajectories, distinct_per_batch
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Plan
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, spread, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.gsbpl.graph import Graphs, incoming_min_max, invert, mask_and_bridge
from recbole_poi.models.gsbpl.settings import Settings
from recbole_poi.nn.clock import DAY, hour
from recbole_poi.nn.geography import distance_km
from recbole_poi.nn.pyg import add_self_loops, sort_edge_index

_FAR_KM = 10.0  # distances are scaled by this, and cut off there
_TIME_BITS = 35  # of a time in seconds


@dataclass(frozen=True)
class Edges(Plan):
    """Ordered by sink. Each node has a self-loop of weight 0."""

    sink: Annotated[Tensor, Along("edges", into="nodes")]
    source: Annotated[Tensor, Along("edges", into="nodes")]
    weight: Annotated[Tensor, Along("edges")]

    @classmethod
    def of(cls, graphs: Graphs) -> Edges:
        nodes = len(graphs.graph)
        index, weight = add_self_loops(torch.stack([graphs.source, graphs.sink]), graphs.weight, 0.0, nodes)
        (source, sink), weight = sort_edge_index(index, weight, nodes, sort_by_row=False)
        return cls(sink, source, weight)


@dataclass(frozen=True)
class GraphPlan(Plan):
    graph_batch: Annotated[Tensor, Along("graphs", into=BATCHES, multiple=16)]
    user: Annotated[Tensor, Along("graphs")]
    place_batch: Annotated[Tensor, Along("places", into=BATCHES, multiple=128)]
    place: Annotated[Tensor, Along("places")]  # each of a batch's places once
    node_graph: Annotated[Tensor, Along("nodes", into="graphs", multiple=128)]
    node_place: Annotated[Tensor, Along("nodes", into="places")]
    target_graph: Annotated[Tensor, Along(TARGETS, into="graphs")]
    edges: Edges
    # For BGRL:
    masked: Edges | None = None
    inverted: Edges | None = None
    share: Annotated[Tensor | None, Along("graphs")] = None  # of its batch's targets that it serves


@dataclass(frozen=True)
class WeekPlan(Plan):
    batch: Annotated[Tensor, Along("checkins", into=BATCHES)]  # the check-ins of any target's week
    user: Annotated[Tensor, Along("checkins")]
    place: Annotated[Tensor, Along("checkins")]
    hour: Annotated[Tensor, Along("checkins")]
    latest: Annotated[Tensor, Along(TARGETS, into="checkins")]
    target: Annotated[Tensor, Along("pairs", into=TARGETS)]  # each target with each check-in of its week
    checkin: Annotated[Tensor, Along("pairs", into="checkins")]
    relation: Annotated[Tensor, Along("pairs")]  # [pairs, 2 or 3]: time, distance and popularity from the latest


@dataclass(frozen=True)
class Inputs(Plan):
    graphs: GraphPlan | None
    week: WeekPlan | None


class Planner(nn.Module):
    position: Tensor

    def __init__(self, settings: Settings, view: TrainView) -> None:
        super().__init__()
        self.settings, self.places, self.moves = settings, view.item_num, view.moves
        keep(self, position=view.position)

    def forward(self, histories: Histories, training: bool) -> Inputs:
        graphs = self.graphs(histories, training) if self.settings.use_graph else None
        return Inputs(graphs, self.week(histories) if self.settings.use_short_term else None)

    def graphs(self, histories: Histories, training: bool) -> GraphPlan:
        """In training, a row's targets share the graph of its first. Otherwise each has its own."""
        own = torch.arange(len(histories), device=histories.end.device)
        first, target_graph = (histories.first_target, histories.target_row) if training else (own, own)
        user, batch = take(histories.user, first), take(histories.batch, first)
        trajectories = Trajectories.of(histories.place, take(histories.begin, first), take(histories.end, first))
        graphs, node_place = self.trajectory_graphs(trajectories, user)
        places = distinct_per_batch(node_place, take(batch, graphs.graph), self.places)
        edges = Edges.of(graphs)
        plan = GraphPlan(batch, user, places.batch, places.value, graphs.graph, places.which, target_graph, edges)
        if not (training and self.settings.contrastive_weight):
            return plan
        return replace(
            plan,
            masked=Edges.of(mask_and_bridge(graphs, self.settings.edge_mask_ratio)),
            inverted=Edges.of(invert(graphs, self.settings.edge_inversion_ratio)),
            share=torch.bincount(target_graph) / take(torch.bincount(histories.batch), batch),
        )

    def trajectory_graphs(self, trajectories: Trajectories, user: Tensor) -> tuple[Graphs, Tensor]:
        """The graphs, and each node's place. An edge weighs a = (τ·rᵖ + (1 - τ)·rˢ) / 2 (Eq. 1)."""
        graph, place, node = trajectories.nodes(self.places)
        source, sink = trajectories.edges(node, len(place))
        node_user = take(user, graph)
        km, moves = self._relate(take(node_user, sink), take(place, source), take(place, sink))
        popularity = incoming_min_max(moves, sink, len(place), self.settings.popularity_floor)
        nearness = incoming_min_max(-km, sink, len(place), self.settings.distance_floor)
        weight = torch.lerp(nearness, popularity, self.settings.popularity_share) / 2
        return Graphs(trajectories.lengths, graph, source, sink, weight), place

    def week(self, histories: Histories) -> WeekPlan:
        """Each target's check-ins within `short_term_days` of its latest, and how each relates to that."""
        span = DAY * self.settings.short_term_days
        clock = (histories.row << _TIME_BITS) + histories.time.long()  # ascending over all rows
        since = take(clock, histories.latest) - int(min(span, 1 << _TIME_BITS - 1))
        oldest = torch.searchsorted(clock, since).maximum(histories.begin)
        target, checkin = spread(oldest, histories.end)

        latest = take(histories.latest, target)
        here, there = take(histories.place, latest), take(histories.place, checkin)
        km, moves = self._relate(take(histories.user, target), here, there)
        age = take(histories.time, latest) - take(histories.time, checkin)
        relations = [(age / span).float(), (km / _FAR_KM).clamp(max=1)]
        if self.settings.use_short_term_popularity:
            relations.append(moves)

        is_used = segment_sum(torch.ones_like(checkin), checkin, len(clock)) > 0
        used, renumbered = is_used.nonzero()[:, 0], is_used.cumsum(0) - 1
        row = take(histories.row, used)
        return WeekPlan(
            batch=take(histories.row_batch, row),
            user=take(histories.row_user, row),
            place=take(histories.place, used),
            hour=hour(take(histories.local_time, used)),
            latest=take(renumbered, histories.latest),
            target=target,
            checkin=take(renumbered, checkin),
            relation=torch.stack(relations, 1),
        )

    def _relate(self, user: Tensor, origin: Tensor, destination: Tensor) -> tuple[Tensor, Tensor]:
        """What rˢ and rᵖ are made from: the distance, and the log of other users' moves."""
        moves = self.moves.by_others(user, origin * self.places + destination)
        return distance_km(self.position, origin, destination), moves.log1p()
