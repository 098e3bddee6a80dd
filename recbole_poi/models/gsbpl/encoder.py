"""GPRE (Eq. 5-15): two edge-weighted GAT layers, one Set2Set step and an MLP, folded to do less work."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.ragged import per_element, segment_softmax, segment_sum, take
from recbole_poi.models.gsbpl.graph import Graphs
from recbole_poi.nn.pairs import Pairs

_NODE_STEP, _GRAPH_STEP = 128, 16
_NOISE = 0.1  # what a pass-through start keeps of the random weights
# An edge's weight, at most 1/2, acts only as this factor times it in a softmax over a node's few incoming edges, and
# training hardly moves the factor. Near 1 it would leave every attention almost uniform.
_EDGE_FACTOR = 8.0


class GraphAttention(nn.Module):
    """The parameters of one GAT layer. W_e and its part of W_a only ever meet as one number per head."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.randn(heads, inputs, outputs) / inputs**0.5)
        self.ends = nn.Parameter(torch.randn(heads, outputs, 2) / outputs**0.5)  # W_a for the source and the sink
        self.edge = nn.Parameter(torch.full((heads,), _EDGE_FACTOR))

    def folded(self, vectors: Tensor) -> Tensor:
        """What reads `vectors` [heads, outputs, k] off a projected node without projecting it: [inputs, k * heads]."""
        return (self.projection @ vectors).permute(1, 2, 0).flatten(1)

    def attend(self, as_source: Tensor, as_sink: Tensor, source: Tensor, sink: Tensor, weight: Tensor) -> Tensor:
        """α of Eq. 6-7: [edges, heads]."""
        logits = per_element(as_source, source) + per_element(as_sink, sink) + weight[:, None] * self.edge
        return segment_softmax(F.leaky_relu(logits, 0.2), sink, len(as_sink))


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

    def forward(self, graphs: Graphs, user: Tensor, place: Tensor) -> Tensor:
        """g for each graph, from the embeddings `user` [graphs, size] and `place` [nodes, size]."""
        # oneDNN compiles a kernel for each shape that it meets, so spare graphs and nodes round the shapes up.
        count, spare_nodes = graphs.count, -len(place) % _NODE_STEP if self.training else 0
        spare = _GRAPH_STEP - count % _GRAPH_STEP if self.training else 0
        graphs = replace(
            graphs,
            checkins=F.pad(graphs.checkins, (0, spare)),
            graph=F.pad(graphs.graph, (0, spare_nodes), value=count),
        )
        user, place = F.pad(user, (0, 0, 0, spare)), F.pad(place, (0, 0, 0, spare_nodes))
        nodes, heads = len(place), self.heads
        node = torch.arange(nodes, device=place.device)
        sink, order = torch.cat([graphs.sink, node]).sort(stable=True)  # each node gets a self-loop of weight 0
        source = take(torch.cat([graphs.source, node]), order)
        weight = take(F.pad(graphs.weight, (0, nodes)), order)

        # Eq. 8. Aggregating before projecting is the same, and the user's half of x needs no aggregating.
        x = torch.cat([take(user, graphs.graph), place], 1)
        as_source, as_sink = (x @ self.first.folded(self.first.ends)).chunk(2, 1)
        alpha = self.first.attend(as_source, as_sink, source, sink, weight)
        of_user, of_place = self.first.projection.chunk(2, 1)
        mixed = Pairs(sink, source, nodes).sum(alpha, place) @ of_place
        hidden = take((user @ of_user).transpose(0, 1).contiguous(), graphs.graph)
        hidden = hidden.add_(mixed.transpose(0, 1)).relu_().flatten(1)

        # Eq. 9-13. All that follows α is linear and q is constant, so W applies once per graph, not per node.
        q = self.gates[2].sigmoid() * (self.gates[0].sigmoid() * self.gates[1].tanh()).tanh()
        vectors = torch.cat([self.second.ends, q.expand(heads, -1)[..., None]], 2)
        as_source, as_sink, with_q = (hidden @ self.second.folded(vectors)).chunk(3, 1)
        alpha = self.second.attend(as_source, as_sink, source, sink, weight) / heads
        relevance = segment_sum((alpha * per_element(with_q, source)).sum(1), sink, nodes)
        share = take(segment_softmax(relevance, graphs.graph, graphs.count), sink)
        pooled = Pairs(graphs.graph, node, graphs.count).sum(segment_sum(alpha * share[:, None], source, nodes), hidden)
        readout = (pooled @ self.second.projection).sum(0)
        return self.mlp(torch.cat([q.expand_as(readout), readout], 1))[:count]
