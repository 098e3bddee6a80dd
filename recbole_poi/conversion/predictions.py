"""Reading a file of predictions, with the readers that check-ins have."""

from pathlib import Path

import pandas as pd

from recbole_poi.conversion.layout import SourceTable, Unrecognised, plain
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.tables import read_tables
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, RANK, TARGET

ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx")

# The readers look for roles. Which role a column gets does not matter here, since all are read as text.
_ROLES = {"user": TARGET, "name": RANK, "place": PLACE}


def is_predictions(name: str) -> bool:
    """Whether a model's name is that of such a file, packed or not."""
    return ".py:" not in name and any(ending in ENDINGS for ending in Path(name.lower()).suffixes[-2:])


def read_predictions(path: Path) -> pd.DataFrame:
    """Its three columns as text, indexed by line."""
    try:
        table, *others = read_tables(path, Options(columns=_ROLES))[0]
    except Unrecognised:
        raise _wrong_columns(path) from None
    if others:
        raise InputError(f"{path} has several sheets of data. Keep only the predictions.")
    if not all(_has(table, role, name) for role, name in _ROLES.items()):
        raise _wrong_columns(path)
    if table.broken:
        line, cause, _ = table.broken[0]
        raise InputError(f"{path}, line {line}: {cause}. Each line is one {TARGET}, {RANK} and {PLACE}.")
    return pd.DataFrame({name: table.column(role) for role, name in _ROLES.items()})


def _has(table: SourceTable, role: str, name: str) -> bool:
    return plain(name) in map(plain, table.layout.header) and table.layout.is_at(role, name)


def _wrong_columns(path: Path) -> InputError:
    return InputError(
        f"{path} is no file of predictions. That has the named columns {TARGET}, {RANK} and {PLACE}, and a row for "
        "each place of each list. `export` gives the targets' ids, and `evaluate --lists` writes an example."
    )
