"""RecBole's benchmark files for sequential models, with a row for each target, and the settings that read them."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from recbole_poi.conversion.atomic import write_atomic
from recbole_poi.data.targets import target_rows
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.exchange.tables import as_text, histories, joined, places_table, write_lines
from recbole_poi.fields import PLACE, SPLITS, TARGET, TIME, USER
from recbole_poi.files import write_text
from recbole_poi.settings.merge import Settings

_LIST, _SEPARATORS = f"{PLACE}_list", " |;,\x1f"


def names(dataset: str) -> tuple[list[str], list[str]]:
    data = [f"{dataset}.inter", f"{dataset}.item"]
    return [*data, *(f"{dataset}.{split}.inter" for split in SPLITS), f"{dataset}.yaml"], data


def write(folder: Path, dataset: str, task: Task, checkins: pd.DataFrame, settings: Settings) -> None:
    signs, cap = set("".join(task.place_ids.tolist())), settings["MAX_ITEM_LIST_LENGTH"]
    separator = next((sign for sign in _SEPARATORS if sign not in signs), None)
    if separator is None:
        raise InputError("The places' ids hold every sign that could separate them in a list. Use --layout=jsonl.")
    write_atomic(folder / f"{dataset}.inter", checkins.drop(columns=TARGET))
    write_atomic(folder / f"{dataset}.item", places_table(task))
    user, place, time = (as_text(checkins[name]) for name in (USER, PLACE, TIME))
    cell = _quoted if not signs.isdisjoint('"\t\r\n') else lambda text: text

    def lines(split: str) -> Iterator[pa.Array]:
        rows = target_rows(task, split)
        answer = joined(cell(place.take(rows)), "\t", time.take(rows), "\t", as_text(checkins[TARGET].iloc[rows]))
        who, text = _quoted(user.take(rows)), place.filter(pa.array(task.train.numpy())) if split == "train" else place
        for part, history in histories(task.queries(split), text, cap, separator):
            yield joined(who[part], "\t", cell(history), "\t", answer[part], "\n")

    header = f"{USER}:token\t{_LIST}:token_seq\t{PLACE}:token\t{TIME}:float\t{TARGET}:token\n"
    for split in SPLITS:
        write_lines(folder / f"{dataset}.{split}.inter", lines(split), header)
    for_recbole = {
        "benchmark_filename": list(SPLITS),
        "load_col": {"inter": [USER, _LIST, PLACE], "item": [PLACE]},
        "alias_of_item_id": [_LIST],
        "seq_separator": separator,
        "MAX_ITEM_LIST_LENGTH": cap,
    }
    write_text(folder / f"{dataset}.yaml", yaml.safe_dump(for_recbole, sort_keys=False))


def _quoted(text: pa.Array) -> pa.Array:
    """Where pandas, which RecBole reads with, needs it."""
    needed = pc.match_substring_regex(text, r'["\t\r\n]')
    return pc.if_else(needed, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
