"""What the rivals' plain twins share. A twin scores one target from a list of its check-ins, as the paper writes it."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from helpers import assert_same_with_gradients, tiny
from torch import nn

from recbole_poi.fields import LATITUDE, LONGITUDE, PLACE, TIME
from recbole_poi.testing.probes import tiny_city

HOUR = 3600
SMALL = {"embedding_size": 6, "initializer_range": 0.5}
LANES = SMALL | {"MAX_ITEM_LIST_LENGTH": 12, "lane_stride": 4}


class Checkin(NamedTuple):
    user: int
    place: int
    time: float
    local: datetime

    @property
    def slot(self):
        return self.local.hour + 24 * (self.local.weekday() >= 5)


@cache
def town():
    """Few places, so that visits repeat, and gaps from minutes to days."""
    city, random = tiny_city(users=6, checkins_each=45), np.random.default_rng(3)
    places = city.places[:14]
    hours = random.choice([0.3, 1.5, 4, 9, 30, 90], (6, 45), p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
    seconds = (hours * random.uniform(0.8, 1.2, hours.shape) * HOUR).cumsum(1).round().flatten()
    checkins = city.checkins.assign(**{PLACE: random.choice(places[PLACE], hours.size), TIME: 1.7e9 + seconds})
    return replace(city, checkins=checkins, places=places)


def listed(log):
    columns = zip(log.user.tolist(), log.place.tolist(), log.time.tolist(), log.local_time.tolist(), strict=True)
    return [Checkin(*row, datetime.fromtimestamp(local, UTC)) for *row, local in columns]


class World:
    """A model with random weights, and the plain facts that its twin may read."""

    def __init__(self, model, **settings):
        self.built, self.task = tiny(model, town(), **settings)
        self.model, self.train = self.built.model, listed(self.built.view.log)
        self.places = range(1, self.model.n_items)
        self.degrees = [None, *self.task.city.places[[LATITUDE, LONGITUDE]].to_numpy().tolist()]

    def km(self, one, other):
        (a, x), (b, y) = (map(math.radians, self.degrees[place]) for place in (one, other))
        haversine = math.sin((a - b) / 2) ** 2 + math.cos(a) * math.cos(b) * math.sin((x - y) / 2) ** 2
        return 2 * 6371 * math.asin(haversine**0.5)

    def gaps(self, seen):
        """τ and δ of each check-in."""
        pairs = pairwise([seen[0], *seen])
        return [(math.log1p((b.time - a.time) / HOUR), math.log1p(self.km(a.place, b.place))) for a, b in pairs]

    def train_moves(self):
        """Within trajectories."""
        return [(a, b) for a, b in pairwise(self.train) if a.user == b.user and b.time - a.time <= 24 * HOUR]

    def seen(self, history):
        config = self.built.config
        length, block = config["MAX_ITEM_LIST_LENGTH"], config["lane_stride"] or 1
        return history[max(0, (len(history) - 1) // block * block - (length - block)) :]

    def check(self, twin):
        """`twin(seen, now)` gives the scores of all places. `now` is the target's time if given, or else the latest."""
        fast, slow = [], []
        for split, index in (("train", torch.tensor([0, 1, 3, 4, 7, 11, 12, 13, 22, 36, 41, 60, 99])), ("test", None)):
            queries = self.task.queries(split)
            queries = queries[torch.arange(0, len(queries), 3) if index is None else index]
            fast.append(self.built.scores(self.built.batcher.for_scoring(queries))[:, 1:])
            log = listed(queries.log)
            for begin, end, time in zip(queries.begin, queries.end, queries.targets.time.tolist(), strict=True):
                seen = self.seen(log[begin:end])
                slow.append(twin(seen, time if self.built.config["target_time"] else seen[-1].time))
        assert_same_with_gradients(torch.cat(fast), torch.stack(slow), list(self.model.parameters()))


def split_where(seen, opens, most=math.inf):
    """Sessions. `opens(before, checkin)` says whether one begins."""
    sessions = [[seen[0]]]
    for before, checkin in pairwise(seen):
        if opens(before, checkin) or len(sessions[-1]) == most:
            sessions.append([])
        sessions[-1].append(checkin)
    return sessions


def by_pause(seen, hours=24, most=math.inf):
    return split_where(seen, lambda before, checkin: checkin.time - before.time > hours * HOUR, most)


def rows(table, indices):
    return table.weight[list(indices)]


def places_of(table, checkins):
    return rows(table, (checkin.place for checkin in checkins))


def linear_output(model, state):
    return model.output.weight[1:, :-1] @ state + model.output.weight[1:, -1]


def attend(logits, values):
    """Zeros if there is nothing to attend to."""
    return logits.softmax(0) @ values


def lstm_step(linked, x, state=None):
    """Torch's own cell, with the weights of a `LinkedLSTM`."""
    weights = {"weight_ih": linked.from_input.weight, "bias_ih": linked.from_input.bias}
    weights |= {"weight_hh": linked.from_state.weight, "bias_hh": torch.zeros(4 * linked.size)}
    return torch.func.functional_call(nn.LSTMCell(len(x), linked.size), weights, (x, state))


def lstm_states(linked, xs):
    states = [None]
    for x in xs:
        states.append(lstm_step(linked, x, states[-1]))
    return torch.stack([h for h, _ in states[1:]])


def sinusoid(position, size):
    angles = [position / 10000 ** (2 * (unit // 2) / size) for unit in range(size)]
    return torch.tensor([math.cos(angle) if unit % 2 else math.sin(angle) for unit, angle in enumerate(angles)])


def transformer(encoder, x, causal):
    for layer in encoder.layers:
        x = layer(x, nn.Transformer.generate_square_subsequent_mask(len(x)) if causal else None)
    return x
