import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from helpers import assert_same_with_gradients, histories_of, others_moves, tiny

import recbole_poi
from recbole_poi.batches.graphs import Trajectories
from recbole_poi.models.s2grec import pretraining
from recbole_poi.models.s2grec.augment import DROP, INSERT, SUBSTITUTE, augment
from recbole_poi.models.s2grec.global_graphs import Neighbours, spatial_graph, temporal_graph
from recbole_poi.models.s2grec.node2vec import most_correlated, node2vec, random_walks
from recbole_poi.models.s2grec.plan import Views
from recbole_poi.nn.geography import distance_km


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain_representation(model, task, user, history):
    """Full attention among all nodes of one graph, with a breadth-first search from each."""
    nodes, structure, limit = [0, *sorted(set(history))], model.structure, model.settings.max_hops
    age = {0: 0} | {place: len(history) - 1 - index for index, place in enumerate(history)}
    near = {
        place: {b for pair in pairwise(history) for a, b in (pair, pair[::-1]) if a == place != b} for place in nodes
    }

    def vector(place):
        popularity = int((task.train & (task.log.place == place) & (task.log.user != user)).sum())
        counts = [age[place], history.count(place), len(near[place]), popularity]
        codes = [min(int(2 * math.log2(count + 1) + 1e-4), 19) + 20 * kind for kind, count in enumerate(counts)]
        return model.place_embedding.weight[place] + model.encodings[codes].sum(0)

    def bias(one, other):
        of_place, of_master = from_place(one or history[-1], other).chunk(2)
        return of_place if one else of_master

    def from_place(one, other):
        if other == 0:
            return structure.by_hops[-1]
        paths = {one: [one]}
        for _ in range(limit):
            for place in sorted(paths, key=age.get):
                paths |= {step: [*paths[place], step] for step in near[place] if step not in paths}
        position = math.log2(1 + 10 * distance_km(task.position, torch.tensor([one]), torch.tensor([other])))
        low = int(position)
        total = structure.by_distance[low] * (low + 1 - position) + structure.by_distance[low + 1] * (position - low)
        steps = [
            structure.by_categories[task.category[a] * model.n_categories + task.category[b]]
            for a, b in pairwise(paths.get(other, []))
        ]
        return total + structure.by_hops[len(steps) if other in paths else limit + 1] + sum(steps) / max(len(steps), 1)

    x = torch.stack([vector(place) for place in nodes])
    biases = torch.stack([torch.stack([bias(one, other) for other in nodes]) for one in nodes]).permute(2, 0, 1)
    for layer in model.layers:
        attention = ((x @ layer.query) @ (x @ layer.key).mT / layer.key.shape[2] ** 0.5 + biases).softmax(2)
        x = layer.attention_norm(x + (attention @ (x @ layer.value) @ layer.output).sum(0))
        x = layer.output_norm(x + layer.feed_forward(x))
    return model.readout(torch.cat([x[0], x[nodes.index(history[-1])]]))


@pytest.mark.parametrize(("layers", "heads"), [(1, 1), (2, 2)])
def test_two_queries_equal_full_attention(layers, heads):
    built, task = tiny("S2GRec", embedding_size=8, n_layers=layers, n_heads=heads, MAX_ITEM_LIST_LENGTH=20)
    queries = task.queries("train")[torch.tensor([0, 4, 30, 58])]
    slow = [
        plain_representation(built.model, task, user, queries.log.place[begin:end].tolist()[-20:])
        for user, begin, end in zip(queries.targets.user, queries.begin, queries.end, strict=True)
    ]
    fast = built.model.encode_with_views(built.model.plan_inputs(histories_of(built, queries), training=False))[0]
    assert_same_with_gradients(fast, torch.stack(slow), list(built.model.parameters()))


def neighbours(edges, places):
    rows = [
        [(b, w) for pair, w in edges.items() for a, b in (pair, pair[::-1]) if a == place] for place in range(places)
    ]
    width = max(map(len, rows))
    table = torch.tensor([row + [(0, 0)] * (width - len(row)) for row in rows], dtype=torch.float32)
    return Neighbours(table[..., 0].long(), table[..., 1])


@pytest.mark.parametrize(("p", "q"), [(1, 1), (4, 0.25), (0.3, 3)])
def test_walks_have_the_exact_transition_probabilities(p, q):
    graph = neighbours({(1, 2): 1, (2, 3): 2, (1, 3): 1, (2, 4): 3}, places=6)
    walks = random_walks(graph, torch.tensor([1, 5]).repeat(20_000), 3, p, q)
    assert walks[1::2].unique(dim=0).tolist() == [[5, 0, 0]]  # place 5 is isolated
    through = walks[::2][walks[::2, 1] == 2]
    assert len(through) / 20_000 == pytest.approx(0.5, abs=0.015)
    weights = torch.tensor([0, 1 / p, 0, 2, 3 / q])
    assert (through[:, 2].bincount() / len(through)).tolist() == pytest.approx(
        (weights / weights.sum()).tolist(), abs=0.02
    )


def test_node2vec_separates_two_cliques():
    edges = {(a, b): 1 for low in (1, 7) for a in range(low, low + 6) for b in range(a + 1, low + 6)} | {(6, 7): 0.2}
    graph = neighbours(edges, places=14)
    vectors = node2vec(graph, 16, walks=20, length=10, p=1, q=1)
    cosine = vectors @ vectors.T
    assert cosine[1:7, 1:7].min() > cosine[1:7, 7:13].max()
    correlated = most_correlated(graph, vectors, 3)
    assert correlated[6].max() < 6
    assert correlated[13].tolist() == [13] * 3
    assert not vectors[13].any()


