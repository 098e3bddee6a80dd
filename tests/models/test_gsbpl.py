import math
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_same_with_gradients, histories_of, others_moves, tiny
from torch.func import functional_call
from torch_geometric.nn import GATConv, Set2Set

from recbole_poi.batches.graphs import Trajectories
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.models.gsbpl import encoder
from recbole_poi.models.gsbpl import plan as gsbpl
from recbole_poi.models.gsbpl.encoder import View
from recbole_poi.models.gsbpl.graph import Graphs, draw_edges, invert, mask_and_bridge
from recbole_poi.nn.losses import bgrl_loss
from recbole_poi.training.trainer import POITrainer

SIZE, HEADS = 6, 3


@pytest.fixture
def setting():
    built, task = tiny(
        "GSBPL", embedding_size=SIZE, n_heads=HEADS, popularity_share=0.3, dropout_prob=0, matmul_precision="highest"
    )
    queries = task.queries("train")[torch.tensor([0, 1, 9, 30, 31, 60])]
    return built, task, queries, histories_of(built, queries)


@cache
def km(task, one, other):
    (north, east), (north2, east2) = (
        map(math.radians, task.city.places.iloc[p - 1][["latitude", "longitude"]]) for p in (one, other)
    )
    half = math.sin((north - north2) / 2) ** 2 + math.cos(north) * math.cos(north2) * math.sin((east - east2) / 2) ** 2
    return 2 * 6371 * math.asin(half**0.5)


def plain_graph(task, user, history):
    """Eq. 1-3: {(from, to): weight}."""
    edges = {(a, b) for a, b in pairwise(history) if a != b}

    def scaled(value, edge):
        values = [value(*other) for other in edges if other[1] == edge[1]]
        span = max(values) - min(values)
        return max((value(*edge) - min(values)) / span, 0.01) if span else 1

    return {
        edge: (
            0.3 * scaled(lambda a, b: math.log1p(others_moves(task, user, a, b)), edge)
            + 0.7 * scaled(lambda a, b: -km(task, a, b), edge)
        )
        / 2
        for edge in edges
    }


@cache
def gat_layer(inputs, concat):
    return GATConv(inputs, 2 * SIZE, HEADS, concat, edge_dim=1, fill_value=0.0, bias=False)


def with_pyg(encoder, x, edge_index, weight):
    """Eq. 5-15 through PyG's layers, on the encoder's own parameters."""
    for layer, concat in ((encoder.first, True), (encoder.second, False)):
        parameters = {
            "lin.weight": layer.projection.mT.flatten(0, 1),
            "att_src": layer.ends[None, :, :, 0],
            "att_dst": layer.ends[None, :, :, 1],
            "lin_edge.weight": torch.ones(HEADS * 2 * SIZE, 1) / (2 * SIZE),
            "att_edge": layer.edge[None, :, None].expand(1, HEADS, 2 * SIZE),
        }
        x = functional_call(gat_layer(x.shape[1], concat), parameters, (x, edge_index, weight[:, None]), strict=True)
        x = x.relu() if concat else x
    bias = torch.cat([encoder.gates[0], torch.zeros(2 * SIZE), encoder.gates[1], encoder.gates[2]])
    biases = {"lstm.bias_ih_l0": bias, "lstm.bias_hh_l0": torch.zeros_like(bias)}
    return encoder.mlp(functional_call(Set2Set(2 * SIZE, 1), biases, (x, torch.zeros(len(x), dtype=torch.long))))[0]


