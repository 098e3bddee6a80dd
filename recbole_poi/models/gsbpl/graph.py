"""The trajectory graph (Eq. 1-3) and its two augmented views (Alg. 1, Eq. 4), for many graphs at once."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from recbole_poi.data.ragged import look_up, rank_within, segment_bounds, segment_max, starts, take


@dataclass(frozen=True)
class Graphs:
    """Nodes are ordered by graph, and edges by sink and source. There are no self-loops."""

    checkins: Tensor  # [graphs]: N, the length of each history
    graph: Tensor  # [nodes]
    source: Tensor  # [edges]
    sink: Tensor  # [edges]
    weight: Tensor  # [edges]

    @property
    def count(self) -> int:
        return len(self.checkins)

    def with_edges(self, source: Tensor, sink: Tensor, weight: Tensor, keep: Tensor) -> Graphs:
        """The same nodes with the edges to `keep`. Of two edges between the same nodes, the first stays."""
        key, order = torch.where(keep, sink * len(self.graph) + source, -1).sort(stable=True)
        order = order[starts(key) & (key >= 0)]
        return replace(self, source=take(source, order), sink=take(sink, order), weight=take(weight, order))


def incoming_min_max(value: Tensor, sink: Tensor, nodes: int, floor: float) -> Tensor:
    """Scale each edge's value to [floor, 1] among the edges that enter the same node (Eq. 2, 3).

    Edges that all have one value, a sole edge among them, scale to 1.
    """
    high, low = take(segment_max(value, sink, nodes), sink), -take(segment_max(-value, sink, nodes), sink)
    return torch.where(high > low, (value - low) / (high - low), 1).clamp(min=floor)


def draw_edges(graphs: Graphs, weight: Tensor, share: float) -> Tensor:
    """Whether each edge is among the `share`·(N - 1) of its graph that are drawn by `weight`, without replacement."""
    graph = take(graphs.graph, graphs.sink)
    wanted = (share * (graphs.checkins - 1)).round()
    arrival = -torch.rand_like(weight).log() / weight.clamp(min=1e-12)  # an exponential race
    return rank_within(arrival, graph, graphs.count) < take(wanted, graph)


def mask_and_bridge(graphs: Graphs, share: float) -> Graphs:
    """A skipped visit: remove weak edges (i, j); link a predecessor of i to j, and i to a successor of j (Eq. 4)."""
    source, sink, weight, nodes = graphs.source, graphs.sink, graphs.weight, len(graphs.graph)
    if not len(weight):
        return graphs
    masked = draw_edges(graphs, 1 - weight, share)
    before, has_before = _random_edge(sink, nodes, at=source)
    by_source, order = source.sort(stable=True)
    after, has_after = _random_edge(by_source, nodes, at=sink)
    after = take(order, after)
    new_source, new_sink = torch.cat([take(source, before), source]), torch.cat([sink, take(sink, after)])
    new_weight = torch.cat([take(weight, before), take(weight, after)]) * weight.repeat(2)
    exists = look_up(sink * nodes + source, new_sink * nodes + new_source)[1]
    bridges = torch.cat([has_before, has_after]) & masked.repeat(2) & ~exists & (new_source != new_sink)
    return graphs.with_edges(
        torch.cat([source, new_source]),
        torch.cat([sink, new_sink]),
        torch.cat([weight, new_weight]),
        torch.cat([~masked, bridges]),
    )


def invert(graphs: Graphs, share: float) -> Graphs:
    """A visit in either order: reverse strong edges. A reversed edge replaces one that already runs that way."""
    source, sink = graphs.source, graphs.sink
    drawn = draw_edges(graphs, graphs.weight, share)
    return graphs.with_edges(
        torch.cat([sink, source]), torch.cat([source, sink]), graphs.weight.repeat(2), torch.cat([drawn, ~drawn])
    )


def _random_edge(sorted_end: Tensor, nodes: int, at: Tensor) -> tuple[Tensor, Tensor]:
    """For each node of `at`, a random position where `sorted_end` is that node, and whether there is one."""
    bounds = segment_bounds(sorted_end, nodes)
    size = take(bounds.diff(), at)
    position = take(bounds, at) + (torch.rand(len(at), device=at.device) * size).long()
    return position.clamp(max=len(sorted_end) - 1), size > 0
