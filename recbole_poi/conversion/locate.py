"""Finding the atomic files that `--dataset` names, and making them if they are not there."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from recbole_poi.conversion.atomic import read_record
from recbole_poi.conversion.checkins import Sources
from recbole_poi.conversion.convert import dataset_folder, lock, source_hashes, write_dataset
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.public import PUBLIC, publisher_file
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PathLike

DEMO = "demo"

logger = logging.getLogger(__name__)


def locate(dataset: str, data_path: PathLike, source: Sources | None, options: Options, overwrite: bool) -> Path:
    """The data set's folder: converted from `source`, else as it stands, else generated or fetched."""
    folder = dataset_folder(data_path, dataset)
    if source is None and options.given():
        raise InputError(f"--{next(iter(options.given()))} says how to convert a file. Give the file with --source.")
    if _is_current(folder, source, options):
        return folder
    if source is None and dataset not in (DEMO, *PUBLIC):
        converted = {path.parent.name for path in folder.parent.glob("*/*.inter")}
        mend = f"There is no {folder}: make it with `recbole-poi convert` or --source=FILE."
        raise unknown("dataset", dataset, {DEMO, *PUBLIC, *converted}, mend)
    with lock(folder):
        if _is_current(folder, source, options):  # another process made it while we waited
            return folder
        if source is not None:
            if _exists(folder) and not overwrite:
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


def _is_current(folder: Path, source: Sources | None, options: Options) -> bool:
    if source is None:
        return _exists(folder)
    hashes, record = source_hashes(source), read_record(folder)
    return _exists(folder) and record.get("sources") == hashes and record.get("options") == options.given()
