"""`convert`: source files to a data set folder, whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from recbole_poi.conversion.account import first_checkin
from recbole_poi.conversion.atomic import UNVISITED, write_atomic
from recbole_poi.conversion.checkins import Reading, read_checkins
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.record import RECORD, is_ours
from recbole_poi.conversion.selection import areas, select
from recbole_poi.conversion.sources import Sources, list_sources, source_files, source_hashes
from recbole_poi.errors import InputError, validated
from recbole_poi.fields import LATITUDE, PLACE, USER
from recbole_poi.files import PathLike, write_csv, write_json
from recbole_poi.ownership import check_not_inputs, not_ours
from recbole_poi.printing import one_line
from recbole_poi.staging import DRAFT, commit, new_draft, remove, settle

DATA_PATH = "dataset_atomic"
REJECTS, CACHE = "rejects.csv", "cache"
READER_VERSION = 2  # rises when the same source and options may give other data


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
    duplicates: int  # rows dropped for repeating another's user, place and time
    unvisited: int  # listed places without a check-in; the folder's unvisited.item keeps them
    understood: list[str]  # how each source was read

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.folder}: {self.checkins:,} check-ins, {self.users:,} users, {self.places:,} places "
            f"(format: {', '.join(self.formats)})."
        ]
        lines += [f"  {line}" for line in self.understood]
        if self.duplicates:
            lines.append(
                f"  Dropped {self.duplicates:,} duplicate rows, which repeat another's user, place and time. "
                "--keep_duplicates keeps them."
            )
        if self.unvisited:
            lines.append(f"  Listed places that nobody has visited: {self.unvisited:,}, kept in {UNVISITED}.")
        lines += [f"  --{option} removed {count:,}" for option, count in self.deselected.items()]
        lines += [f"  rejected, {cause}: {count:,}" for cause, count in self.rejected.items()]
        lines += [f"  {self.folder / REJECTS} lists the rejected rows."] if self.rejected else []
        return "\n".join(map(one_line, lines))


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


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Held while a data set is made, so that runs started together make it once. It finishes a killed replacement."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        settle(folder, _our_files(folder))
        yield


def _our_files(folder: Path) -> list[str]:
    return [RECORD, f"{folder.name}.item", f"{folder.name}.inter", REJECTS, UNVISITED, CACHE]


def write_dataset(sources: Sources, folder: Path, options: Options, overwrite: bool, **notes: Any) -> Conversion:
    """Convert under the caller's lock. `notes` join the data set's record."""
    _check_replaceable(folder, sources, overwrite)
    exports = [source.export for source in list_sources(sources)]
    if all(exports) and exports[0]:  # its clock and its repeats were settled when it was first converted
        notes["exported_protocol"] = exports[0].protocol
        settled = {"keep_duplicates": True, "shift_hours": options.shift_hours or 0}
        reading = read_checkins(sources, options.model_copy(update=settled))
    else:
        reading = read_checkins(sources, options)
    checkins, deselected = select(reading.checkins, reading.places, options)
    places, unvisited = _visited_and_not(reading, checkins, options)
    rejected = {str(cause): int(count) for cause, count in reading.rejects["cause"].value_counts().items()}
    record = {
        "format_version": 1,
        "reader_version": READER_VERSION,
        "sources": source_hashes(sources),
        "source_paths": [str(path.resolve()) for path in source_files(sources)],
        "options": options.given(),
        "date_order": reading.date_order,
        "rejected": rejected,
        "duplicates": reading.duplicates,
        **notes,
    }
    unlocated = places[LATITUDE].isna().all()
    existed, draft = folder.exists(), new_draft(folder)
    try:
        write_atomic(draft / f"{folder.name}.inter", checkins)
        write_atomic(draft / f"{folder.name}.item", places.dropna(axis=1, how="all") if unlocated else places)
        write_json(draft / RECORD, record)
        if len(unvisited):
            write_atomic(draft / UNVISITED, unvisited)
        if rejected:
            write_csv(draft / REJECTS, reading.rejects)
        commit(folder, _our_files(folder))
    finally:
        remove(draft)
        if not existed:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()
    sizes = len(checkins), checkins[USER].nunique(), len(places)
    understood = [*reading.understood, first_checkin(checkins)]
    return Conversion(
        folder, reading.formats, *sizes, rejected, deselected, reading.duplicates, len(unvisited), understood
    )


def _visited_and_not(reading: Reading, checkins: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The places of the check-ins, and the others in the chosen area that a table of places lists."""
    places = reading.places
    visited = np.bincount(checkins[PLACE].cat.codes, minlength=len(places)) > 0
    usable = places[LATITUDE].notna().to_numpy() & (places[PLACE] != "").to_numpy(bool)
    return places[visited], places[np.all([~visited, reading.listed, usable, *areas(places, options).values()], axis=0)]


def _check_replaceable(folder: Path, sources: Sources, overwrite: bool) -> None:
    present = [path for path in folder.iterdir() if path.name != DRAFT] if folder.exists() else []
    if not present:
        return
    if not is_ours(folder):
        raise not_ours(folder, "--dataset")
    if not overwrite:
        raise InputError(f"{folder} exists. Add --overwrite to replace it, or choose another --dataset.")
    replaced = [folder / name for name in _our_files(folder)]
    check_not_inputs(replaced, source_files(sources), "--dataset")
    foreign = [path for path in (folder / CACHE).glob("*") if not path.match("*node2vec-*.npz")]
    if foreign:
        raise not_ours(foreign[0], "--dataset")
