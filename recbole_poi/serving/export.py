"""Streaming lists to a file, whole or not at all."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_poi.errors import InputError
from recbole_poi.files import as_csv, whole_file

_TEXT_COLUMNS = dict.fromkeys(("user", "place", "name", "category"), "string")


def write_lists(parts: Iterator[pd.DataFrame], path: Path) -> None:
    """Write CSV or Parquet, by the path's ending."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise InputError(f"--output={path} must end in .csv or .parquet.")
    first = next(parts).astype(_TEXT_COLUMNS)
    with whole_file(path) as scratch:
        if kind == ".csv":
            with scratch.open("wb") as file:
                for part in chain([first], parts):
                    file.write(as_csv(part, header=part is first))
        else:
            schema = pa.Schema.from_pandas(first, preserve_index=False)
            with pyarrow.parquet.ParquetWriter(scratch, schema) as writer:
                for part in chain([first], parts):
                    writer.write_table(pa.Table.from_pandas(part.astype(_TEXT_COLUMNS), schema, preserve_index=False))
