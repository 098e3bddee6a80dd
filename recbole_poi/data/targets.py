"""What names a target outside a run, and what describes it. No model reads any of this."""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch

from recbole_poi.data.protocols import number_trajectories
from recbole_poi.data.task import Task
from recbole_poi.fields import PLACE, SOURCE_TRAJECTORY, SPLITS, TARGET, TIME, TRAJECTORY, USER
from recbole_poi.geo import arc_km

_keys: WeakKeyDictionary[Task, str] = WeakKeyDictionary()


def task_key(task: Task) -> str:
    """Equal for equal check-ins, splits and targets, on any machine and in any release."""
    if task not in _keys:
        digest, log = hashlib.sha256(), task.log
        for ids in (task.user_ids, task.place_ids):
            digest.update("\0".join(ids.tolist()).encode() + b"\n")
        for column in (log.user, log.place, (log.time * 1000).round(), task.split, task.is_target):
            digest.update(column.numpy().astype("<i8").tobytes())
        _keys[task] = digest.hexdigest()[:8]
    return _keys[task]


def target_rows(task: Task, split: str) -> np.ndarray:
    """Where a split's targets are in the log."""
    return (task.is_target & (task.split == SPLITS.index(split))).nonzero()[:, 0].numpy()


def target_ids(task: Task, split: str) -> pd.Series:
    """Such as `test-3fa94c1e-17`: the split, the task's key, and the target's number in its split."""
    return f"{split}-{task_key(task)}-" + pd.Series(range(1, task.counts[split] + 1)).astype("string")


def trajectory_numbers(task: Task) -> np.ndarray:
    """Of each check-in: the protocol's trajectory, or else one that ends at a pause of a day or with its split."""
    checkins = task.city.checkins
    if TRAJECTORY in checkins:
        return checkins[TRAJECTORY].to_numpy()
    return number_trajectories(checkins, task.log.user.numpy(), task.split.numpy())


def trajectory_ids(task: Task) -> pd.Series:
    """Of each check-in: the source's own, or else `USER_N` for that user's Nth."""
    checkins, user = task.city.checkins, task.log.user.numpy()
    if SOURCE_TRAJECTORY in checkins:
        return checkins[SOURCE_TRAJECTORY].astype("string")
    number = trajectory_numbers(task)
    nth = pd.Series(number - number[np.searchsorted(user, user)] + 1)
    return checkins[USER].astype("string") + "_" + nth.astype("string")


def plain_numbers(values: np.ndarray) -> np.ndarray:
    """Whole numbers without a decimal point."""
    return values if (values % 1).any() else values.astype("int64")


def about_test_targets(task: Task) -> pd.DataFrame:
    """Each test target, with all that the breakdowns group by."""
    queries, log, rows = task.queries("test"), task.log, target_rows(task, "test")
    targets, train = queries.targets, log[task.train.nonzero()[:, 0]]
    number = trajectory_numbers(task)
    latest = log.place[queries.visible[queries.end - 1]]
    return pd.DataFrame(
        {
            USER: task.user_ids[targets.user.numpy() - 1],
            TIME: plain_numbers(targets.time.numpy()),
            PLACE: task.place_ids[targets.place.numpy() - 1],
            TARGET: target_ids(task, "test"),
            "user_activity": train.user.bincount(minlength=len(task.user_ids) + 1)[targets.user].numpy(),
            "trajectory_length": rows - np.searchsorted(number, number[rows]),
            "history_length": (queries.end - queries.begin).numpy(),
            "place_popularity": train.place.bincount(minlength=len(task.place_ids) + 1)[targets.place].numpy(),
            "hour": (targets.local_time // 3600 % 24).long().numpy(),
            "distance_km": _km(task.position[latest], task.position[targets.place]),
        }
    )


def _km(one: torch.Tensor, other: torch.Tensor) -> np.ndarray:
    return arc_km(torch.linalg.vector_norm(one.double() - other.double(), dim=1).numpy()).round(3)
