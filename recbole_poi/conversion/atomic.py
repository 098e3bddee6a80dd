"""Writing and reading RecBole's atomic files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_poi.conversion.record import malformed, read_record
from recbole_poi.conversion.rhythm import busy_night, sample_rows
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.zones import checkin_zones, offsets_at
from recbole_poi.errors import InputError
from recbole_poi.fields import (
    CATEGORY,
    FLOAT_COLUMNS,
    LATITUDE,
    LONGITUDE,
    NAME,
    NO_CATEGORY,
    OFFSET,
    PLACE,
    SPLIT,
    SPLITS,
    TIME,
    TRAJECTORY,
    USER,
)
from recbole_poi.files import whole_file

_BLOCK_ROWS = 1 << 19

logger = logging.getLogger(__name__)


@dataclass
class City:
    """A data set as two tables, and the record of where it came from."""

    checkins: pd.DataFrame
    places: pd.DataFrame
    record: dict[str, Any] = field(default_factory=dict)


def write_atomic(path: Path, table: pd.DataFrame) -> None:
    """Tab-separated UTF-8, with quotation marks only where pandas, which RecBole reads with, needs them."""
    header = [f"{name}:{'float' if name in FLOAT_COLUMNS else 'token'}" for name in table]
    columns = [_spelled(table[name]) for name in table]
    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.write(("\t".join(header) + "\n").encode())
        for start in range(0, len(table), _BLOCK_ROWS):
            cells = [column[start : start + _BLOCK_ROWS].cast(pa.string()) for column in columns]
            lines = pc.binary_join_element_wise(*cells, "\t")
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")


def _spelled(column: pd.Series) -> pa.Array:
    if column.name in FLOAT_COLUMNS:
        values = column.to_numpy(float)
        return pa.array(values.astype(np.int64) if (values % 1 == 0).all() else values)
    tokens = column.astype("category").cat
    text = pd.concat([pd.Series(tokens.categories, dtype=TEXT), pd.Series([""], dtype=TEXT)], ignore_index=True)
    text = text.mask(text.str.contains(r'["\t\r\n]'), '"' + text.str.replace('"', '""') + '"')
    codes = tokens.codes.to_numpy(np.int32) % len(text)  # a missing value's -1 becomes the empty text
    return pa.DictionaryArray.from_arrays(codes, pa.chunked_array(pa.array(text)).combine_chunks())


def read_city(folder: Path, parts: Sequence[str] | None = None) -> City:
    """Read `D.inter` and `D.item`, or with `parts` the three files `D.PART.inter` as train, valid and test."""
    optional = [OFFSET, SPLIT, TRAJECTORY]
    if parts:
        paths = [folder / f"{folder.name}.{part}.inter" for part in parts]
        tables = [_read(path, [USER, PLACE, TIME], optional) for path in paths]
        checkins = pd.concat([table.assign(split=split) for table, split in zip(tables, SPLITS, strict=True)])
    else:
        checkins = _read(folder / f"{folder.name}.inter", [USER, PLACE, TIME], optional)
    item_file = folder / f"{folder.name}.item"
    places = _read(item_file, [PLACE, LATITUDE, LONGITUDE], [CATEGORY, NAME])
    places[CATEGORY] = places[CATEGORY].replace("", NO_CATEGORY) if CATEGORY in places else NO_CATEGORY
    for fault, ids in (
        ("is listed twice", places[PLACE][places[PLACE].duplicated()]),
        ("has impossible coordinates", places[PLACE][(places[LATITUDE].abs() > 90) | (places[LONGITUDE].abs() > 180)]),
        ("has check-ins but no row", checkins[PLACE][~checkins[PLACE].isin(places[PLACE])]),
    ):
        if len(ids):
            raise malformed(item_file, f"the place {ids.iloc[0]!r} {fault}")
    if SPLIT in checkins and not checkins[SPLIT].isin(SPLITS).all():
        raise malformed(folder / f"{folder.name}.inter", "a split is not train, valid or test")
    checkins, record = checkins.reset_index(drop=True), read_record(folder)
    if OFFSET not in checkins:
        zone = checkin_zones(places, pd.Index(places[PLACE]).get_indexer(checkins[PLACE]))
        checkins[OFFSET] = offsets_at(checkins[TIME].to_numpy(), zone)
    if not record:
        _warn_of_clock(folder, checkins)
    return City(checkins, places, record)


def _warn_of_clock(folder: Path, checkins: pd.DataFrame) -> None:
    """Atomic files made elsewhere have not met the check of `convert`."""
    sample = checkins.take(sample_rows(np.ones(len(checkins), bool)))
    if night := busy_night(pd.factorize(sample[USER])[0], (sample[TIME] + 60 * sample[OFFSET]).to_numpy()):
        logger.warning(
            "The clock of %s looks hours off: %s. Pass the files through `convert` with --shift_hours=%d.",
            *(folder, night, night.shift),
        )


def _read(path: Path, required: list[str], optional: list[str]) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Make the data set with `recbole-poi convert`.")
    types = {
        f"{name}:{'float' if name in FLOAT_COLUMNS else 'token'}": pa.float64()
        if name in FLOAT_COLUMNS
        else pa.string()
        for name in required + optional
    }
    try:
        table = pyarrow.csv.read_csv(
            path,
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t", newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        )
        table = table.select([name for name in types if name in table.column_names])
    except MemoryError:
        raise
    except (pa.ArrowException, KeyError, UnicodeError) as error:
        raise malformed(path, str(error)[:200]) from None
    frame = table.rename_columns([name.split(":")[0] for name in table.column_names]).to_pandas()
    for name in required:
        if name not in frame:
            raise malformed(path, f"it has no {name} column")
    if frame.empty:
        raise malformed(path, "it has no rows")
    for name in frame.columns.intersection([USER, PLACE, *FLOAT_COLUMNS]):
        empty = ~np.isfinite(frame[name]) if name in FLOAT_COLUMNS else frame[name] == ""
        if empty.any():
            raise malformed(path, f"row {empty.argmax() + 1} has no {name}")
    return frame