def test_global_graphs_keep_the_strongest_and_the_nearest():
    built, task = tiny("S2GRec")
    temporal, spatial = temporal_graph(built.view.moves, 41, 3), spatial_graph(task.position, 5, 1.0)
    for place in range(1, 41):
        others = [other for other in range(1, 41) if other != place]
        moves = [others_moves(task, 0, place, other) + others_moves(task, 0, other, place) for other in others]
        assert temporal.weight[place].tolist() == sorted(moves, reverse=True)[:3]
        km = distance_km(task.position, torch.tensor([place] * 39), torch.tensor(others)).tolist()
        nearest = [other for distance, other in sorted(zip(km, others, strict=True)) if distance < 1][:5]
        assert spatial.place[place].tolist() == nearest + [0] * (5 - len(nearest))


@pytest.mark.parametrize("operator", [DROP, INSERT, SUBSTITUTE])
@pytest.mark.parametrize("rate", [0.5, 1.0])
def test_a_view_is_a_valid_trajectory(operator, rate):
    place, end = torch.randint(1, 9, (210,)), torch.arange(1, 21).cumsum(0)
    original = Trajectories.of(place, end - torch.arange(1, 21), end)
    view = augment(original, (torch.arange(20) + 10)[:, None] % 20, torch.full((20,), operator), torch.full((3,), rate))
    assert (view.owner.diff() >= 0).all()
    assert not torch.equal(view.place, original.place)
    for index in range(20):
        before, after = (each.place[each.owner == index].tolist() for each in (original, view))
        if operator == DROP:
            assert after[-1] == before[-1] if rate == 1 else after
            assert after == [place for place in before if place in after]
        elif operator == INSERT:
            assert [place for place in after if place < 10] == before
            assert all(b == a - 10 and Counter(after)[a] == 1 for a, b in pairwise(after) if a > 10)
        else:
            assert [place % 10 for place in after] == before
            assert len(set(after)) == len(set(before))


def test_views_can_lose_the_latest_place():
    original = Trajectories.of(torch.arange(1, 11).repeat(500), torch.arange(0, 5000, 10), torch.arange(10, 5001, 10))
    view = augment(original, torch.arange(11)[:, None], torch.full((500,), DROP), torch.full((3,), 0.3))
    assert (view.place == 10).sum() / 500 == pytest.approx(0.7, abs=0.06)


def test_worked_values_of_info_nce():
    one, other = torch.tensor([[[2.0, 0], [0, 3], [1, 0]], [[3.0, 4], [0, 1], [-1, 0]]])
    # The cosines are 0.6, 0, -1 for rows 0 and 2, and 0.8, 1, 0 for row 1. Rows 0 and 2 are one user's.
    expected = [
        -math.log(math.exp(1.2) / (math.exp(1.2) + 1)),
        -math.log(math.exp(2) / (math.exp(1.6) + math.exp(2) + 1)),
        -math.log(math.exp(-2) / (1 + math.exp(-2))),
    ]
    model = tiny("S2GRec", contrastive_temperature=0.5, contrastive_weight=1)[0].model
    views = Views(torch.arange(6).view(2, 3).T, torch.tensor([7, 8, 7]), torch.full((3,), 1 / 3))
    assert model._contrastive_loss(torch.cat([one, other]), views).item() == pytest.approx(sum(expected) / 3)


def test_the_contrastive_task_depends_on_the_augmentations_and_not_on_dropout():
    def loss(rate, dropout):
        rates = dict.fromkeys(["node_dropout_prob", "node_insertion_prob", "node_substitution_prob"], rate)
        built, task = tiny("S2GRec", embedding_size=32, dropout_prob=dropout, **rates)
        built.model.place_embedding.weight.data[1:] *= 20
        built.model.correlated.random_(1, 41)
        torch.manual_seed(0)
        batch = built.batcher.for_training(task.queries("test")[torch.arange(0, 96, 4)], torch.arange(24))
        return built.model.train().calculate_loss(batch)[1].item()

    assert loss(0, dropout=0.5) == loss(0, dropout=0)
    assert loss(0.9, dropout=0) > 1.2 * loss(0, dropout=0)


def test_views_do_not_depend_on_the_target():
    built, task = tiny("S2GRec", embedding_size=8)
    batch, losses = built.batcher.interaction(task.queries("test")), []
    for _ in range(2):
        torch.manual_seed(0)
        losses.append(built.model.train().calculate_loss(batch))
        batch["item_id"] = batch["item_id"] % 40 + 1
    assert losses[0][0] != losses[1][0]
    assert losses[0][1] == losses[1][1] > 0


def test_node2vec_is_cached_and_not_repeated_on_loading(town_table, monkeypatch):
    asked = {"source": town_table.drop(columns="category"), "epochs": 1, "embedding_size": 8, "use_gpu": False}
    first = recbole_poi.run("S2GRec", "plain", **asked)
    assert len(list(Path("dataset_atomic/plain/cache").iterdir())) == 2
    monkeypatch.delattr(pretraining, "node2vec")
    assert recbole_poi.run("S2GRec", "plain", **asked)["test"] == first["test"]
    Path("dataset_atomic").rename("gone")
    assert recbole_poi.evaluate(first.folder, use_gpu=False)["test"] == first["test"]
