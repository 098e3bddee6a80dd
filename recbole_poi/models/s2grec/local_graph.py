"""Each history's local graph with its master node, and shortest paths in it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_poi.batches.graphs import Trajectories
from recbole_poi.data.ragged import segment_bounds, segment_max, segment_sum, spread, take


@dataclass(frozen=True)
class LocalGraphs:
    """Nodes are ordered by graph. Each graph's first is its master, which has place 0 and no listed edge."""

    bounds: Tensor  # [graphs + 1]
    latest: Tensor  # [graphs]: the node of the latest check-in
    # [nodes]
    graph: Tensor
    place: Tensor
    visits: Tensor
    age: Tensor  # check-ins since its latest visit
    # [edges], undirected, ordered by sink
    source: Tensor
    sink: Tensor

    @property
    def nodes(self) -> Tensor:
        return torch.arange(len(self.place), device=self.place.device)

    @classmethod
    def of(cls, trajectories: Trajectories, places: int, merge_visits: bool = True) -> LocalGraphs:
        """Without `merge_visits` every check-in is a node of its own, as in plain self-attention."""
        owner, count = trajectories.owner, trajectories.count
        index = torch.arange(len(owner), device=owner.device)
        graph, place, node = trajectories.nodes(places) if merge_visits else (owner, trajectories.place, index)
        bounds = segment_bounds(graph, count) + torch.arange(count + 1, device=owner.device)
        nodes = len(graph) + count
        node = node + owner + 1  # makes room for the masters
        last = segment_bounds(owner, count)[1:] - 1
        graph = torch.repeat_interleave(bounds.diff(), output_size=nodes)
        visits = segment_sum(torch.ones_like(node), node, nodes)
        age = (take(last, graph) - segment_max(index, node, nodes)) * (visits > 0)
        place = torch.zeros_like(graph).scatter_(0, node, trajectories.place)
        source, sink = trajectories.edges(node, nodes, directed=False)
        return cls(bounds, take(node, last), graph, place, visits, age, source, sink)


@dataclass(frozen=True)
class Paths:
    """Each origin paired with every node of its graph. All fields are [pairs], ordered by origin."""

    query: Tensor  # which origin
    node: Tensor
    hops: Tensor  # `max_hops + 1` if farther, or to a master
    parent: Tensor  # the pair one step nearer to the origin; itself where there is no such step

    @classmethod
    def of(cls, graphs: LocalGraphs, origins: Tensor, max_hops: int) -> Paths:
        """Breadth-first search from all `origins` at once, which are nodes and no masters.

        Of equal paths, the one through more recent places wins.
        """
        graph = take(graphs.graph, origins)
        begin, end = take(graphs.bounds, graph), take(graphs.bounds, graph + 1)
        query, node = spread(begin, end)
        shift = (end - begin).cumsum(0) - end  # a node's pair is node + shift
        pair = torch.arange(len(node), device=node.device)
        edge_bounds = torch.searchsorted(graphs.sink, graphs.bounds)
        owner, edge = spread(take(edge_bounds, graph), take(edge_bounds, graph + 1))
        edge_shift = take(shift, owner)
        one, other = take(graphs.source, edge) + edge_shift, take(graphs.sink, edge) + edge_shift
        source, sink = torch.cat([one, other]), torch.cat([other, one])

        frontier = torch.zeros_like(node, dtype=torch.bool).index_fill_(0, origins + shift, True)
        hops, parent = ~frontier * (max_hops + 1), pair
        claim = ((2**20 - take(graphs.age, node)) << 32) + pair  # the highest claim on a node makes its parent
        for hop in range(1, max_hops + 1):
            best = torch.zeros_like(claim).scatter_reduce_(0, sink, take(claim * frontier, source), "amax")
            frontier = (best > 0) & (hops > max_hops)
            hops, parent = hops.masked_fill(frontier, hop), torch.where(frontier, best & (2**32 - 1), parent)
        return cls(query, node, hops, parent)
