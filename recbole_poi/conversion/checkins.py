"""From tables of text to valid check-ins and places, with an account of every row left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_poi.conversion.formats import PLACE_FILES, SPLIT_NAMES
from recbole_poi.conversion.layout import plain
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.places import at_zero, check_not_swapped, describe_places, impossible, with_coordinates
from recbole_poi.conversion.tables import Table, read_tables
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.times import parse_times
from recbole_poi.conversion.zones import read_offset_column, to_utc_and_offset, zones_at
from recbole_poi.errors import InputError, unknown
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, OFFSET, PLACE, SPLIT, TIME, TRAJECTORY, USER
from recbole_poi.files import PathLike

Sources: TypeAlias = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]

_ALWAYS_TOLERATED = 10  # bad rows, unless they are over half of the file


@dataclass
class Reading:
    checkins: pd.DataFrame  # ordered by user and time, ties as in the source; ids are categorical
    places: pd.DataFrame
    rejects: pd.DataFrame  # file, line, cause, row
    formats: list[str]
    date_order: str | None


def list_sources(sources: Sources) -> list[Path | pd.DataFrame]:
    """The DataFrames and files meant: a folder stands for its files, and a `.inter` file brings its `.item`."""
    found: list[Path | pd.DataFrame] = []
    listed: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
    for source in listed:
        if isinstance(source, pd.DataFrame):
            found.append(source)
            continue
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            notes = re.compile(r"\.|readme|licen[cs]e|.*\.(md|json)$|rejects\.csv", re.IGNORECASE)
            paths = sorted(file for file in path.iterdir() if file.is_file() and not notes.match(file.name))
        else:
            beside = path.with_suffix(PLACE_FILES.get(path.suffix, path.suffix))
            paths = [path, beside] if beside.exists() else [path]
        for file in paths:
            if not any(isinstance(other, Path) and other.samefile(file) for other in found):
                found.append(file)
    if not found:
        raise InputError(f"There is no file to read in {sources}.")
    return found


def read_checkins(sources: Sources, options: Options, known_places: pd.DataFrame | None = None) -> Reading:
    """Read and check every source.

    With `known_places`, the sources are histories for a trained model: they need no coordinates, and a column
    that `options` names may be absent.
    """
    tables = [table for source in list_sources(sources) for table in read_tables(source, options)]
    logs = [table for table in tables if "user" in table.layout.position]
    names = ", ".join(table.name for table in logs)
    if not logs:
        raise InputError(f"{tables[0].name} holds places only. Give the file of check-ins with it.")
    if known_places is None:
        _check_sources(tables, options, names)

    parts = [_typed_rows(table, options) for table in logs]
    date_order = next(filter(None, (order for _, order in parts)), None)
    rows = pd.concat(_with_splits(logs, [part for part, _ in parts]), keys=range(len(logs)))
    listed = [_located_rows(table, options) for table in tables if "user" not in table.layout.position]
    if known_places is not None:
        listed.append(known_places.rename(columns={PLACE: "place"}).astype({"place": TEXT}))
    code, ids = pd.factorize(rows["place"], sort=True)
    described = [rows.assign(code=code), *(table.assign(code=ids.get_indexer(table["place"])) for table in listed)]
    described = [table.filter(["code", LATITUDE, LONGITUDE, CATEGORY, NAME]) for table in described]
    places = describe_places(pd.concat(described, ignore_index=True), len(ids))
    places.insert(0, PLACE, ids)
    located = places[LATITUDE].notna().to_numpy()

    faults = {
        "no user id": (rows["user"] == "").to_numpy(bool),
        "no place id": (rows["place"] == "").to_numpy(bool),
        "no readable time": rows["clock"].isna().to_numpy(),
    }
    if known_places is None:
        faults["impossible coordinates"] = impossible(rows)
        faults["coordinates (0, 0)"] = at_zero(rows)
        faults["no coordinates"] = ~located[code]
    if "split" in rows:
        faults["split is not train, valid or test"] = rows["split"].isna().to_numpy()
    cause = np.select(list(faults.values()), list(range(len(faults))), -1)
    rejects = _rejects(logs, rows.index[cause >= 0], np.array(list(faults))[cause[cause >= 0]])
    _check_bad_share(names, rejects, int((cause < 0).sum()), options.max_bad_share, logs[0])
    if len(rejects):
        rows, code = rows[cause < 0], code[cause < 0]

    zone = np.full(len(places), "UTC", dtype=object)
    zone[located] = zones_at(places[LATITUDE].to_numpy()[located], places[LONGITUDE].to_numpy()[located])
    clock, written, offset = (rows[column].to_numpy() for column in ("clock", "written", "offset"))
    utc, offset = to_utc_and_offset(clock, written, offset, pd.Categorical(zone)[code], options.timezone)
    user_code, users = pd.factorize(rows["user"], sort=True)
    checkins = pd.DataFrame(
        {
            USER: pd.Categorical.from_codes(user_code, users),
            PLACE: pd.Categorical.from_codes(code, ids),
            TIME: utc,
            OFFSET: offset,
            **{name: rows[role].array for role, name in (("split", SPLIT), ("trajectory", TRAJECTORY)) if role in rows},
        }
    )
    checkins = checkins.take(np.lexsort((utc, user_code))).reset_index(drop=True)
    return Reading(checkins, places, rejects, sorted({table.layout.format.name for table in logs}), date_order)


def _check_sources(tables: list[Table], options: Options, names: str) -> None:
    headers = [name for table in tables for name in table.layout.header]
    for name in options.columns.values():
        if plain(name) not in map(plain, headers) and not name.isdigit():
            raise unknown(f"column of {names}", name, headers)
    roles = {role for table in tables for role in table.layout.position}
    if not (roles >= {LATITUDE, LONGITUDE} or "point" in roles):
        raise InputError(
            f"{names} has no latitude and longitude. Add a file of places, or name the columns with "
            "--columns=latitude=A,longitude=B."
        )


def _located_rows(table: Table, options: Options) -> pd.DataFrame:
    rows = with_coordinates(table.by_role())
    check_not_swapped(table.name, rows, trust_sea=LATITUDE in options.columns)
    return rows


def _typed_rows(table: Table, options: Options) -> tuple[pd.DataFrame, str | None]:
    """A table of check-ins with its coordinates and times as numbers, and its order of day and month."""
    rows = _located_rows(table, options)
    text = rows.pop("time") if "time" in rows else rows.pop("date")
    if "date" in rows:
        day = rows.pop("date").str.replace(r" 00:00:00(\.0+)?$", "", regex=True)
        text = text.mask(text.str.match(r"\d\d?:\d\d"), day + " " + text)
    times = parse_times(text, options, table.name)
    if table.layout.utc or options.timezone:  # then an offset in a time is only its spelling, and not the place's
        times.clock -= 60 * np.nan_to_num(times.zone)
        times.zone = np.where(np.isnan(times.zone) & bool(options.timezone), np.nan, 0)
    offset = np.full(len(rows), np.nan)
    if "offset" in rows:
        offset = read_offset_column(rows["offset"], times.clock - 60 * np.nan_to_num(times.zone), ~np.isnan(times.zone))
    return rows.assign(clock=times.clock, written=times.zone, offset=offset), times.date_order


def _with_splits(logs: list[Table], parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Spell splits our way. Files named for train, valid and test are those splits."""
    named = [
        {SPLIT_NAMES.get(word) for word in re.split(r"[^a-z]+", Path(table.name).name.lower())} - {None}
        for table in logs
    ]
    by_name = all(len(splits) == 1 for splits in named) and len(set().union(*named)) > 1
    for rows, splits in zip(parts, named, strict=True):
        if "split" in rows:
            rows["split"] = rows["split"].str.lower().map(SPLIT_NAMES)
        elif by_name:
            rows["split"] = splits.pop()
    return parts


