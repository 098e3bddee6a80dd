"""GPRE (Eq. 5-15): two edge-weighted GAT layers, one Set2Set step and an MLP.

The tests hold it equal to PyG's `GATConv` and `Set2Set`. Those make a vector for each edge, which is far slower.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.ragged import take
from recbole_poi.models.gsbpl.plan import Edges
from recbole_poi.nn.pairs import Pairs, per_head
from recbole_poi.nn.pyg import scatter, softmax

_NOISE = 0.1  # what a pass-through start keeps of the random weights
# An edge's weight, at most 1/2, acts only as this factor times it in a softmax over a node's few incoming edges, and
# training hardly moves the factor. Near 1 it would leave every attention almost uniform.
_EDGE_FACTOR = 8.0


class View(NamedTuple):
    """A batch of graphs, as the encoder reads it."""

    user: Tensor  # [graphs, size]: e_user
    node_graph: Tensor  # [nodes]
    node_place: Tensor  # [nodes]: a row of the place embeddings that come with it
    edges: Edges

    def beside(self, edges: Edges) -> View:
        """These graphs, and then all of them again with other `edges`."""
        nodes = len(self.node_graph)
        both = Edges(
            torch.cat([self.edges.sink, edges.sink + nodes]),
            torch.cat([self.edges.source, edges.source + nodes]),
            torch.cat([self.edges.weight, edges.weight]),
        )
        node_graph = torch.cat([self.node_graph, self.node_graph + len(self.user)])
        return View(self.user.repeat(2, 1), node_graph, self.node_place.repeat(2), both)


class GraphAttention(nn.Module):
    """The parameters of one GAT layer. W_e and its part of W_a only ever meet as one number per head."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.randn(heads, inputs, outputs) / inputs**0.5)
        self.ends = nn.Parameter(torch.randn(heads, outputs, 2) / outputs**0.5)  # W_a for the source and the sink
        self.edge = nn.Parameter(torch.full((heads,), _EDGE_FACTOR))

    def attend(self, ends: Tensor, edges: Edges) -> Tensor:
        """α of each edge from i to j, [heads, edges] (Eq. 6-7).

        αᵢⱼ = softmax over the edges into j of LeakyReLU(W_a [W xᵢ ‖ W xⱼ ‖ W_e aᵢⱼ])

        `ends` is [heads, 2, nodes]: what a node adds to W_a [...] as a source, and as a sink.
        """
        as_source, as_sink = ends.unbind(1)
        logits = as_source.index_select(1, edges.source) + as_sink.index_select(1, edges.sink)
        logits = torch.addcmul(logits, self.edge[:, None], edges.weight)
        return softmax(F.leaky_relu(logits, 0.2), edges.sink, num_nodes=ends.shape[2], dim=1)


