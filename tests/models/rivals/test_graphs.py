"""Each graph rival against a twin that builds one target's graph by itself."""

import math
from itertools import groupby, pairwise

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv
from twins import HOUR, LANES, World, attend, by_pause, linear_output, places_of, sinusoid, transformer

from recbole_poi.testing.probes import scores_of


def leaky(x):
    return F.leaky_relu(x, 0.2)


@pytest.mark.parametrize("form", ["hierarchical", "concat", "short"])
def test_asgnn(form):
    world = World("ASGNN", **LANES, short_term_checkins=6, attention_type=form)
    model = world.model

    def twin(seen, now):
        short = [c.place for c in by_pause(seen)[-1][-6:]]
        long, nodes = places_of(model.place_embedding, seen[: -len(short)]), sorted(set(short))
        a = torch.tensor([[float((u, v) in pairwise(short)) for v in nodes] for u in nodes])
        e = model.place_embedding.weight[nodes]
        first, second = model.messages(e).chunk(2, 1)
        m = torch.cat([a / a.sum(0).clamp(min=1) @ first, a.T / a.sum(1).clamp(min=1) @ second], 1)
        h = model.gru(m, e)[[nodes.index(place) for place in short]]
        if form == "hierarchical":
            user = model.user_embedding.weight[seen[0].user]
            y = torch.cat([attend(long @ user, long)[None], h]) if len(long) else h
            q = attend(y @ user, y)
        else:
            q = (model.short_importance(h) * h).sum(0)
        if form == "concat":
            q = model.joined(torch.cat([(model.long_importance(long) * long).sum(0), q]))
        return model.place_embedding.weight[1:] @ q

    world.check(twin)


@pytest.mark.parametrize("draws", [False, True])
def test_sgrec(draws):
    every = {"neighbour_share": 1, "graph_neighbours": 20, "neighbours_in_scoring": draws}
    world = World("SGRec", **LANES, **every, short_term_checkins=4, n_layers=2)
    model, moves = world.model, world.train_moves()
    pairs = model.category_pairs.tolist()

    def vector(p):
        return torch.cat([model.place_embedding.weight[p], model.category_embedding.weight[model.category[p]]])

    def relation(q, p):
        pair = model.category[q] * model.n_categories + model.category[p]
        return model.relation_embedding.weight[pairs.index(pair) + 1 if pair in pairs else 0]

    def update(layer, p, v, neighbours):
        sources, r = torch.stack([each for _, each in neighbours]), torch.stack([relation(q, p) for q, _ in neighbours])
        changed = layer.of_source(sources + layer.mlp_output(leaky(layer.mlp_node(sources) + layer.mlp_relation(r))))
        logits = leaky(layer.w(torch.cat([layer.of_sink(v).expand_as(changed), changed], 1)))[:, 0]
        return attend(logits, layer.value(sources))

    def twin(seen, now):
        user, places = seen[0].user, [c.place for c in by_pause(seen)[-1]]
        h, alone = [vector(p) for p in places], {p: vector(p) for p in world.places}
        for layer in model.layers:
            updated = []
            for j, p in enumerate(places):
                drawn = {a.place for a, b in moves if draws and b.place == p and a.user != user}
                own = [(places[i], h[i]) for i in range(max(0, j - 1), j + 1)]
                updated.append(update(layer, p, h[j], own + [(q, alone[q]) for q in drawn]))
            h, alone = updated, {p: layer.value(v) for p, v in alone.items()}
        h = torch.stack(h[-4:])
        position = model.age_embedding.weight[: len(h)].flip(0)
        s = attend(
            model.importance(torch.tanh(model.of_latest(h[-1]) + model.of_step(h) + model.of_age(position)))[:, 0], h
        )
        return linear_output(model, torch.cat([h[-1] * s, model.user_embedding.weight[user]]))

    world.check(twin)


def test_sgrec_draws_its_share_of_the_predecessors_and_in_time_each_that_others_have():
    world = World("SGRec", **LANES, neighbour_share=0.3, graph_neighbours=20)
    query = world.built.view.queries[torch.tensor([0])]
    histories, (user, place, *_) = world.built.batcher.histories(query, query.begin), world.train[0]
    into = [a for a, b in world.train_moves() if b.place == place]
    torch.manual_seed(0)
    draws = [world.model._predecessors(histories, training=True)[1].tolist() for _ in range(60)]
    assert (
        max(map(len, draws)) == max(len(set(draw)) for draw in draws) == math.ceil(0.3 * len({a.place for a in into}))
    )
    assert set().union(*draws) == {a.place for a in into if a.user != user}


GETNEXT = LANES | {"embedding_size": 8, "user_size": 4, "category_size": 3, "time_size": 3, "inner_size": 7}