def _rejects(logs: list[Table], where: pd.MultiIndex, causes: np.ndarray) -> pd.DataFrame:
    found = []
    for index, table in enumerate(logs):
        here = where.get_level_values(0) == index
        lines = where.get_level_values(1)[here]
        texts = map("\t".join, table.cells.loc[lines].to_numpy())
        found += [(table.name, *row) for row in sorted([*table.broken, *zip(lines, causes[here], texts, strict=True)])]
    return pd.DataFrame(found, columns=["file", "line", "cause", "row"])


def _check_bad_share(names: str, rejects: pd.DataFrame, good: int, share: float | None, table: Table) -> None:
    total = good + len(rejects)
    if not total:
        raise InputError(f"{names} has a header and no rows.")
    usual = max(table.layout.format.max_bad_share * total, min(_ALWAYS_TOLERATED, total / 2))
    if not good or len(rejects) > (usual if share is None else share * total):
        causes = rejects["cause"].value_counts()
        first = rejects[rejects["cause"] == causes.index[0]].iloc[0]
        raise InputError(
            f"{len(rejects):,} of the {total:,} rows of {names} are bad "
            f"({', '.join(f'{cause}: {count:,}' for cause, count in causes.items())}). Line {first['line']} is "
            f"{first['row'][:200]!r}. Check --format, --columns and --time_format, or raise --max_bad_share."
        )
