"""S²GRec's plan: the local graph of each history and of some views, with all that its encodings look up."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from recbole_poi.batches.graphs import Trajectories, distinct_per_batch
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Plan
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.s2grec.augment import augment
from recbole_poi.models.s2grec.local_graph import LocalGraphs, Paths
from recbole_poi.models.s2grec.settings import Settings
from recbole_poi.nn.geography import distance_km

BUCKETS = 20  # of each count or age
DISTANCE_BINS = 14  # at 0, 0.1, 0.3, 0.7, 1.5, ... km


def bucket(count: Tensor) -> Tensor:
    """0, 1, 2, 3 apart, then two buckets for each doubling."""
    return (2 * torch.log2(count + 1.0) + 1e-4).long().clamp(max=BUCKETS - 1)


@dataclass(frozen=True)
class Structure(Plan):
    """For each pair of a scope, rows of `StructureBias`'s tables and their weights."""

    hops: Annotated[Tensor, Along("pairs")]
    distance_bin: Annotated[Tensor, Along("pairs")]  # the one below the distance
    above_bin: Annotated[Tensor, Along("pairs")]  # how far it is towards the next, from 0 to 1
    has_place: Annotated[Tensor, Along("pairs")]  # 0 for the master
    path: Annotated[Tensor, Along("pairs")]  # [pairs, max_hops]: the two categories of each edge
    path_share: Annotated[Tensor, Along("pairs")]  # [pairs, max_hops]: 1 / hops, or 0 off the path


@dataclass(frozen=True)
class Scope(Plan):
    """What the last layer attends over: each graph with each of its nodes, as seen from its latest place."""

    row: Annotated[Tensor, Along("pairs", into="graphs")]
    node: Annotated[Tensor, Along("pairs", into="nodes")]
    structure: Structure | None


@dataclass(frozen=True)
class InnerScope(Scope):
    """What any earlier layer attends over: each node with each node of its graph."""

    row: Annotated[Tensor, Along("pairs", into="nodes")]
    from_master: Annotated[Tensor, Along("pairs")]
    every_node: Annotated[Tensor, Along("nodes", into="nodes", multiple=256)]


@dataclass(frozen=True)
class Views(Plan):
    """The histories that have two views."""

    graphs: Annotated[Tensor, Along("anchors", into="graphs")]  # [anchors, 2]
    user: Annotated[Tensor, Along("anchors")]  # 0 for padding
    share: Annotated[Tensor, Along("anchors")]  # 1 over the anchors of its batch


@dataclass(frozen=True)
class Inputs(Plan):
    graph_batch: Annotated[Tensor, Along("graphs", into=BATCHES)]
    place_batch: Annotated[Tensor, Along("places", into=BATCHES)]
    place: Annotated[Tensor, Along("places")]  # each of a batch's places once; 0 is the master
    node_graph: Annotated[Tensor, Along("nodes", into="graphs")]
    node_place: Annotated[Tensor, Along("nodes", into="places")]
    codes: Annotated[Tensor, Along("nodes")]  # [nodes, 4 or 1]: rows of the encodings
    queries: Annotated[Tensor, Along("graphs", into="nodes")]  # [graphs, 2]: the latest node and the master
    target_graph: Annotated[Tensor, Along(TARGETS, into="graphs")]
    last: Scope
    inner: InnerScope | None
    views: Views | None


