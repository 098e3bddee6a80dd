"""Finding the atomic files that `--dataset` names, and making them if they are not there."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_poi.conversion.convert import READER_VERSION, dataset_folder, lock, write_dataset
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.public import PUBLIC, publisher_file
from recbole_poi.conversion.record import is_ours, read_record
from recbole_poi.conversion.sources import Sources, source_hashes
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PathLike
from recbole_poi.staging import COMMITTED

DEMO = "demo"

logger = logging.getLogger(__name__)


def locate(dataset: str, data_path: PathLike, source: Sources | None, options: Options, overwrite: bool) -> Path:
    """The data set's folder: converted from `source`, else as it stands, else generated or fetched."""
    folder = dataset_folder(data_path, dataset)
    if source is None and options.given():
        raise InputError(f"--{next(iter(options.given()))} says how to convert a file. Give the file with --source.")
    being_replaced = (folder / COMMITTED).exists()  # then the lock waits for it, or finishes it
    if not being_replaced and _is_current(folder, source, options, overwrite):
        return folder
    if not being_replaced and source is None and dataset not in (DEMO, *PUBLIC):
        converted = {path.parent.name for path in folder.parent.glob("*/*.inter")}
        mend = f"There is no {folder}: make it with `recbole-poi convert` or --source=FILE."
        raise unknown("dataset", dataset, {DEMO, *PUBLIC, *converted}, mend)
    with lock(folder):
        if _is_current(folder, source, options, overwrite):  # another process made it while we waited
            return folder
        if source is not None:
            if is_ours(folder) and not overwrite:
                raise InputError(
                    f"{folder} was made from another source or with other options. Add --overwrite to replace it, "
                    "or choose another --dataset."
                )
            made = write_dataset(source, folder, options, overwrite)
        elif dataset == DEMO:
            made = write_dataset(synthetic_city(), folder, options, overwrite=False, synthetic=True)
        else:
            with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
                made = write_dataset(publisher_file(dataset, folder.parent, Path(scratch)), folder, options, False)
    logger.info("%s", made)
    return folder


def _exists(folder: Path) -> bool:
    return any(folder.glob("*.inter"))


def _is_current(folder: Path, source: Sources | None, options: Options, overwrite: bool) -> bool:
    if source is None:
        return _exists(folder)
    record = read_record(folder)
    if not (_exists(folder) and is_made_from(record, source, options)):
        return False
    outdated = record.get("reader_version") != READER_VERSION
    if outdated and not overwrite:
        logger.warning(
            "An older release converted %s, and this one may read the source otherwise: see the changelog. "
            "--overwrite converts it again.",
            folder,
        )
    return not (outdated and overwrite)


def is_made_from(record: dict[str, Any], source: Sources, options: Options) -> bool:
    return record.get("sources") == source_hashes(source) and record.get("options") == options.given()
