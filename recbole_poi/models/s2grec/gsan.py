"""The graph-enhanced self-attention layer, after Graphormer (Ying et al., 2021)."""

import torch
from torch import Tensor, nn

from recbole_poi.models.s2grec.node_vectors import Attended, NodeVectors
from recbole_poi.models.s2grec.plan import DISTANCE_BINS, Scope, Structure
from recbole_poi.nn.pyg import softmax


class StructureBias(nn.Module):
    """The sequential, geography and category encodings, as a bias of each pair's attention. Layers share it.

    Each table has a column for each head of a place's attention, and then one for each head of the master's.
    """

    def __init__(self, heads: int, max_hops: int, categories: int) -> None:
        super().__init__()
        self.by_hops = nn.Parameter(torch.zeros(max_hops + 3, 2 * heads))  # the last two: far, and to the master
        self.by_distance = nn.Parameter(torch.zeros(DISTANCE_BINS, 2 * heads))
        self.by_categories = nn.Parameter(torch.zeros(categories**2, 2 * heads)) if categories else None

    def forward(self, pairs: Structure) -> Tensor:
        """[2 * heads, pairs]

        b = by_hops[hops] + by_distance interpolated at the distance + the mean of by_categories along the path
        """
        near = self.by_distance[:-1].T.index_select(1, pairs.distance_bin)
        far = self.by_distance[1:].T.index_select(1, pairs.distance_bin)
        bias = self.by_hops.T.index_select(1, pairs.hops) + torch.lerp(near, far, pairs.above_bin) * pairs.has_place
        if self.by_categories is None:
            return bias
        on_path = self.by_categories.T.index_select(1, pairs.path.T.flatten())
        return bias + (on_path.view(len(bias), -1, len(pairs.path)) * pairs.path_share.T).sum(1)


class GSANLayer(nn.Module):
    """A transformer layer. It normalises afterwards, so keys and values are linear in the node vectors."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Parameter(torch.randn(heads, size, size // heads) / size**0.5) for _ in range(2))
        self.value = nn.Parameter(torch.eye(size).view(size, heads, -1).transpose(0, 1).contiguous())
        self.output = nn.Parameter(self.value.detach().mT.contiguous())
        self.feed_forward = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.attention_norm, self.output_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, nodes: NodeVectors, queries: Tensor, scope: Scope, bias: Tensor | None) -> Tensor:
        """The new vectors of the `queries`, [q * rows, size]. The q queries of a row share its pairs.

        αᵢⱼ = softmaxⱼ(xᵢ W_Q · xⱼ W_K / √d + bᵢⱼ), for each head
        hᵢ = LayerNorm(xᵢ + Σ over the heads of Σⱼ αᵢⱼ xⱼ W_V W_O)
        x'ᵢ = LayerNorm(hᵢ + FFN(hᵢ))

        Shapes:
            queries: [q, rows], nodes
            bias: [heads * q, pairs]
        """
        (heads, size, head_size), (q, rows) = self.query.shape, queries.shape
        own = nodes.at(queries.flatten())
        attended = Attended(nodes, scope, rows, heads * q)
        # xᵢ W_Q · xⱼ W_K = xᵢ W_Q W_Kᵀ · xⱼ, and W_V applies after the sum: no matrix meets a key or a value.
        query = own @ (self.query @ self.key.mT / head_size**0.5)
        logits = attended.dot(query.reshape(heads * q, rows, size))
        alpha = softmax(logits if bias is None else logits + bias, scope.row, num_nodes=rows, dim=1)
        mixed = attended.sum(alpha).view(heads, q * rows, size)
        hidden = self.attention_norm(own + (mixed @ (self.value @ self.output)).sum(0))
        return self.output_norm(hidden + self.feed_forward(hidden))
