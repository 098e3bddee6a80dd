"""JSON Lines: a record for each target, which holds all that it may see and nothing of its answer."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_poi.data.targets import target_rows
from recbole_poi.data.task import Task
from recbole_poi.exchange.tables import as_text, histories, joined, places_table, write_lines
from recbole_poi.fields import OFFSET, PLACE, SPLIT, SPLITS, TARGET, TIME, TRAJECTORY, USER
from recbole_poi.files import naming, private_file
from recbole_poi.settings.merge import Settings

_ANSWERS, _DATA = "answers.jsonl", ["checkins.parquet", "places.parquet"]


def names(dataset: str) -> tuple[list[str], list[str]]:
    return [*(f"{split}.jsonl" for split in SPLITS), _ANSWERS, *_DATA], _DATA


def write(folder: Path, dataset: str, task: Task, checkins: pd.DataFrame, settings: Settings) -> None:
    # Under any other protocol, a target's trajectory would tell whether a day has passed.
    trajectory = [TRAJECTORY] * (task.protocol.name == "trajectory")
    seen = joined("{", _members(checkins, [PLACE, TIME, OFFSET, *trajectory]), "}")
    known = [TARGET, SPLIT, USER, *trajectory, *[TIME, OFFSET] * settings["target_time"]]

    def records(split: str) -> Iterator[pa.Array]:
        rows = target_rows(task, split)
        # A train query's log holds only the train check-ins.
        text = seen.filter(pa.array(task.train.numpy())) if split == "train" else seen
        about = _members(checkins.iloc[rows], known)
        for part, history in histories(task.queries(split), text, settings["MAX_ITEM_LIST_LENGTH"], ","):
            yield joined("{", about[part], ',"history":[', history, "]}\n")

    for split in SPLITS:
        write_lines(folder / f"{split}.jsonl", records(split))
    answers = (_members(checkins.iloc[target_rows(task, split)], [TARGET, PLACE]) for split in SPLITS)
    write_lines(folder / _ANSWERS, (joined("{", each, "}\n") for each in answers))
    for name, table in zip(_DATA, (checkins, places_table(task)), strict=True):
        with naming(folder / name):
            table.to_parquet(private_file(folder / name), index=False)


def _members(table: pd.DataFrame, columns: list[str]) -> pa.Array:
    """Each row as `"column":value,...`."""
    parts: list[pa.Array | str] = []
    for name in columns:
        parts += ["," * bool(parts) + f'"{name}":', _values(table[name])]
    return joined(*parts)


def _values(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "if":
        return as_text(column.to_numpy())
    if column.name == TARGET:  # ours need no escapes
        return joined('"', as_text(column), '"')
    code, texts = pd.factorize(column)
    return as_text(np.array([json.dumps(text) for text in texts], dtype=object)).take(code)
