"""Ranked lists made elsewhere: checking them against a task, and finding each test target's rank in them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_poi.batches.eval_loader import visited_places
from recbole_poi.conversion.predictions import read_predictions
from recbole_poi.data.targets import target_ids, task_key
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, RANK, TARGET
from recbole_poi.files import unescaped
from recbole_poi.training.ranking import Ranks

MISSED = 1 << 62  # the rank of a target whose place is not listed
_TARGETS_AT_ONCE = 4096


class OtherTask(InputError):
    """The predictions were made for other data, or under another filter or protocol."""


@dataclass(frozen=True)
class Lists:
    # An entry for each listed place:
    target: np.ndarray  # its number among the test targets, from 0
    rank: np.ndarray
    place: np.ndarray

    @classmethod
    def read(cls, path: Path, task: Task) -> Lists:
        table = read_predictions(path)

        def refuse(wrong: np.ndarray, column: str, fault: str) -> None:
            if wrong.any():
                row, count = table[wrong].iloc[0], int(wrong.sum())
                more = f" {count - 1:,} more rows are like it." if count > 1 else ""
                raise InputError(f"{path}, line {row.name}: the {column} {row[column][:80]!r} {fault}.{more}")

        target = pd.Index(target_ids(task, "test")).get_indexer(table[TARGET].str.lower())
        if (target < 0).any():
            _check_split(path, table[TARGET][target < 0].iloc[0], task)
        refuse(target < 0, TARGET, "is no test target here. Use the ids of `export`'s targets.csv")
        rank, places = pd.to_numeric(table[RANK].astype(object), errors="coerce").to_numpy(float), len(task.place_ids)
        refuse(~np.isin(rank, np.arange(1, places + 1)), RANK, f"is not a whole number from 1, the best, to {places:,}")
        place = task.place_ids.get_indexer(table[PLACE])
        if (place < 0).any():
            place = np.where(place < 0, task.place_ids.get_indexer(unescaped(table[PLACE])), place)
        refuse(place < 0, PLACE, "is no place of this task. Use the source's own ids, of places that the filter keeps")
        for name, values in ((RANK, rank.astype(int)), (PLACE, place)):
            refuse(pd.Index(target * (places + 1) + values).duplicated(), name, "comes twice in its target's list")
        return cls(target, rank.astype(int), place + 1)

    def ranks(self, task: Task) -> Ranks:
        """As the collector gives them, and how many places each list holds: `listed`, and `new_listed` unvisited."""
        queries, width = task.queries("test"), len(task.place_ids) + 1
        count, answer = len(queries), queries.targets.place.numpy()
        rank, right = np.full(count, MISSED), self.place == answer[self.target]
        rank[self.target[right]] = self.rank[right]
        visits = []
        for index in torch.arange(count).split(_TARGETS_AT_ONCE):
            target, place = visited_places(queries[index])
            visits.append((index[target] * width + place).numpy())
        seen = np.concatenate(visits)
        visited = np.isin(self.target * width + self.place, seen)

        def per_target(entries: np.ndarray) -> np.ndarray:
            return np.bincount(self.target[entries], minlength=count)

        found = {
            "rank": rank,
            "new_rank": np.where(rank == MISSED, MISSED, rank - per_target(visited & (self.rank < rank[self.target]))),
            "candidates": np.full(count, width - 1),
            "new_candidates": width - 1 - np.bincount(seen // width, minlength=count),
            "revisit": np.isin(np.arange(count) * width + answer, seen),
            "listed": np.bincount(self.target, minlength=count),
            "new_listed": per_target(~visited),
        }
        return {name: torch.from_numpy(column) for name, column in found.items()}


def _check_split(path: Path, unknown: str, task: Task) -> None:
    split, _, rest = unknown.lower().partition("-")
    key = rest.partition("-")[0]
    if split not in ("train", "valid", "test") or len(key) != len(task_key(task)):
        return
    if key != task_key(task):
        raise OtherTask(
            f"{path} was made for another split: its target {unknown!r} has the key {key}, and those of this data "
            f"under {task.protocol} have {task_key(task)}. Give the --dataset, --protocol and filter that `export` had."
        )
    if split != "test":
        raise InputError(
            f"{path} has predictions for another split: {unknown!r} is a {split} target. Give only test's."
        )
