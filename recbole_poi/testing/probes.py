"""A tiny city, and ways to put questions to a model on it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from recbole_poi.batches.batcher import Batch
from recbole_poi.conversion.atomic import City
from recbole_poi.data.log import Queries
from recbole_poi.data.task import Task
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, OFFSET, PLACE, TIME, USER
from recbole_poi.host import seeded
from recbole_poi.models.build import BuiltModel, build_model, hooks_of
from recbole_poi.settings.merge import Settings
from recbole_poi.training.replay import loss_terms

PLACES = 40


def tiny_city(planted: bool = False, seed: int = 0, users: int = 24, checkins_each: int = 40) -> City:
    """Random visits or, if `planted`, each user going round the same five places in order."""
    random = np.random.default_rng(seed)
    user = np.arange(users).repeat(checkins_each)
    place = random.integers(PLACES, size=len(user))
    if planted:
        place = user % (PLACES // 5) * 5 + (np.arange(len(user)) + user) % 5
    hours = random.exponential(12, (users, checkins_each)).cumsum(1).flatten()
    ids = np.array([f"p{index:02}" for index in range(PLACES)])
    return City(
        pd.DataFrame({USER: user.astype(str), PLACE: ids[place], TIME: 1.7e9 + (3600 * hours).round(), OFFSET: 60.0}),
        pd.DataFrame(
            {
                PLACE: ids,
                LATITUDE: 48.1 + random.uniform(0, 0.05, PLACES),
                LONGITUDE: 11.5 + random.uniform(0, 0.05, PLACES),
                CATEGORY: random.choice(["Bar", "Gym", "Park", "Shop"], PLACES),
            }
        ),
    )


@torch.no_grad()
def untrained(settings: Settings, task: Task) -> BuiltModel:
    """A prepared model with seeded random weights everywhere, since a weight of zero would hide a leak."""
    built = build_model(settings, task)
    with torch.enable_grad(), seeded(0, built.config["device"]):
        hooks_of(built.model).prepare(built.view)
    generator = torch.Generator().manual_seed(0)
    for parameter in built.model.parameters():
        parameter += 0.1 * torch.randn(parameter.shape, generator=generator).to(parameter.device)
    built.model.eval()
    return built


def train_without_dropout(model: nn.Module) -> None:
    for module in model.modules():
        module.training = not isinstance(module, nn.Dropout | nn.MultiheadAttention)


@torch.no_grad()
def scores_of(built: BuiltModel, queries: Queries) -> Tensor:
    """[targets, places], without the column of the padding."""
    return built.scores(built.batcher.for_scoring(queries))[:, 1:].cpu()


def loss_of(built: BuiltModel, batch: Batch) -> Tensor:
    """With the same random draws each time."""
    with seeded(0, built.config["device"]):
        return loss_terms(built.model, batch).double().sum()


def scrambled(queries: Queries, which: Tensor, seconds: float) -> Queries:
    """The same questions, over a log in which some check-ins are at other places and moved in time."""
    log, moved = queries.log, seconds * which
    place = torch.where(which, (log.place + 6) % int(log.place.max()) + 1, log.place)
    return replace(queries, log=replace(log, place=place, time=log.time + moved, local_time=log.local_time + moved))


def with_answers(queries: Queries, place: Tensor) -> Queries:
    return replace(queries, targets=replace(queries.targets, place=place))


def assert_same(one: Tensor, other: Tensor, fault: str = "They differ.", scale: float | None = None) -> None:
    """Equal but for rounding errors in numbers of this `scale`. `fault` says what a difference means."""
    scale = float(other.abs().max()) if scale is None else scale
    torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-5 * scale, msg=lambda found: f"{fault}\n\n{found}")
