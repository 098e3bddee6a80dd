"""`--init_from`: another run's HabitRec as the start of this one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.data.protocols import TEST
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.fields import LATITUDE, LONGITUDE
from recbole_poi.geo import to_cartesian
from recbole_poi.models import registry
from recbole_poi.runs.folder import REFIT_WEIGHTS, SEEN, START_WEIGHTS, WEIGHTS, RunFolder
from recbole_poi.runs.moving import Ids, Mover
from recbole_poi.runs.seen import count_seen, inherited_marks, marks_of
from recbole_poi.settings.merge import Settings
from recbole_poi.tensor_file import load_tensors, save_tensors

MODEL = "HabitRec"
_SHAPE = ("embedding_size", "hidden_size", "recent_checkins", "target_time")
_SAME_PLACE_KM = 0.01


@dataclass(frozen=True)
class Start:
    weights: dict[str, Tensor]  # moved to this task
    marks: Tensor  # of all check-ins that they have seen
    about: dict[str, Any]  # for the result

    def write(self, folder: RunFolder) -> None:
        save_tensors(folder / START_WEIGHTS, self.weights)
        save_tensors(folder / SEEN, {"marks": self.marks}, self.about)

    @classmethod
    def kept_in(cls, folder: RunFolder) -> Start | None:
        """That of an unfinished run."""
        if SEEN not in folder.manifest()["files"]:
            return None
        tensors, about = load_tensors(folder.checked(SEEN))
        return cls(load_tensors(folder / START_WEIGHTS)[0], tensors["marks"], about)

    @classmethod
    def of(cls, source: RunFolder, settings: Settings, task: Task) -> Start:
        stored, before = source.settings(), source.task()
        # Valid chose the epoch, so the held-out weights have seen it too.
        marks = marks_of(before, (before.split != TEST) | stored["refit"])
        marks = torch.cat([inherited_marks(source), marks], 1)
        if seen := count_seen(marks_of(task, ~task.train), marks):
            raise InputError(
                f"The weights in {source.path} have seen {seen:,} of this task's valid and test check-ins, so its "
                "figures would be too high. Start from another city's run, or from one on earlier check-ins."
            )
        weights = load_tensors(source.checked(REFIT_WEIGHTS if stored["refit"] else WEIGHTS))[0]
        same = _same_places(before, task)
        old, new = Ids.of(before), Ids.of(task)
        new = new._replace(places=new.places.where(same, None))
        if not same.any():
            new = new._replace(categories=pd.Index([None] * len(new.categories)))
        about = {"dataset": stored["dataset"], "run": source.identity(), "places_matched": int(same.sum())}
        return cls(Mover(settings, registry.built_in(MODEL), before).move(weights, old, new), marks, about)


def started_from(folder: RunFolder) -> str | None:
    """The identity of the run whose weights this one started from."""
    return load_tensors(folder.checked(SEEN))[1]["run"] if SEEN in folder.manifest()["files"] else None


def settings_to_keep(source: RunFolder, asked: Settings) -> Settings:
    """Those that the weights in `source` fix. What is `asked` for must agree."""
    stored = source.settings()
    for name in (stored["model"], registry.find(asked.get("model", MODEL)).name):
        if name != MODEL:
            raise InputError(
                f"--init_from takes {MODEL} alone, not {name}: other models know places only by their ids."
            )
    kept = {key: stored[key] for key in _SHAPE}
    for key, value in kept.items():
        # Whether the target's time is given is the task, which no start may change unasked.
        if (wanted := asked.get(key, False if key == "target_time" else value)) != value:
            raise InputError(f"The run in {source.path} has {key}={value}, not {wanted}. Give --{key}={value}.")
    return kept | {"model": MODEL}


def _same_places(before: Task, task: Task) -> np.ndarray:
    """Which of the task's places the other has, under that id and at that spot; none, if most shared ids are not."""
    index = before.place_ids.get_indexer(task.place_ids)
    there, here = (to_cartesian(each.city.places[LATITUDE], each.city.places[LONGITUDE]) for each in (before, task))
    same = (index >= 0) & (np.linalg.norm(there[index] - here, axis=1) < _SAME_PLACE_KM)
    return same & (2 * same.sum() > (index >= 0).sum())
