"""RecBole's `full_sort_scores` and `full_sort_topk`."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from recbole_poi.data.log import Checkins, Queries
from recbole_poi.errors import InputError
from recbole_poi.fields import SPLITS
from recbole_poi.plugin.data import Split
from recbole_poi.training.ranking import check_scores


def full_sort_scores(uid_series: ArrayLike, model: Any, test_data: Split, device: Any = None) -> Tensor:
    """[users, places + 1]: the scores for each user's last target in `test_data`, with -inf for the padding."""
    return torch.cat(list(_scores(uid_series, model, test_data))).to(device or "cpu")


def full_sort_topk(
    uid_series: ArrayLike, model: Any, test_data: Split, k: int, device: Any = None
) -> tuple[Tensor, Tensor]:
    """The k best scores for each user's last target in `test_data`, and their places. Visited places count."""
    if not 0 < k < test_data.dataset.item_num:
        raise InputError(f"k={k}, and there are {test_data.dataset.item_num - 1} places.")
    scores, places = zip(*(part.topk(k) for part in _scores(uid_series, model, test_data)), strict=True)
    return torch.return_types.topk((torch.cat(scores).to(device or "cpu"), torch.cat(places).to(device or "cpu")))


@torch.no_grad()
def _scores(uid_series: ArrayLike, model: Any, test_data: Split) -> Iterator[Tensor]:
    built, users = test_data.for_model(model.eval()), np.asarray(uid_series).ravel()
    if not len(users) or users.dtype.kind not in "iu" or not 0 < users.min() <= users.max() < built.view.user_num:
        raise InputError("uid_series must hold users' numbers, as from `dataset.token2id(dataset.uid_field, ids)`.")
    queries = _last_queries(test_data, torch.as_tensor(users, dtype=torch.long), built.batcher.needs.target_time)
    for index in torch.arange(len(users)).split(built.batcher.scoring_size):
        scores = built.scores(built.batcher.for_scoring(queries[index])).clone()
        check_scores(scores, built.config["model"])
        scores[:, 0] = -torch.inf
        yield scores


def _last_queries(split: Split, user: Tensor, timed: bool) -> Queries:
    """Each user's last target. One who has none is asked where they go after their last check-in up to this split."""
    targets = split.task.queries(split.name)
    log = targets.log
    last = torch.searchsorted(targets.targets.user, user, right=True) - 1
    has_target = targets.targets.user[last] == user
    split_of = split.task.split[split.task.train] if split.name == "train" else split.task.split  # along `log`
    so_far = (split_of <= SPLITS.index(split.name)).nonzero()[:, 0]
    begin, end = (torch.searchsorted(log.user[so_far], user, right=right) for right in (False, True))
    if len(unanswerable := user[~has_target & ((begin == end) | timed)]):
        name = split.task.user_ids[int(unanswerable[0]) - 1]
        raise InputError(
            f"User {name!r} has no {split.name} target, and no {'time to ask about' if timed else 'history'}."
        )
    # A user's latest check-in stands in for the target that they lack: only its user is read.
    real, stand_in = astuple(targets.targets[last % len(targets)]), astuple(log[so_far[end - 1]])
    shift = len(targets.visible)
    return Queries(
        targets.log,
        torch.cat([targets.visible, so_far]),
        torch.where(has_target, targets.begin[last], begin + shift),
        torch.where(has_target, targets.end[last], end + shift),
        Checkins(*(torch.where(has_target, *pair) for pair in zip(real, stand_in, strict=True))),
    )
