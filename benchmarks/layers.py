"""Each of our own layers against the stock one that it replaces, forward and backward, at the sizes of an NYC batch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, Set2Set

from benchmarks.probes import in_turn
from recbole_poi.host import matmul_precision
from recbole_poi.models.gsbpl.encoder import GraphEncoder, View
from recbole_poi.models.gsbpl.plan import Edges
from recbole_poi.models.s2grec.node_vectors import Attended, NodeVectors
from recbole_poi.models.s2grec.plan import Scope
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.losses import softmax_loss
from recbole_poi.nn.pairs import Pairs
from recbole_poi.own_process import keep_freed_memory

Form = Callable[[], Tensor]


def weights(*shape: int) -> Tensor:
    return torch.randn(shape).mul(0.1).requires_grad_()


def encoder() -> tuple[Form, Form]:
    graphs, each, size = 160, 20, 128
    nodes, user, place = graphs * each, weights(graphs, size), weights(1200, size)
    graph, node_place = torch.arange(nodes) // each, torch.randint(len(place), (nodes,))
    sink = torch.arange(nodes).repeat_interleave(3)
    source, weight = sink // each * each + (sink + torch.arange(3).repeat(nodes)) % each, torch.rand(len(sink))
    ours, index = GraphEncoder(size, heads=1), torch.stack([source, sink])
    first, second = (GATConv(2 * size, 2 * size, edge_dim=1, add_self_loops=False, bias=False) for _ in range(2))
    readout = Set2Set(2 * size, processing_steps=1)

    def stock() -> Tensor:
        x = torch.cat([user.index_select(0, graph), place.index_select(0, node_place)], 1)
        return ours.mlp(readout(second(first(x, index, weight).relu(), index, weight), graph))

    return lambda: ours(View(user, graph, node_place, Edges(sink, source, weight)), place), stock


def attention() -> tuple[Form, Form]:
    query, table = weights(2, 640, 160), weights(3400, 160)
    row, column = torch.arange(640).repeat_interleave(20), torch.randint(len(table), (12_800,))

    def ours() -> Tensor:
        pairs = Pairs(row, column, 640, heads=2)
        return pairs.sum(pairs.dot(query, table), table)

    def stock() -> Tensor:
        keys = table.index_select(0, column)
        weighted = [(each.index_select(0, row) * keys).sum(1, keepdim=True) * keys for each in query]
        return torch.stack([torch.zeros(640, 160).index_add(0, row, each) for each in weighted])

    return ours, stock


def node_vectors() -> tuple[Form, Form]:
    query, node = weights(2, 640, 160), torch.arange(12_800)
    summed = NodeVectors(weights(3400, 160), node % 3400, weights(80, 160), torch.randint(80, (len(node), 4)))

    def attend(nodes: NodeVectors) -> Tensor:
        attended = Attended(nodes, Scope(node // 20, node, None), 640, heads=2)
        return attended.sum(attended.dot(query))

    def formed() -> Tensor:
        encoded = F.embedding_bag(summed.codes, summed.encodings, mode="sum")
        return attend(NodeVectors(summed.table.index_select(0, summed.index) + encoded, node))

    return lambda: attend(summed), formed


def cross_entropy() -> tuple[Form, Form]:
    query, table, answer, weight = weights(512, 128), weights(5135, 128), torch.randint(5135, (512,)), torch.ones(512)
    return lambda: softmax_loss(query, table, answer, weight), lambda: F.cross_entropy(query @ table.T, answer)


def graph_convolution() -> tuple[Form, Form]:
    origin, destination = torch.randint(5135, (43_000,)).sort().values, torch.randint(5135, (43_000,))
    weight, vectors = torch.rand(len(origin)), weights(5135, 32)
    layer, stock, index = nn.Linear(32, 64), GCNConv(32, 64, normalize=False), torch.stack([destination, origin])
    return lambda: layer(Pairs(origin, destination, 5135).sum(weight, vectors)), lambda: stock(vectors, index, weight)


def dropout() -> tuple[Form, Form]:
    values = weights(512, 256)
    return lambda: Dropout(0.6)(values), lambda: nn.Dropout(0.6)(values)


LAYERS = {
    "GSBPL's encoder; PyG's `GATConv` and `Set2Set`": encoder,
    "`Pairs`; a gather, a product and `index_add`": attention,
    "S²GRec's nodes as sums of rows; a vector for each": node_vectors,
    "GETNext's graph layer; PyG's `GCNConv`": graph_convolution,
    "`softmax_loss`; `cross_entropy`": cross_entropy,
    "our `Dropout`; torch's": dropout,
}


def layers() -> dict[str, list[float]]:
    keep_freed_memory()
    with matmul_precision("medium"):
        return {
            name: in_turn(*((lambda form=form: form().sum().backward(), 7) for form in forms()))
            for name, forms in LAYERS.items()
        }
