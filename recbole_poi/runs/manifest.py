"""`run.json`, the mark of a run folder."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from recbole_poi.conversion.record import Record
from recbole_poi.errors import InputError

FORMAT_VERSION = 2


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Protocol(_Strict):
    name: Literal["per_user", "temporal", "trajectory", "leave_one_out", "given"]
    ratios: list[float] | None
    files_split: bool
    valid_from_train: bool = False
    out_of_order: bool = False


class _Removed(_Strict):
    checkins: int
    users: int
    places: int


class _Data(Record):
    protocol: _Protocol
    filter_removed: _Removed
    fingerprint: str
    # Once users have been forgotten:
    categories: list[str] = []
    centre: list[float] | None = None


class _Manifest(_Strict):
    format_version: PositiveInt
    finished: bool
    data: _Data
    files: dict[str, str]  # SHA-256 by name
    code: dict[str, str] = {}  # format 1 has none
    forgotten: list[str] = []  # a hash of each user who is to stay out


def is_manifest(path: Path) -> bool:
    """Whether we wrote this file, even if it has been damaged since."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return all(key in start for key in (b'"format_version"', b'"finished"', b'"data"'))


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] <= FORMAT_VERSION:
            _Manifest.model_validate(manifest)
            return {"code": {}} | manifest
    except ValueError, KeyError, TypeError, RecursionError:
        raise damaged(path) from None
    raise InputError(
        f"{path.parent} has format version {manifest['format_version']}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade recbole-poi."
    )


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or edited. Restore it, or run again with --overwrite.")
