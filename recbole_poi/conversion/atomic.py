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

from recbole_poi.conversion.exported import export_in
from recbole_poi.conversion.formats import COLUMN_NAMES
from recbole_poi.conversion.layout import plain
from recbole_poi.conversion.places import YES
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
    PUBLIC,
    SPLIT,
    SPLITS,
    TIME,
    TRAJECTORY,
    USER,
)
from recbole_poi.files import whole_file

UNVISITED = "unvisited.item"

_BLOCK_ROWS = 1 << 19
_FEATURES = (LATITUDE, LONGITUDE, CATEGORY)
_OF_PLACES = [*_FEATURES, NAME, PUBLIC]
_SETTING = {USER: "USER_ID_FIELD", PLACE: "ITEM_ID_FIELD", TIME: "TIME_FIELD"}

logger = logging.getLogger(__name__)


@dataclass
class City:
    """A data set as two tables, and the record of where it came from."""

    checkins: pd.DataFrame
    places: pd.DataFrame
    record: dict[str, Any] = field(default_factory=dict)
    more_places: pd.DataFrame | None = None  # which lists may offer, and which no evaluation ranks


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
    quoted = text.str.contains(r'["\t\r\n]')
    text[quoted] = '"' + text[quoted].str.replace('"', '""') + '"'
    codes = tokens.codes.to_numpy(np.int32) % len(text)  # a missing value's -1 becomes the empty text
    return pa.DictionaryArray.from_arrays(codes, pa.chunked_array(pa.array(text)).combine_chunks())


@dataclass(frozen=True)
class Dialect:
    """How atomic files that were made elsewhere are written."""

    names: dict[str, str] = field(default_factory=dict)  # of the user, the place and the time, by our name
    separator: str = "\t"


def read_city(folder: Path, parts: Sequence[str] | None = None, dialect: Dialect | None = None) -> City:
    """Read `D.inter` and any `D.item`, or with `parts` the three files `D.PART.inter` as train, valid and test."""
    record = read_record(folder)
    if exported := export_in(folder):  # its three parts hold only the targets
        record, parts = {"exported_protocol": exported.protocol}, None
    dialect = Dialect() if record or dialect is None else dialect
    item_file = folder / f"{folder.name}.item"
    listed = _read(item_file, [PLACE], _OF_PLACES, dialect) if record or item_file.exists() else pd.DataFrame()
    lacking = [name for name in _FEATURES if name not in listed]
    paths = [folder / f"{folder.name}.{part}.inter" for part in parts] if parts else [folder / f"{folder.name}.inter"]
    tables = [_read(path, [USER, PLACE, TIME], [OFFSET, SPLIT, TRAJECTORY, *lacking], dialect) for path in paths]
    in_files = tables[0].attrs | listed.attrs
    if parts:
        tables = [table.assign(split=split) for table, split in zip(tables, SPLITS, strict=True)]
    checkins = pd.concat(tables, ignore_index=True)
    places = _places(listed, checkins)
    checkins = checkins.drop(columns=lacking, errors="ignore")
    checkins.attrs = places.attrs = {}
    for fault, ids in (
        ("is listed twice", places[PLACE][places[PLACE].duplicated()]),
        ("has impossible coordinates", places[PLACE][(places[LATITUDE].abs() > 90) | (places[LONGITUDE].abs() > 180)]),
        ("has check-ins but no row", checkins[PLACE][~checkins[PLACE].isin(places[PLACE])]),
    ):
        if len(ids):
            raise malformed(item_file, f"the place {ids.iloc[0]!r} {fault}")
    if SPLIT in checkins and not checkins[SPLIT].isin(SPLITS).all():
        raise malformed(folder / f"{folder.name}.inter", "a split is not train, valid or test")
    if OFFSET not in checkins:
        zone = checkin_zones(places, pd.Index(places[PLACE]).get_indexer(checkins[PLACE]))
        checkins[OFFSET] = offsets_at(checkins[TIME].to_numpy(), zone)
    if not record and places[LATITUDE].notna().any():
        _warn_of_clock(folder, checkins)
    renamed = {name: in_files[name] for name in _FEATURES if in_files.get(name, name) != name}
    more = None
    if record and (folder / UNVISITED).is_file():
        more = _places(_read(folder / UNVISITED, [PLACE], _OF_PLACES, dialect), checkins)
    return City(checkins, places, record | ({"columns": renamed} if renamed else {}), more)