def plain_query(model, task, begin, end, graph_end=None):
    log = task.queries("train").log
    user = log.user[begin]
    history = log.place[begin : graph_end or end].tolist()
    nodes, edges = sorted(set(history)), plain_graph(task, user, history)
    x = torch.cat([model.user_embedding(user).expand(len(nodes), -1), model.place_embedding.weight[nodes]], 1)
    edge_index = (
        torch.tensor([[nodes.index(place) for place in edge] for edge in edges], dtype=torch.long).view(-1, 2).T
    )
    graph = with_pyg(model.online, x, edge_index, torch.tensor(list(edges.values())))

    week = [i for i in range(begin, end) if log.time[end - 1] - log.time[i] <= 7 * 86400]
    hours = (log.local_time[week] // 3600 % 24).long()
    e = model.user_embedding(user) + model.place_embedding(log.place[week]) + model.hour_embedding[hours]

    def relations(i, j):
        a, b = int(log.place[i]), int(log.place[j])
        return [
            abs(float(log.time[i] - log.time[j])) / 7 / 86400,
            min(km(task, a, b) / 10, 1),
            math.log1p(others_moves(task, user, a, b)),
        ]

    attention, r = model.short_term, torch.tensor([[relations(i, j) for j in week] for i in week])[..., None]
    bias = (attention.interpolation[0] * (1 - r) + attention.interpolation[1] * r).sum((2, 3))
    logits = (e @ attention.query @ (e @ attention.key).T + bias) / SIZE**0.5
    return model.output(torch.cat([graph, (logits.softmax(1) @ (e @ attention.value))[-1]]))


def queries_of(model, histories, training=False):
    return model.encode_with_views(model.plan_inputs(histories, training))


def encoded(encoder, graphs, user, place):
    """g, with a row of `place` for each node."""
    return encoder(View(user, graphs.graph, torch.arange(len(place)), gsbpl.Edges.of(graphs)), place)


@pytest.mark.usefixtures("pyg_layers")
def test_the_fast_form_equals_pyg_and_full_attention(setting):
    built, task, queries, histories = setting
    model = built.model
    slow = torch.stack(
        [plain_query(model, task, int(b), int(e)) for b, e in zip(queries.begin, queries.end, strict=True)]
    )
    assert_same_with_gradients(
        queries_of(model, histories)[0], slow, [p for p in model.parameters() if p.requires_grad]
    )


def test_a_stride_of_one_trains_on_the_graphs_of_evaluation(setting):
    built, _, queries, histories = setting
    scored = queries_of(built.model, histories)[0]
    trained, loss = queries_of(built.model.train(), built.batcher.histories(queries, queries.end), training=True)
    torch.testing.assert_close(trained, scored, rtol=1e-4, atol=1e-5)
    assert 0 < loss < 0.5 * 4


@pytest.mark.usefixtures("pyg_layers")
def test_at_the_default_stride_a_row_of_targets_shares_the_graph_of_its_first(setting):
    built, task, _, _ = setting
    model, stride = built.model.train(), built.model.settings.graph_stride
    built.config["shuffle"] = False
    loader = TrainLoader(built.batcher)
    inputs, queries = next(iter(loader)).plan.inputs, loader.queries
    rows = inputs.graphs.target_graph.tolist()[:31]  # the first user's
    first = [rows.index(row) for row in rows]
    assert 1 < max(map(rows.count, rows)) <= stride
    assert all(index - start <= start for index, start in enumerate(first))  # a graph lacks under half of a history
    slow = [plain_query(model, task, 0, int(queries.end[i]), int(queries.end[start])) for i, start in enumerate(first)]
    torch.testing.assert_close(model.encode_with_views(inputs)[0][:31], torch.stack(slow), rtol=1e-4, atol=1e-4)


def test_worked_values_of_the_bgrl_loss():
    prediction, target = torch.tensor([[[3.0, 4], [1, 0], [0, 2]], [[4.0, 3], [0, 5], [0, -1]]])
    assert bgrl_loss(prediction, target).tolist() == pytest.approx([2 - 2 * 24 / 25, 2, 4])


def test_bgrl_predicts_the_inverted_view_from_the_masked_one(setting, monkeypatch):
    built, _, queries, histories = setting
    model = built.model.train()
    monkeypatch.setattr(gsbpl, "mask_and_bridge", lambda graphs, share: replace(graphs, weight=graphs.weight * share))
    monkeypatch.setattr(gsbpl, "invert", lambda graphs, share: replace(graphs, weight=-graphs.weight * share))
    graphs, place = model.planner.trajectory_graphs(
        Trajectories.of(histories.place, histories.begin, histories.end), histories.user
    )
    embedded, settings = (model.user_embedding(histories.user), model.place_embedding(place)), model.settings
    z = model.converter(encoded(model.online, gsbpl.mask_and_bridge(graphs, settings.edge_mask_ratio), *embedded))
    g = encoded(model.target, gsbpl.invert(graphs, settings.edge_inversion_ratio), *embedded)
    expected = settings.contrastive_weight * (F.normalize(z) - F.normalize(g)).square().sum(1).mean()
    torch.testing.assert_close(
        model.calculate_loss(built.batcher.for_training(queries, torch.arange(len(queries))))[1], expected
    )


def test_the_encoder_starts_as_a_mean_of_the_places(monkeypatch):
    monkeypatch.setattr(encoder, "_NOISE", 0)
    fresh, place = encoder.GraphEncoder(SIZE, HEADS), torch.randn(1, SIZE)
    torch.testing.assert_close(encoded(fresh, path(0.1, 0.5, 0.3), torch.randn(1, SIZE), place.repeat(4, 1)), place)


def test_edge_weights_reach_g_from_the_start():
    """Nodes 0 and 1 both lead to 2, and only they have a feature."""
    torch.manual_seed(0)
    fresh, user, place = encoder.GraphEncoder(SIZE, HEADS), torch.zeros(1, SIZE), torch.eye(3, SIZE)
    edges = torch.tensor([0, 1]), torch.tensor([2, 2])
    graph = Graphs(torch.tensor([4]), torch.zeros(3, dtype=torch.long), *edges, torch.tensor([0.5, 0.05]))
    strong, weak = encoded(fresh, graph, user, place)[0, :2]
    assert strong > 1.6 * weak


def edges_of(graphs):
    return {
        (int(a), int(b)): pytest.approx(float(w))
        for a, b, w in zip(graphs.source, graphs.sink, graphs.weight, strict=True)
    }


def path(*weights, checkins=None):
    nodes = torch.arange(len(weights) + 1)
    return Graphs(
        torch.tensor([checkins or len(nodes)]), torch.zeros_like(nodes), nodes[:-1], nodes[1:], torch.tensor(weights)
    )


def test_the_papers_example_of_masking_and_bridging():
    view = mask_and_bridge(path(1.0, 0.5, 1.0), 1 / 3)  # an edge of weight 1 is never masked
    assert edges_of(view) == {(0, 1): 1, (2, 3): 1, (0, 2): 0.5, (1, 3): 0.5}


def test_inversion_keeps_the_weight():
    assert edges_of(invert(path(0.0, 0.4, 0.0), 1 / 3)) == {(0, 1): 0, (2, 1): 0.4, (2, 3): 0}


def test_the_count_of_edited_edges_follows_the_checkins():
    graphs = path(*[0.3] * 10, checkins=41)
    assert draw_edges(graphs, graphs.weight, 0.15).sum() == 6


def test_edges_are_drawn_by_weight():
    torch.manual_seed(0)
    graphs = path(0.1, 0.3, 0.6)
    drawn = torch.stack([draw_edges(graphs, graphs.weight, 1 / 3) for _ in range(1500)]).float()
    assert drawn.mean(0).tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.04)