class Planner(nn.Module):
    position: Tensor
    category: Tensor
    rates: Tensor

    def __init__(self, settings: Settings, view: TrainView, category: Tensor, categories: int) -> None:
        super().__init__()
        self.settings, self.places, self.categories, self.visits = settings, view.item_num, categories, view.visits
        rates = [settings.node_dropout_prob, settings.node_insertion_prob, settings.node_substitution_prob]
        keep(self, position=view.position, category=category, rates=torch.tensor(rates))

    def forward(self, histories: Histories, correlated: Tensor | None) -> Inputs:
        """With each place's `correlated` places, some histories get two views."""
        trajectories = Trajectories.of(histories.place, histories.begin, histories.end)
        target_graph = owner = torch.arange(len(histories), device=histories.end.device)
        views = None
        if correlated is not None:
            trajectories, owner, target_graph, views = self._with_views(histories, trajectories, correlated)
        batch, merged = take(histories.batch, owner), self.settings.use_graph_encodings
        graphs = LocalGraphs.of(trajectories, self.places, merge_visits=merged)
        if merged:
            place_batch, place, node_place = distinct_per_batch(graphs.place, take(batch, graphs.graph), self.places)
        else:  # a graph's nodes need different rows
            place_batch, place, node_place = take(batch, graphs.graph), graphs.place, graphs.nodes
        return Inputs(
            batch,
            place_batch,
            place,
            graphs.graph,
            node_place,
            codes=self._codes(graphs, take(histories.user, owner)),
            queries=torch.stack([graphs.latest, graphs.bounds[:-1]], 1),
            target_graph=target_graph,
            last=self._scope(graphs, graphs.latest),
            inner=self._inner_scope(graphs) if self.settings.n_layers > 1 else None,
            views=views,
        )

    def _with_views(
        self, histories: Histories, own: Trajectories, correlated: Tensor
    ) -> tuple[Trajectories, Tensor, Tensor, Views]:
        """All trajectories, ordered by batch; the target of each; each target's own; and the views."""
        # The first histories of a shuffled batch are a random sample of it.
        target, batch = torch.arange(own.count, device=own.owner.device), histories.batch
        anchor = (target - torch.searchsorted(batch, batch) < self.settings.contrastive_batch_size).nonzero()[:, 0]
        twice = anchor.repeat_interleave(2)
        operator = torch.randint_like(twice, 3)
        both = own.followed_by(augment(own[twice], correlated, operator, self.rates))
        owner = torch.cat([target, twice])
        order = take(batch, owner).argsort(stable=True)
        own_graph, view_graph = order.argsort().split([own.count, len(twice)])
        anchor_batch = take(batch, anchor)
        share = take(torch.bincount(anchor_batch).reciprocal(), anchor_batch)
        views = Views(view_graph.view(-1, 2), take(histories.user, anchor), share)
        return both[order], take(owner, order), own_graph, views

    def _codes(self, graphs: LocalGraphs, user: Tensor) -> Tensor:
        """The sequential encoding: its age. The popularity encodings: its visits, degree and others' check-ins."""
        counts = [graphs.age]
        if self.settings.use_graph_encodings:
            degree = torch.bincount(torch.cat([graphs.source, graphs.sink]), minlength=len(graphs.place))
            counts += [graphs.visits, degree, self.visits.by_others(take(user, graphs.graph), graphs.place)]
        return torch.stack([bucket(count) + BUCKETS * kind for kind, count in enumerate(counts)], 1)

    def _inner_scope(self, graphs: LocalGraphs) -> InnerScope:
        """The master has no place and no paths, so it measures from the latest place."""
        is_master = graphs.place == 0
        scope = self._scope(graphs, torch.where(is_master, take(graphs.latest, graphs.graph), graphs.nodes))
        return InnerScope(scope.row, scope.node, scope.structure, take(is_master, scope.row), graphs.nodes)

    def _scope(self, graphs: LocalGraphs, origins: Tensor) -> Scope:
        """Each of `origins` with each node of its graph."""
        max_hops = self.settings.max_hops if self.settings.use_graph_encodings else 0
        paths = Paths.of(graphs, origins, max_hops)
        if not self.settings.use_graph_encodings:
            return Scope(paths.query, paths.node, None)
        here, there = take(take(graphs.place, origins), paths.query), take(graphs.place, paths.node)
        hops = paths.hops.masked_fill(there == 0, max_hops + 2)
        scaled = torch.log2(1 + 10 * distance_km(self.position, here, there)).clamp(max=DISTANCE_BINS - 1)
        low = scaled.long().clamp(max=DISTANCE_BINS - 2)
        path, path_share = self._category_paths(paths, take(self.category, there))
        return Scope(paths.query, paths.node, Structure(hops, low, scaled - low, (there > 0).float(), path, path_share))

    def _category_paths(self, paths: Paths, category: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair's edges, back from its node to its origin, as pairs of categories, and their weights in a mean."""
        edges = [take(category, paths.parent) * self.categories + category]
        while len(edges) < self.settings.max_hops:
            edges.append(take(edges[-1], paths.parent))
        hops = paths.hops.masked_fill(paths.hops > self.settings.max_hops, 0)
        share = hops.clamp(min=1).reciprocal()
        return torch.stack(edges, 1), torch.stack([share * (hops > step) for step in range(len(edges))], 1)
