"""The graph-enhanced self-attention layer, after Graphormer (Ying et al., 2021)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.ragged import per_element, segment_softmax, take
from recbole_poi.models.s2grec.local_graph import LocalGraphs, Paths
from recbole_poi.nn.geography import distance_km
from recbole_poi.nn.pairs import Pairs

DISTANCE_BINS = 14  # at 0, 0.1, 0.3, 0.7, 1.5, ... km


@dataclass(frozen=True)
class NodeVectors:
    """Node i is `table[index[i]] + code_table[codes[i]].sum(0)`. Only the queries' vectors are ever formed."""

    table: Tensor
    index: Tensor  # [nodes]
    code_table: Tensor | None = None
    codes: Tensor | None = None  # [nodes, encodings]

    def at(self, nodes: Tensor) -> Tensor:
        vectors = take(self.table, take(self.index, nodes))
        if self.code_table is None or self.codes is None:
            return vectors
        return vectors + F.embedding_bag(take(self.codes, nodes), self.code_table, mode="sum")


@dataclass(frozen=True)
class Scope:
    """What a layer attends over: each query node paired with every node of its graph, ordered by query."""

    queries: Tensor  # nodes
    query: Tensor  # [pairs]: position in `queries`
    node: Tensor  # [pairs]
    bias: Tensor  # [pairs, heads]


class StructureBias(nn.Module):
    """The sequential, geography and category encodings, as a bias of each pair's attention. Layers share it.

    The master has no place and no paths, so it measures from the latest place. Each table has a column for each head
    of a place's attention, and then one for each head of the master's.
    """

    def __init__(self, heads: int, max_hops: int, categories: int) -> None:
        super().__init__()
        self.max_hops, self.categories = max_hops, categories
        self.by_hops = nn.Parameter(torch.zeros(max_hops + 3, 2 * heads))  # the last two: far, and to the master
        self.by_distance = nn.Parameter(torch.zeros(DISTANCE_BINS, 2 * heads))
        self.by_categories = nn.Parameter(torch.zeros(categories**2, 2 * heads)) if categories else None

    def forward(self, graphs: LocalGraphs, paths: Paths, position: Tensor, category: Tensor) -> Tensor:
        """[pairs, 2 * heads], for paths that start at places."""
        here, there = take(take(graphs.place, paths.origins), paths.query), take(graphs.place, paths.node)
        real = (there > 0).nonzero()[:, 0]
        hops = take(paths.hops, real)
        bin = torch.log2(1 + 10 * distance_km(position, take(here, real), take(there, real))).clamp(
            max=DISTANCE_BINS - 1
        )
        low = bin.long().clamp(max=DISTANCE_BINS - 2)
        near, far = per_element(self.by_distance, low), per_element(self.by_distance, low + 1)
        bias = per_element(self.by_hops, hops) + torch.lerp(near, far, (bin - low)[:, None])
        if self.by_categories is not None:
            kind, parent = take(category, take(there, real)), torch.searchsorted(real, take(paths.parent, real))
            on_path = ((hops > 0) & (hops <= self.max_hops))[:, None]
            total = last_edge = per_element(self.by_categories, take(kind, parent) * self.categories + kind) * on_path
            for _ in range(self.max_hops - 1):
                total = last_edge + per_element(total, parent)
            bias = bias + total / hops.clamp(min=1)[:, None]
        return self.by_hops[-1].expand(len(there), -1).scatter(0, real[:, None].expand_as(bias), bias)


class GSANLayer(nn.Module):
    """A transformer layer. It normalises afterwards, so keys and values are linear in the node vectors."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Parameter(torch.randn(heads, size, size // heads) / size**0.5) for _ in range(2))
        self.value = nn.Parameter(torch.eye(size).view(size, heads, -1).transpose(0, 1).contiguous())
        self.output = nn.Parameter(self.value.detach().mT.contiguous())
        self.feed_forward = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.attention_norm, self.output_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, nodes: NodeVectors, scope: Scope) -> Tensor:
        """The new vectors of the query nodes, [queries, size]."""
        own = nodes.at(scope.queries)
        heads, count = len(self.query), len(own)
        pairs = Pairs(scope.query, take(nodes.index, scope.node), count)
        # q·(W_K x) = (W_Kᵀ q)·x, and W_V applies after the sum: no matrix meets a key or a value.
        folded = own @ (self.query @ self.key.mT / self.key.shape[2] ** 0.5)
        logits = pairs.dot(folded, nodes.table) + scope.bias
        if nodes.code_table is not None and nodes.codes is not None:
            slot = (scope.query * len(nodes.code_table) + per_element(nodes.codes, scope.node).T).flatten()
            by_code = (folded @ nodes.code_table.T).flatten(1).gather(1, slot.expand(heads, -1))
            logits = logits + by_code.view(heads, -1, len(logits)).sum(1).T
        attention = segment_softmax(logits, scope.query, count)
        mixed = pairs.sum(attention, nodes.table)
        if nodes.code_table is not None and nodes.codes is not None:
            weights = attention.T.repeat(1, nodes.codes.shape[1])
            by_code = own.new_zeros(heads, count * len(nodes.code_table)).scatter_add(
                1, slot.expand(heads, -1), weights
            )
            mixed = mixed + by_code.view(heads, count, -1) @ nodes.code_table
        hidden = self.attention_norm(own + (mixed @ (self.value @ self.output)).sum(0))
        return self.output_norm(hidden + self.feed_forward(hidden))