@pytest.mark.parametrize("view", [mask_and_bridge, invert])
def test_views_stay_simple_graphs_within_their_own_nodes(setting, view):
    built, _, _, histories = setting
    graphs, _ = built.model.planner.trajectory_graphs(
        Trajectories.of(histories.place, histories.begin, histories.end), histories.user
    )
    for _ in range(10):
        changed = view(graphs, 0.3)
        assert torch.equal(changed.graph[changed.source], changed.graph[changed.sink])
        assert (changed.source != changed.sink).all()
        assert len(edges_of(changed)) == len(changed.source)
        assert edges_of(changed).keys() != edges_of(graphs).keys()


def test_the_target_encoder_follows_by_ema_and_takes_no_gradient(setting):
    built, _, queries, _ = setting
    model = built.model.train()
    model.calculate_loss(built.batcher.for_training(queries, torch.arange(len(queries))))[1].backward()
    assert model.target.gates.grad is None
    assert model.converter[0].weight.grad.abs().sum() > 0
    expected = 0.99 * model.target.gates + 0.01 * model.online.gates
    model.after_step()
    assert F.mse_loss(model.target.gates, expected) < 1e-14


def test_the_two_l2_terms_cover_every_parameter_once():
    model = tiny("GSBPL", supervised_l2=0.1, self_supervised_l2=0.3)[0].model
    decay = {id(p): group["weight_decay"] for group in model.parameter_groups() for p in group["params"]}
    assert (decay[id(model.place_embedding.weight)], decay[id(model.online.gates)]) == (0.2, 0.6)
    assert len(decay) == sum(p.requires_grad for p in model.parameters())


@pytest.mark.parametrize("learner", ["adam", "sgd"])
def test_each_group_keeps_its_own_rate_as_the_rates_decay(learner, tmp_path):
    rates = {"learning_rate": 0.02, "learning_rate_decay": 0.5, "pass_through_rate": 0.1}
    built, _ = tiny("GSBPL", embedding_size=SIZE, epochs=3, learner=learner, show_progress=False, **rates)
    trainer, model = POITrainer.of(built), built.model
    trainer.train(tmp_path / "checkpoint.npz", tmp_path)
    rate = {id(p): group["lr"] for group in trainer.optimizer.param_groups for p in group["params"]}
    found = [rate[id(p)] for p in (model.place_embedding.weight, model.output.weight, model.online.gates)]
    assert found == pytest.approx([0.005, 0.0005, 0.0005])
