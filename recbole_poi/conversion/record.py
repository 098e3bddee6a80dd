"""`source.json`: where a data set came from. It is also the mark that we made the data set."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from recbole_poi.errors import InputError
from recbole_poi.files import sha256

RECORD = "source.json"


class Record(BaseModel):
    """The parts that are read again. Atomic files made elsewhere have none."""

    model_config = ConfigDict(strict=True)

    sources: list[str] = []  # their SHA-256
    source_paths: list[str] = []
    options: dict[str, Any] = {}
    date_order: Literal["day_first", "month_first"] | None = None
    synthetic: bool = False
    exported_protocol: Literal["trajectory", "given"] | None = None
    columns: dict[str, str] = {}  # what atomic files made elsewhere call a place's features


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    try:
        record = json.loads(path.read_bytes()) if path.exists() else {}
        Record.model_validate(record)
    except ValueError, RecursionError:
        raise malformed(path, "it is not as `convert` wrote it") from None
    return record


def is_ours(folder: Path) -> bool:
    """Whether `convert` made this data set, even if its record has been damaged since."""
    path = folder / RECORD
    return path.is_file() and all(key in path.read_bytes() for key in (b'"format_version"', b'"sources"'))


def sources_like(path: Path, record: dict[str, Any]) -> list[Path]:
    """Where the record's sources were, and `path` too if it holds one of them."""
    moved = path.is_file() and sha256(path) in record.get("sources", [])
    return [*map(Path, record.get("source_paths", [])), *[path] * moved]


def malformed(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is malformed: {reason}. Make it again with `recbole-poi convert ... --overwrite`.")
