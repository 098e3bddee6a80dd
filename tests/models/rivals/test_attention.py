"""STAN and GeoSAN against twins that score one target."""

import math

import pytest
import torch
import torch.nn.functional as F
from twins import LANES, SMALL, World, attend, places_of, rows, sinusoid, transformer

from recbole_poi.models.rivals.quadkeys import quadkeys
from recbole_poi.testing.probes import scores_of

GEOSAN = LANES | {"geography_size": 4, "geography_layers": 2, "initializer_range": 0.1}


@pytest.mark.parametrize("target_time", [False, True])
def test_stan(target_time):
    world = World("STAN", **SMALL, MAX_ITEM_LIST_LENGTH=7, target_time=target_time)
    model, e, (s0, s1, t0, t1) = world.model, world.model.place_embedding.weight, world.model.bounds.sum(1)
    assert model.farthest >= max(world.km(one, other) for one in world.places for other in world.places)
    assert model.longest == max(c.time for c in world.train) - min(c.time for c in world.train)

    def g(places, place, times, time):
        km, seconds = torch.tensor([world.km(p, place) for p in places]), torch.tensor([abs(t - time) for t in times])
        return s0 + (s1 - s0) * km / model.farthest + t0 + (t1 - t0) * seconds / model.longest

    def twin(seen, now):
        hour = rows(model.hour_embedding, (24 * c.local.weekday() + c.local.hour for c in seen))
        x = model.user_embedding.weight[seen[0].user] + places_of(model.place_embedding, seen) + hour
        _, places, times, _ = zip(*seen, strict=True)
        logits = [model.key(x) @ model.query(x[i]) + g(places, c.place, times, c.time) for i, c in enumerate(seen)]
        h, w = torch.stack([attend(row, model.value(x)) for row in logits]), model.by_age[: len(seen)].flip(0)
        return torch.stack([(w * (h @ e[v]) * g(places, v, times, now)).sum() for v in world.places])

    world.check(twin)


def digits(latitude, longitude):
    sine = math.sin(math.radians(latitude))
    x = int(2**17 * (longitude + 180) / 360)
    y = int(2**17 * (0.5 - math.log((1 + sine) / (1 - sine)) / (4 * math.pi)))
    return "".join(str(int(a) + 2 * int(b)) for a, b in zip(f"{x:017b}", f"{y:017b}", strict=True))


def test_a_quadkey_starts_with_its_quarter_of_the_earth_and_exists_at_the_edges():
    points = torch.tensor([[40.0, -74], [48, 11], [-33, -70], [-33, 151], [90, -180], [-90, 180]], dtype=torch.float64)
    assert (quadkeys(points) // 4**16).tolist() == [0, 1, 2, 3, 0, 3]


@pytest.mark.parametrize("more", [{}, {"use_decoder": True, "loss_type": "weighted_BCE"}])
def test_geosan(more):
    world = World("GeoSAN", **GEOSAN, **more)
    model, tiles = world.model, world.model.geography

    def vector(place):
        tile = digits(*world.degrees[place])
        tokens = rows(tiles.token_embedding, (int(tile[start : start + 6], 4) for start in range(12)))
        geography = transformer(tiles.encoder, 4**0.5 * tokens + tiles.positions, causal=False).mean(0)
        return torch.cat([6**0.5 * model.place_embedding.weight[place], geography])

    z = {place: vector(place) for place in world.places}

    def twin(seen, now):
        x = torch.stack([10**0.5 * z[c.place] + sinusoid(j, 10) for j, c in enumerate(seen)])
        f = transformer(model.encoder, x, causal=True)
        if not more:
            return torch.stack([f[-1] @ z[v] for v in world.places])
        return torch.stack([z[v] @ model.decoder_norm(f[-1] + attend(f @ z[v] / 10**0.5, f)) for v in world.places])

    world.check(twin)


def test_geosans_own_loss_weighs_negatives_from_near_the_target():
    own = {"loss_type": "weighted_BCE", "nearest_places": 4, "near_negatives": 3, "negative_temperature": 2}
    world = World("GeoSAN", **GEOSAN, **own)
    queries = world.built.view.queries[torch.arange(30)]
    batch = world.built.batcher.for_training(queries, queries.begin)
    scores, losses = F.pad(scores_of(world.built, queries), (1, 0)), []
    for row, place, drawn in zip(scores, queries.targets.place.tolist(), batch.plan.inputs.negatives, strict=True):
        assert set(drawn.tolist()) <= set(sorted(world.places, key=lambda v, to=place: world.km(v, to))[1:5])
        losses.append(F.softplus(-row[place]) + attend(row[drawn] / 2, F.softplus(row[drawn])))
    torch.testing.assert_close(world.model.calculate_loss(batch), torch.stack(losses).mean())


@pytest.mark.parametrize("name", ["GeoSAN", "GETNext"])
def test_kept_place_vectors_never_outlive_their_weights(name):
    one, other = World(name, **LANES), World(name, **LANES, seed=5)
    queries, first = one.task.queries("test"), {key: value.clone() for key, value in one.model.state_dict().items()}
    before = scores_of(one.built, queries)
    one.model.load_state_dict(other.model.state_dict())
    assert torch.equal(scores_of(one.built, queries), scores_of(other.built, queries))
    for key, weight in one.model.train().state_dict().items():
        weight.copy_(first[key])
    one.model.eval()
    assert torch.equal(scores_of(one.built, queries), before)
