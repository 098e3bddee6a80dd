import random

import numpy as np
import torch

from recbole_poi.data.task import Task, split_city
from recbole_poi.models.resolve import resolve
from recbole_poi.testing.probes import tiny_city, untrained


def tiny(model, city=None, **asked):
    """A built model with random weights on a tiny city, and the task."""
    settings = resolve({"model": model, "dataset": "d", "protocol": "per_user", "use_gpu": False} | asked)
    task = Task(split_city(city or tiny_city(), settings))
    return untrained(settings, task), task


def histories_of(built, queries):
    return built.batcher.histories(queries, queries.begin)


def others_moves(task, user, origin, destination):
    log, train = task.log, task.train
    moved = train[:-1] & train[1:] & (log.user[:-1] == log.user[1:]) & (log.user[1:] != user)
    return int((moved & (log.place[:-1] == origin) & (log.place[1:] == destination)).sum())


def assert_same_with_gradients(fast, slow, leaves, slow_leaves=None):
    """Equal values, and equal gradients of a random projection of them."""
    torch.testing.assert_close(fast, slow, rtol=1e-4, atol=1e-4)
    direction = torch.randn_like(fast)
    gradients = [
        torch.autograd.grad((value * direction).sum(), inputs, materialize_grads=True, retain_graph=True)
        for value, inputs in ((fast, leaves), (slow, slow_leaves or leaves))
    ]
    assert any(gradient.to_dense().abs().max() > 0 for gradient in gradients[0])
    for one, other in zip(*gradients, strict=True):
        torch.testing.assert_close(one.to_dense(), other.to_dense(), rtol=1e-3, atol=1e-3)


def generator_states():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
    )
