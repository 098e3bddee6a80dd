"""Marks of the check-ins that some weights have seen, by which a later task's held-out rows are recognised."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.data.task import Task
from recbole_poi.fields import LATITUDE, LONGITUDE, PLACE, TIME, USER
from recbole_poi.runs.folder import SEEN, RunFolder
from recbole_poi.tensor_file import load_tensors

_BY_CHANCE = 0.01  # different people do check in at one place in one second, but not this share of them


def marks_of(task: Task, rows: Tensor) -> Tensor:
    """[2, rows]: hashes of the user, place and time, and, for data under other ids, of the time and the spot."""
    checkins = task.city.checkins[rows.numpy()]
    time = checkins[TIME].to_numpy().round()
    spot = task.city.places[[LATITUDE, LONGITUDE]].to_numpy()[task.log.place[rows].numpy() - 1].round(3)
    by_ids = pd.DataFrame({USER: checkins[USER].to_numpy(object), PLACE: checkins[PLACE].to_numpy(object), TIME: time})
    tables = by_ids, pd.DataFrame(np.column_stack([time, spot]))
    return torch.from_numpy(np.stack([pd.util.hash_pandas_object(each, index=False) for each in tables]).view(np.int64))


def inherited_marks(folder: RunFolder) -> Tensor:
    """What the weights had seen before this run started from them."""
    if SEEN not in folder.manifest()["files"]:
        return torch.zeros(2, 0, dtype=torch.long)
    return load_tensors(folder.checked(SEEN))[0]["marks"]


def count_seen(held_out: Tensor, seen: Tensor) -> int:
    by_ids, by_spot = (int(torch.isin(ours, theirs).sum()) for ours, theirs in zip(held_out, seen, strict=True))
    return max(by_ids, by_spot * (by_spot > _BY_CHANCE * held_out.shape[1]))