def _places(places: pd.DataFrame, checkins: pd.DataFrame) -> pd.DataFrame:
    """The places of `D.item`, with what their first check-ins add. Without coordinates there, it need not list all."""
    if LATITUDE not in places or CATEGORY in checkins:
        first = checkins.drop_duplicates(PLACE).filter([PLACE, *_FEATURES])
        places = first if places.empty else places.merge(first, "left" if LATITUDE in places else "right", PLACE)
    if LATITUDE not in places or LONGITUDE not in places:
        places = places.assign(**{LATITUDE: np.nan, LONGITUDE: np.nan})
    category = places[CATEGORY].fillna("").replace("", NO_CATEGORY) if CATEGORY in places else NO_CATEGORY
    named = {NAME: places[NAME].fillna("")} if NAME in places else {}
    public = {PUBLIC: places[PUBLIC].str.lower().isin(YES)} if PUBLIC in places else {}
    return places[[PLACE, LATITUDE, LONGITUDE]].assign(**{CATEGORY: category}, **named, **public).reset_index(drop=True)


def _warn_of_clock(folder: Path, checkins: pd.DataFrame) -> None:
    """Atomic files made elsewhere have not met the check of `convert`."""
    sample = checkins.take(sample_rows(np.ones(len(checkins), bool)))
    if night := busy_night(pd.factorize(sample[USER])[0], (sample[TIME] + 60 * sample[OFFSET]).to_numpy()):
        logger.warning(
            "The clock of %s looks hours off: %s. Pass the files through `convert` with --shift_hours=%d.",
            *(folder, night, night.shift),
        )


def _read(path: Path, required: list[str], optional: list[str], dialect: Dialect) -> pd.DataFrame:
    """The columns under our names. `attrs` has the file's name of each."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Make the data set with `recbole-poi convert`.")
    parsing = pyarrow.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True)
    try:
        with pyarrow.csv.open_csv(path, parse_options=parsing) as reader:
            columns = _find_columns(path, reader.schema.names, required, optional, dialect)
        types = {cell: pa.float64() if name in FLOAT_COLUMNS else pa.string() for name, cell in columns.items()}
        converting = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
        table = pyarrow.csv.read_csv(path, parse_options=parsing, convert_options=converting)
    except MemoryError:
        raise
    except (pa.ArrowException, KeyError, UnicodeError) as error:
        raise malformed(path, str(error)[:200]) from None
    frame = table.rename_columns(list(columns)).to_pandas()
    if frame.empty:
        raise malformed(path, "it has no rows")
    for name in frame.columns.intersection([USER, PLACE, *FLOAT_COLUMNS]):
        empty = ~np.isfinite(frame[name]) if name in FLOAT_COLUMNS else frame[name] == ""
        if empty.any():
            raise malformed(path, f"row {empty.argmax() + 1} has no {name}")
    frame.attrs = {name: cell.partition(":")[0] for name, cell in columns.items()}
    return frame


def _find_columns(
    path: Path, header: list[str], required: list[str], optional: list[str], dialect: Dialect
) -> dict[str, str]:
    """The header's cell for each of our names. A place's features may have any name that `convert` knows."""
    cells = {cell.partition(":")[0]: cell for cell in header}
    plain_cells = {plain(name): cell for name, cell in cells.items()}
    columns = {}
    for name in required:
        if (wanted := dialect.names.get(name, name)) not in cells:
            mend = "Check field_separator." if len(header) == 1 else f"Name that column with {_SETTING[name]}."
            raise InputError(f"{path} has no {wanted} column. Its columns are: {', '.join(cells)[:300]}. {mend}")
        columns[name] = cells[wanted]
    for name in optional:
        usual = [plain_cells.get(each) for each in COLUMN_NAMES[name]] if name in (*_FEATURES, NAME) else []
        if cell := next((cell for cell in (cells.get(name), *usual) if cell and cell not in columns.values()), None):
            columns[name] = cell
    return columns
