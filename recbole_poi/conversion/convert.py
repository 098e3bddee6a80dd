"""`convert`: source files to a data set folder, whole or not at all."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from recbole_poi.conversion.atomic import RECORD, write_atomic
from recbole_poi.conversion.checkins import Sources, list_sources, read_checkins
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.selection import select
from recbole_poi.errors import InputError, validated
from recbole_poi.fields import PLACE, USER
from recbole_poi.files import PathLike, scratch_name, sha256, table_hash, write_csv, write_json

DATA_PATH = "dataset_atomic"
REJECTS = "rejects.csv"


@dataclass(frozen=True)
class Conversion:
    """What `convert` made."""

    folder: Path
    formats: list[str]
    checkins: int
    users: int
    places: int
    rejected: dict[str, int]  # bad rows by cause; the folder's rejects.csv lists them
    deselected: dict[str, int]  # good rows by the option that removed them

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.folder}: {self.checkins:,} check-ins, {self.users:,} users, {self.places:,} places "
            f"(format: {', '.join(self.formats)})."
        ]
        lines += [f"  --{option} removed {count:,}" for option, count in self.deselected.items()]
        lines += [f"  rejected, {cause}: {count:,}" for cause, count in self.rejected.items()]
        lines += [f"  {self.folder / REJECTS} lists the rejected rows."] if self.rejected else []
        return "\n".join(lines)


def convert(
    sources: Sources, dataset: str, data_path: PathLike = DATA_PATH, *, overwrite: bool = False, **options: Any
) -> Conversion:
    """Convert files or DataFrames of check-ins, and optionally of places, to `data_path/dataset`.

    `options` are those of `recbole-poi convert`, such as `columns={"user": "who"}` or `timezone="UTC"`.
    """
    checked = validated(Options, options)
    folder = dataset_folder(data_path, dataset)
    with lock(folder):
        return write_dataset(sources, folder, checked, overwrite)


def dataset_folder(data_path: PathLike, dataset: str) -> Path:
    if not re.fullmatch(r"\w[\w .+-]*", dataset):
        raise InputError(
            f"{dataset!r} cannot name a data set. Use letters, digits, '_', '-' and '.'. "
            "A file goes in --source, and the folder of data sets in --data_path."
        )
    return Path(data_path).expanduser() / dataset


def lock(folder: Path) -> FileLock:
    """Held while a data set is made, so that runs started together make it once."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.parent / ".lock")


def source_hashes(sources: Sources) -> list[str]:
    return sorted(
        table_hash(source.astype(str)) if isinstance(source, pd.DataFrame) else sha256(source)
        for source in list_sources(sources)
    )


def write_dataset(sources: Sources, folder: Path, options: Options, overwrite: bool, **notes: Any) -> Conversion:
    """Convert under the caller's lock. `notes` join the data set's record."""
    if folder.exists() and any(folder.iterdir()):
        if not overwrite:
            raise InputError(f"{folder} exists. Add --overwrite to replace it, or choose another --dataset.")
        ours = {f"{folder.name}.inter", f"{folder.name}.item", RECORD, REJECTS, "cache"}
        inside = [path for path in list_sources(sources) if isinstance(path, Path) and _is_in(path, folder)]
        for path in inside + [path for path in folder.iterdir() if path.name not in ours]:
            raise InputError(f"Replacing {folder} would delete {path}. Move that away, or choose another --dataset.")
    reading = read_checkins(sources, options)
    checkins, deselected = select(reading.checkins, reading.places, options)
    places = reading.places[np.bincount(checkins[PLACE].cat.codes, minlength=len(reading.places)) > 0]
    rejected = {str(cause): int(count) for cause, count in reading.rejects["cause"].value_counts().items()}
    record = {
        "format_version": 1,
        "sources": source_hashes(sources),
        "options": options.given(),
        "date_order": reading.date_order,
        "rejected": rejected,
        **notes,
    }
    new, old = scratch_name(folder), scratch_name(folder)
    try:
        new.mkdir()
        write_atomic(new / f"{folder.name}.inter", checkins)
        write_atomic(new / f"{folder.name}.item", places)
        write_json(new / RECORD, record)
        if rejected:
            write_csv(new / REJECTS, reading.rejects)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for scratch in (new, old):
            shutil.rmtree(scratch, ignore_errors=True)
    return Conversion(
        folder, reading.formats, len(checkins), checkins[USER].nunique(), len(places), rejected, deselected
    )


def _is_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())
