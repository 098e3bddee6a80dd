"""The tables that every layout starts from, in the source's own ids."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import spread, take
from recbole_poi.data.targets import plain_numbers, target_ids, target_rows, trajectory_ids
from recbole_poi.data.task import Task
from recbole_poi.fields import OFFSET, PLACE, SOURCE_TRAJECTORY, SPLIT, SPLITS, TARGET, TIME, TRAJECTORY, USER
from recbole_poi.files import as_csv, naming, private_file

_ROWS_AT_ONCE = 1 << 17


def checkins_table(task: Task) -> pd.DataFrame:
    """Every check-in in order, with its id if it is a target. It has trajectories if the source or the protocol has."""
    checkins = task.city.checkins
    table = checkins[[USER, PLACE, SPLIT]].astype("string")
    table = table.assign(**{name: plain_numbers(checkins[name].to_numpy()) for name in (TIME, OFFSET)})
    if TRAJECTORY in checkins or SOURCE_TRAJECTORY in checkins:
        table[TRAJECTORY] = trajectory_ids(task)
    ids = pd.concat([target_ids(task, split).set_axis(target_rows(task, split)) for split in SPLITS])
    return table.assign(**{TARGET: ids})


def targets_table(checkins: pd.DataFrame) -> pd.DataFrame:
    """Train's, then valid's, then test's."""
    targets = checkins[checkins[TARGET].notna()].reindex(columns=[TARGET, SPLIT, USER, TRAJECTORY, TIME, PLACE])
    return pd.concat([targets[targets[SPLIT] == split] for split in SPLITS])


def places_table(task: Task) -> pd.DataFrame:
    return task.city.places.dropna(axis=1, how="all")


def write_long_csv(path: Path, table: pd.DataFrame) -> None:
    with naming(path), private_file(path).open("wb") as file:
        for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
            file.write(as_csv(table[start : start + _ROWS_AT_ONCE], header=start == 0))


def as_text(values: pd.Series | np.ndarray) -> pa.Array:
    return pa.chunked_array(pa.array(values)).cast(pa.large_string()).combine_chunks()


def joined(*parts: pa.Array | str) -> pa.Array:
    """The texts of each row, one after another."""
    texts = (pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*texts)


def histories(queries: Queries, text: pa.Array, cap: int, separator: str) -> Iterator[tuple[slice, pa.Array]]:
    """For a few targets at a time, the `text` of the last `cap` check-ins that each sees, oldest first."""
    begin = queries.begin.maximum(queries.end - min(cap, len(queries.visible)))
    total = (queries.end - begin).cumsum(0)
    start = 0
    for size in (total // _ROWS_AT_ONCE).unique_consecutive(return_counts=True)[1].tolist():
        part = slice(start, start := start + size)
        checkin = take(queries.visible, spread(begin[part], queries.end[part])[1])
        bounds = torch.cat([total.new_zeros(1), (queries.end[part] - begin[part]).cumsum(0)])
        lists = pa.LargeListArray.from_arrays(bounds.numpy(), text.take(checkin.numpy()))
        yield part, pc.binary_join(lists, pa.scalar(separator, pa.large_string()))


def write_lines(path: Path, blocks: Iterator[pa.Array], header: str = "") -> None:
    """Each text of each block ends with its own line break."""
    with naming(path), private_file(path).open("wb") as file:
        file.write(header.encode())
        for lines in blocks:
            whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
            file.write(pc.binary_join(whole, pa.scalar("", pa.large_string()))[0].as_buffer())