class GraphEncoder(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.size, self.heads = size, heads
        self.first = GraphAttention(2 * size, 2 * size, heads)
        self.second = GraphAttention(2 * size * heads, 2 * size, heads)
        # An LSTM's one step from zero input and state (Eq. 10) uses only these biases: input, cell and output gate.
        self.gates = nn.Parameter(torch.randn(3, 2 * size) * 0.1)
        self.mlp = nn.Sequential(nn.Linear(4 * size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))
        self._start_as_pass_through()

    @torch.no_grad()
    def _start_as_pass_through(self) -> None:
        """Let g begin as the attention-weighted mean of the graph's place embeddings p.

        From a random start g is noise, and the quickest way to lower the loss is to silence the MLP's ReLUs for good.
        A ReLU passes p as its two halves p⁺ and p⁻, since p⁺ - p⁻ = p.
        """
        size = self.size
        into_mlp, out_of_mlp = (layer for layer in self.mlp if isinstance(layer, nn.Linear))
        halves = torch.cat([torch.eye(size), -torch.eye(size)], 1)  # p to [p, -p]; its transpose joins p⁺ and p⁻
        for weight in (self.first.projection, self.second.projection, into_mlp.weight, out_of_mlp.weight):
            weight.mul_(_NOISE)
        self.first.projection[:, size:] += halves  # from the place's half of x
        for head, projection in enumerate(self.second.projection):
            projection.chunk(self.heads)[head][:, :size] += halves.T  # from that head's own outputs
        on_q, on_readout = into_mlp.weight.chunk(2, 1)
        on_readout[:, :size] += halves.T
        out_of_mlp.weight.add_(halves)
        for weight in (on_q, into_mlp.bias, out_of_mlp.bias):
            weight.zero_()

    def forward(self, view: View, place: Tensor) -> Tensor:
        """g = MLP(q ‖ r) of each graph, [graphs, size] (Eq. 14-15), from the embeddings `place` [places, size]."""
        hidden = self._first_layer(view, place)
        q = self._set2set_query()
        readout = self._second_layer_and_readout(view, hidden, q)
        return self.mlp(torch.cat([q.expand_as(readout), readout], 1))

    def _first_layer(self, view: View, place: Tensor) -> Tensor:
        """[nodes, heads * outputs]

        xᵢ = e_user ‖ e_place  (Eq. 5)
        hⱼ = ‖ₖ ReLU(Σᵢ αᵏᵢⱼ Wᵏ xᵢ)  (Eq. 8)

        W x is a user's part plus a place's, so each user and place is projected once. A graph has one user and α sums
        to 1, so only the places' parts need averaging.
        """
        on_user, on_place = self.first.projection.chunk(2, 1)
        of_user, of_place = view.user @ on_user, place @ on_place
        user_ends = (of_user @ self.first.ends).mT.index_select(2, view.node_graph)
        place_ends = (place @ (on_place @ self.first.ends)).mT.index_select(2, view.node_place)
        alpha = self.first.attend(user_ends + place_ends, view.edges)

        # Each head averages its own projections into rows of its own.
        nodes, source_place = len(view.node_place), take(view.node_place, view.edges.source)
        rows, columns = per_head(view.edges.sink, self.heads, nodes), per_head(source_place, self.heads, len(place))
        averaged = Pairs(rows, columns, self.heads * nodes).sum(alpha, of_place.flatten(0, 1))
        averaged = averaged.view(self.heads, nodes, -1).transpose(0, 1).flatten(1)
        return take(of_user.transpose(0, 1).flatten(1), view.node_graph).add_(averaged).relu_()

    def _set2set_query(self) -> Tensor:
        """q = LSTM(0) = σ(output)·tanh(σ(input)·tanh(cell)), [outputs] (Eq. 10)."""
        input_gate, cell, output_gate = self.gates
        return output_gate.sigmoid() * (input_gate.sigmoid() * cell.tanh()).tanh()

    def _second_layer_and_readout(self, view: View, hidden: Tensor, q: Tensor) -> Tensor:
        """r, [graphs, outputs]

        h'ⱼ = 1/K Σₖ Σᵢ αᵏᵢⱼ Wᵏ hᵢ  (Eq. 9)
        βⱼ = softmax over the graph's nodes of h'ⱼ · q  (Eq. 11-12)
        r = Σⱼ βⱼ h'ⱼ  (Eq. 13)

        Given α and β, all of this is linear in h: r = Σₖ Wᵏ Σᵢ shareᵏᵢ hᵢ, with shareᵏᵢ = 1/K Σⱼ αᵏᵢⱼ βⱼ. So h' is
        never formed, and W applies once for each graph.
        """
        edges, nodes, graphs = view.edges, len(hidden), len(view.user)
        # All that α and β read off Wᵏ hᵢ: its products with the two ends of W_a, and with q.
        vectors = torch.cat([self.second.ends, q.expand(self.heads, 1, -1).mT], 2)
        products = (self.second.projection @ vectors).mT.flatten(0, 1) @ hidden.T
        ends, with_q = products.view(self.heads, 3, nodes).split([2, 1], 1)

        alpha = self.second.attend(ends, edges) / self.heads
        along_edge = (alpha * with_q.squeeze(1).index_select(1, edges.source)).sum(0)
        beta = softmax(scatter(along_edge, edges.sink, dim_size=nodes), view.node_graph, num_nodes=graphs)
        share = scatter(alpha * take(beta, edges.sink), edges.source, dim=1, dim_size=nodes)
        own_nodes = Pairs(view.node_graph, torch.arange(nodes, device=q.device), graphs, self.heads)
        return (own_nodes.sum(share, hidden) @ self.second.projection).sum(0)
