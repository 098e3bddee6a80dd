"""Streaming lists to a file, whole or not at all."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_poi.errors import InputError
from recbole_poi.files import as_csv, whole_file

_TEXT_COLUMNS = ("user", "place", "name", "category", "why", "target_time")


def check_ending(path: Path, flag: str) -> None:
    if path.suffix.lower() not in (".csv", ".parquet", ".jsonl"):
        raise InputError(f"{flag}={path} must end in .csv, .parquet or .jsonl.")


def write_lists(parts: Iterator[pd.DataFrame], path: Path, flag: str = "--output") -> None:
    """Write CSV, Parquet or JSON Lines, by the path's ending."""
    check_ending(path, flag)
    parts = (part.astype({name: "string" for name in _TEXT_COLUMNS if name in part}) for part in parts)
    first, kind = next(parts), path.suffix.lower()
    with whole_file(path) as scratch:
        if kind == ".parquet":
            schema = pa.Schema.from_pandas(first, preserve_index=False)
            with pyarrow.parquet.ParquetWriter(scratch, schema) as writer:
                for part in chain([first], parts):
                    writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))
        else:
            with scratch.open("wb") as file:
                for part in chain([first], parts):
                    file.write(as_csv(part, header=part is first) if kind == ".csv" else _as_json_lines(part))


def _as_json_lines(table: pd.DataFrame) -> bytes:
    return table.to_json(orient="records", lines=True, date_format="iso").encode() if len(table) else b""
