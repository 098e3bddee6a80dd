"""Finding the shipped settings, and writing files whole or not at all."""

import csv
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

PathLike = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"


def private_folder(path: Path) -> Path:
    """Make a folder for its owner alone, since ours hold location histories. One that exists is left as it is."""
    with naming(path):
        path.resolve().mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    path.touch(mode=0o600)
    return path


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file a failed write concerns. The system does not, when the disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and path.name not in str(error.filename)):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for its owner alone, that replaces `path` only once the block has finished."""
    scratch = private_folder(path.parent) / f".{uuid.uuid4().hex[:8]}.{path.name}"
    try:
        with naming(path):
            yield private_file(scratch)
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
        scratch.write_bytes(as_csv(table))


def as_csv(table: pd.DataFrame, header: bool = True) -> bytes:
    """CSV in which text stays text: what a spreadsheet would run as a formula gets a leading apostrophe."""
    table, returns = table.copy(), False
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        text = table[name].astype("string")
        formula = text.str.match(r"\s*[=+\-@]") & ~text.str.fullmatch(r"-?\d+(\.\d+)?")
        table[name] = text.mask(formula.fillna(False), "'" + text)
        returns |= text.str.contains("\r", regex=False).any()
    # Python leaves a carriage return unquoted, and it would split its row.
    quoting = csv.QUOTE_ALL if returns else csv.QUOTE_MINIMAL
    return table.to_csv(index=False, header=header, quoting=quoting).encode()


def unescaped(text: pd.Series) -> pd.Series:
    """Without the apostrophe that `as_csv` adds."""
    return text.mask(text.str.match(r"'\s*[=+\-@]"), text.str.slice(1))


def sha256(path: Path, opener: Callable[..., Any] = open) -> str:
    with opener(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def table_hash(*tables: pd.DataFrame) -> str:
    """A hash of the tables' values, in order."""
    digest = hashlib.sha256()
    for table in tables:
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()
