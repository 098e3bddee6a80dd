"""Each recurrent or Markov rival against a twin that scores one target, step by step."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from twins import (
    HOUR,
    LANES,
    SMALL,
    World,
    attend,
    by_pause,
    linear_output,
    lstm_states,
    lstm_step,
    places_of,
    rows,
    split_where,
)

from recbole_poi.models.rivals.strnn import HOUR_EDGES, KM_EDGES
from recbole_poi.testing.probes import loss_of, with_answers


def test_lstm():
    world = World("LSTM", **LANES, hidden_size=5)
    model = world.model
    world.check(lambda seen, now: linear_output(model, model.lstm(places_of(model.place_embedding, seen))[0][-1]))


def test_fpmc_lr():
    world = World("FPMC-LR", **SMALL, MAX_ITEM_LIST_LENGTH=3, region_km=2, basket_hours=6)
    model, (b, g) = world.model, world.model.place_embedding.weight[1:].chunk(2, 1)

    def twin(seen, now):
        basket = places_of(model.basket_embedding, [c for c in seen if seen[-1].time - c.time <= 6 * HOUR])
        outside = torch.tensor([world.km(seen[-1].place, v) > 2 for v in world.places])
        assert outside.any()
        return b @ model.user_embedding.weight[seen[-1].user] + g @ basket.mean(0) - 1000 * outside

    world.check(twin)


@pytest.mark.parametrize("loss_type", ["CE", "BPR"])
def test_fpmc_lr_learns_nothing_from_a_target_outside_its_region(loss_type):
    world = World("FPMCLR", **SMALL, region_km=3, loss_type=loss_type)
    query = world.built.view.queries[torch.tensor([5])]
    here = int(query.log.place[query.end - 1])
    for place in world.places:
        batch = world.built.batcher.for_training(
            with_answers(query, torch.tensor([place])), query.begin, negatives=torch.tensor([[here]])
        )
        assert (loss_of(world.built, batch) == 0) == (world.km(here, place) > 3)


@pytest.mark.parametrize("target_time", [False, True])
def test_st_rnn(target_time):
    world = World("ST-RNN", **LANES, window_checkins=3, window_hours=4, target_time=target_time)
    model, e = world.model, world.model.place_embedding.weight

    def between(layer, edges, x):
        position = np.interp(x, edges, range(len(edges)))
        low = min(int(position), len(edges) - 2)
        return (low + 1 - position) * layer.matrices[low] + (position - low) * layer.matrices[low + 1]

    def state(earlier, h, time, place):
        if not earlier:
            return model.first_state.sigmoid()
        r = min(reversed(range(len(earlier))[-3:]), key=lambda i: abs(earlier[i].time - (time - 4 * HOUR)))
        total = model.recurrent(h[r])
        for c in earlier[r:]:
            by_distance = between(model.by_distance, KM_EDGES, world.km(place, c.place))
            total = total + by_distance @ between(model.by_time, HOUR_EDGES, (time - c.time) / HOUR) @ e[c.place]
        return total.sigmoid()

    def twin(seen, now):
        h, user = [], model.user_embedding.weight[seen[-1].user]
        for j, checkin in enumerate(seen):
            h.append(state(seen[:j], h, checkin.time, checkin.place))
        return torch.stack([(state(seen, h, now, v) + user) @ e[v] for v in world.places])

    world.check(twin)


@pytest.mark.parametrize(("coupled", "target_time"), [(False, False), (True, False), (False, True)])
def test_stgn(coupled, target_time):
    world = World("STGN", **LANES, hidden_size=5, coupled_gates=coupled, target_time=target_time)
    model = world.model
    (a_t1, a_d1), (a_t2, a_d2) = model.gap_weights

    def twin(seen, now):
        h = c = torch.zeros(5)
        next_times = [*(checkin.time for checkin in seen[1:]), now]
        for checkin, (tau, delta), next_time in zip(seen, world.gaps(seen), next_times, strict=True):
            tau = math.log1p((next_time - checkin.time) / HOUR) if target_time else tau
            x = model.place_embedding.weight[checkin.place]
            t1, d1, t2, d2 = model.gap_gates(x).chunk(4)
            t1, t2 = torch.sigmoid(t1 + torch.sigmoid(tau * a_t1)), torch.sigmoid(t2 + torch.sigmoid(tau * a_t2))
            d1, d2 = torch.sigmoid(d1 + torch.sigmoid(delta * a_d1)), torch.sigmoid(d2 + torch.sigmoid(delta * a_d2))
            gates = (model.from_input(x) + model.from_state(h)).split(5)
            i, g = gates[0].sigmoid(), gates[-2].tanh()
            o = torch.sigmoid(gates[-1] + model.output_gaps(torch.tensor([tau, delta])))
            f_short, f_long = (1 - i * t1 * d1, 1 - i) if coupled else (gates[1].sigmoid(),) * 2
            h, c = o * torch.tanh(f_short * c + i * t1 * d1 * g), f_long * c + i * t2 * d2 * g
        return linear_output(model, h)

    world.check(twin)


def test_a_longer_gap_never_opens_stgns_first_gates():
    model = World("STGN", **LANES).model
    model.gap_weights.data.fill_(1)
    model.after_step()
    assert model.gap_weights.mean((1, 2)).tolist() == [0, 1]


def test_atst_lstm():
    world = World("ATST-LSTM", **LANES, session_checkins=3, session_hours=6)
    model, (a_time, a_km) = world.model, world.model.of_gaps.weight.T

    def twin(seen, now):
        session = by_pause(seen, 6, 3)[-1]
        gaps = torch.tensor(world.gaps(seen)[-len(session) :])
        x = model.of_place(places_of(model.place_embedding, session)) + gaps[:, :1] * a_time + gaps[:, 1:] * a_km
        h = lstm_states(model.lstm, x)
        q = model.query(torch.cat([attend(h @ model.context / 6**0.5, h), model.user_embedding.weight[seen[0].user]]))
        e = model.of_place(model.place_embedding.weight)
        return torch.stack([q @ (e[v] + math.log1p(world.km(seen[-1].place, v)) * a_km) for v in world.places])

    world.check(twin)


def test_deepmove():
    world = World("DeepMove", **LANES, hidden_size=5, time_size=2, session_hours=20, session_checkins=6)
    model = world.model

    def twin(seen, now):
        current = len(by_pause(seen, 20, 6)[-1])
        x = torch.cat([places_of(model.place_embedding, seen), rows(model.slot_embedding, (c.slot for c in seen))], 1)
        h = lstm_states(model.current, x[-current:])[-1]
        g = model.earlier(x[:-current])[0] if current < len(seen) else torch.zeros(0, 5)
        return linear_output(model, torch.cat([h, attend(g @ h, g)]))

    world.check(twin)


def test_lstpm():
    world = World("LSTPM", **LANES, hidden_size=5, session_checkins=5)
    model = world.model

    def jaccard(one, other):
        one, other = ({c.place for c in world.train if c.slot == slot} for slot in (one, other))
        return len(one & other) / max(len(one | other), 1)

    def km(one, other):
        return max(world.km(one.place, other.place), 1)

    def dilated(session, e):
        states = []
        for j, checkin in enumerate(session):
            nearest = min(reversed(range(j)), key=lambda i, to=checkin: km(session[i], to), default=None)
            states.append(lstm_step(model.dilated, e[j], None if nearest is None else states[nearest]))
        return states[-1][0]

    def twin(seen, now):
        *earlier, current = split_where(seen, lambda a, b: a.local.date() != b.local.date(), 5)
        e, latest = places_of(model.place_embedding, current), seen[-1]
        h, z = lstm_states(model.current, e), torch.zeros(0, 5)
        if earlier:
            g = model.earlier(places_of(model.place_embedding, seen[: -len(current)]))[0].split([*map(len, earlier)])
            w = [torch.tensor([jaccard(latest.slot, c.slot) for c in session]) for session in earlier]
            z = torch.stack([*map(attend, w, g, strict=True)])
        distance = torch.tensor([sum(km(latest, c) for c in session) / len(session) for session in earlier])
        a = F.selu(model.non_local(attend(z @ h.mean(0), z)))
        long = F.selu(attend(z @ (a + h[-1]) / (2 * distance), z))
        return linear_output(model, torch.cat([long, (F.selu(h[-1]) + F.selu(dilated(current, e))) / 2]))

    world.check(twin)


@pytest.mark.parametrize("rnn_type", ["RNN", "LSTM"])
def test_flashback(rnn_type):
    world = World("Flashback", **LANES, flashback_checkins=7, rnn_type=rnn_type, decay_per_km=0.4, decay_per_day=0.1)
    model = world.model

    def weight(checkin, latest):
        days, km = (latest.time - checkin.time) / (24 * HOUR), world.km(latest.place, checkin.place)
        return (1 + math.cos(2 * math.pi * days)) / 2 * math.exp(-0.1 * days) * math.exp(-0.4 * km) + 1e-10

    def twin(seen, now):
        h = model.rnn(places_of(model.place_embedding, seen))[0][-7:]
        w = torch.tensor([weight(checkin, seen[-1]) for checkin in seen[-7:]])
        return linear_output(model, torch.cat([w @ h / w.sum(), model.user_embedding.weight[seen[0].user]]))

    world.check(twin)


def test_plspl():
    sizes = {"category_size": 3, "user_size": 4, "time_size": 2, "hidden_size": 5}
    world = World("PLSPL", **LANES, **sizes, short_term_checkins=3)
    model = world.model
    o1, o2, o3 = model.output.weight[1:].split([6 + 3 + 2 + 7 + 1, 5 + 1, 5 + 1], 1)

    def twin(seen, now):
        user, place = model.user_embedding.weight[seen[0].user], places_of(model.place_embedding, seen)
        category = rows(model.category_embedding, (model.category[c.place].item() for c in seen))
        hour = rows(model.hour_embedding, (c.local.hour for c in seen))
        f = torch.cat([place, category, hour, rows(model.weekday_embedding, (c.local.weekday() for c in seen))], 1)
        long = attend(model.key(f).relu() @ user, f)
        first = max(0, (len(seen) - 1) // 4 * 4 - 3)
        h = model.place_lstm(torch.cat([place, user.expand(len(seen), -1), hour], 1)[first:])[0][-1]
        h2 = model.category_lstm(torch.cat([category, user.expand(len(seen), -1), hour], 1)[first:])[0][-1]
        beta, gamma = model.shares.weight[seen[0].user] + 0.25
        logits = [F.linear(x, layer[:, :-1], layer[:, -1]) for x, layer in ((long, o1), (h, o2), (h2, o3))]
        return (1 - beta - gamma) * logits[0] + beta * logits[1] + gamma * logits[2]

    world.check(twin)
