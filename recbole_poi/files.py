"""Finding the shipped settings, and writing files whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"


def scratch_name(path: Path) -> Path:
    """A hidden name beside `path` that no other process uses."""
    return path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with whole_file(path) as scratch:
        as_spreadsheet_text(table).to_csv(scratch, index=False)


def as_spreadsheet_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        text = table[name].astype("string")
        formula = text.str.match(r"\s*[=+\-@]") & ~text.str.fullmatch(r"-?\d+(\.\d+)?")
        table[name] = text.mask(formula.fillna(False), "'" + text)
    return table


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def table_hash(*tables: pd.DataFrame) -> str:
    """A hash of the tables' values, in order."""
    digest = hashlib.sha256()
    for table in tables:
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()