@pytest.mark.parametrize("own_moves", [True, False])
@pytest.mark.usefixtures("pyg_layers")
def test_getnext(own_moves):
    world = World("GETNext", **GETNEXT, n_layers=2, n_heads=2, own_moves=own_moves)
    model, flow = world.model, world.model.flow_map

    def flow_map(without_user=None):
        counts = torch.eye(len(world.places))
        for a, b in world.train_moves():
            counts[a.place - 1, b.place - 1] += a.user != without_user
        return counts / counts.sum(1, keepdim=True)

    visits = [math.log1p(sum(c.place == p for c in world.train)) for p in world.places]
    numbers = torch.tensor([[count, *at] for count, at in zip(visits, world.degrees[1:], strict=True)], dtype=float)
    x = torch.cat([(numbers - numbers.mean(0)) / numbers.std(0), F.one_hot(model.category[1:])], 1).float()
    e, edges = x, flow_map().nonzero().T
    for layer, activation in ((flow.first, leaky), (flow.second, leaky), (flow.third, torch.clone)):
        gcn = GCNConv(layer.in_features, layer.out_features, normalize=False)
        weights = {"lin.weight": layer.weight, "bias": layer.bias}
        e = activation(torch.func.functional_call(gcn, weights, (e, edges.flip(0), flow_map()[tuple(edges)])))
    leaving, entering = flow.ends(flow.transition(x)).T

    def embed(c):
        phase = (2 * c.local.hour + c.local.minute // 30) / 48 * model.time2vec[0] + model.time2vec[1]
        when = torch.cat([phase[1:].sin(), phase[:1], model.category_embedding.weight[model.category[c.place]]])
        where = torch.cat([model.user_embedding.weight[c.user], e[c.place - 1]])
        return torch.cat([leaky(model.where(where)), leaky(model.when(when))])

    def twin(seen, now):
        steps = torch.stack([18**0.5 * embed(c) + sinusoid(j, 18) for j, c in enumerate(by_pause(seen)[-1])])
        here, moves = seen[-1].place - 1, flow_map(None if own_moves else seen[0].user)
        h = transformer(model.encoder, steps, causal=True)[-1]
        return linear_output(model, h) + leaky(leaving[here] + entering) * (1 + moves[here])

    world.check(twin)


def test_getnexts_three_losses():
    world = World("GETNext", **GETNEXT, time_weight=10)
    model, queries = world.model, world.built.view.queries[torch.arange(8)]
    batch = world.built.batcher.for_training(queries, queries.begin)
    h, targets = model.encode(batch.plan.inputs).h, world.train[1:9]
    time = torch.tensor([(2 * c.local.hour + c.local.minute // 30) / 48 for c in targets])
    in_lane = torch.tensor([1, 1, 1, 0] * 2)  # a lane does not hold its last target
    expected = (
        F.cross_entropy(scores_of(world.built, queries), queries.targets.place - 1),
        F.cross_entropy(model.next_category(h), model.category[queries.targets.place]),
        10 * ((model.next_time(h)[:, 0] - time) ** 2 * in_lane).mean(),
    )
    torch.testing.assert_close(model.calculate_loss(batch), expected)


def test_sthgcn():
    caps = {"trajectory_checkins": 5, "own_neighbours": 2, "neighbours_per_place": 2, "neighbour_checkins": 3}
    world = World("STHGCN", **LANES | {"embedding_size": 2}, **caps, time_size=4, n_heads=2, inner_size=7)
    model, gaps = world.model, world.model.gap_encoder
    train = [each for _, own in groupby(world.train, lambda c: c.user) for each in by_pause(list(own))]
    train.sort(key=lambda trajectory: trajectory[-1].time)
    met = set()

    def f(hours, km):
        return gaps.mix(torch.cos(gaps.frequency * torch.tensor([[hours], [km]]) + gaps.phase).flatten())

    def message(c, last):
        tables = model.user_embedding, model.place_embedding, model.category_embedding
        tables += model.weekday_embedding, model.hour_embedding
        ids = c.user, c.place, model.category[c.place], c.local.weekday(), c.local.hour
        x = torch.cat([table.weight[row] for table, row in zip(tables, ids, strict=True)])
        return x + f((last.time - c.time) / HOUR, world.km(last.place, c.place))

    def each_head(heads, queries, m):
        return zip(queries.chunk(2), heads.key(m).chunk(2, 1), heads.value(m).chunk(2, 1), strict=True)

    def pool(layer, trajectory):
        m = torch.stack([message(c, trajectory[-1]) for c in trajectory])
        heads = zip(each_head(layer.heads, layer.seed, m), layer.bias, strict=True)
        return layer.mlp(torch.cat([a + attend(leaky(k @ a + bias), v) for (a, k, v), bias in heads]))

    def centre(trajectory):
        time = sum(c.time for c in trajectory) / len(trajectory)
        return time, model.position[[c.place for c in trajectory]].mean(0)

    def twin(seen, now):
        *own, current = by_pause(seen)
        before = [each for each in train if each[-1].time <= current[0].time]
        through = [[each for each in before if c.place in {d.place for d in each}][-2:] for c in current[-8:]]
        others = {tuple(each) for found in through for each in found if each[0].user != seen[0].user}
        z, (time, position), m = pool(model.prefix_pooling, current[-5:]), centre(current[-5:]), [torch.zeros(0, 10)]
        for kind, neighbour in [(0, each[-3:]) for each in own[-2:]] + [(1, each[-3:]) for each in others]:
            their_time, their_position = centre(neighbour)
            apart = f((time - their_time) / HOUR, float(torch.dist(position, their_position)))
            m.append((pool(model.neighbour_pooling, neighbour) + model.kind_embedding.weight[kind] + apart)[None])
        met.add((bool(own), bool(others)))
        heads = each_head(model.heads, model.query(z), torch.cat(m))
        gathered = torch.cat([attend(k @ q / 10**0.5, v) for q, k, v in heads])
        return linear_output(model, model.joined(model.skip(z) / 2 + gathered / 2))

    world.check(twin)
    assert {(False, False), (True, True)} <= met
