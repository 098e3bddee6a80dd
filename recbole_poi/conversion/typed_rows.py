"""From a table's text to columns by role, with coordinates and times as numbers, and the words for how."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_poi.conversion.formats import SPLIT_NAMES
from recbole_poi.conversion.layout import SourceTable
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.places import check_not_swapped, main_zone, with_coordinates
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.times import Times, parse_times
from recbole_poi.conversion.zones import read_offset_column
from recbole_poi.fields import LATITUDE

ONE_USER = "me"
_DAY = 86400


@dataclass
class Log:
    """A table of check-ins. Besides its roles, `rows` has the columns `clock`, `written`, `offset` and `date_only`."""

    rows: pd.DataFrame
    date_order: str | None
    times_read_as: str


def located_rows(table: SourceTable, options: Options) -> pd.DataFrame:
    rows = with_coordinates(table.by_role())
    check_not_swapped(table.name, rows, trust_sea=LATITUDE in options.columns | options.place_columns)
    return rows


def read_logs(tables: list[SourceTable], place_tables: list[SourceTable], options: Options, located: bool) -> list[Log]:
    false_z = {table.layout.format.name for table in place_tables if table.layout.format.false_z}
    logs = [_read_log(table, options, table.layout.format.name in false_z, located) for table in tables]
    _name_splits(tables, logs)
    # TSMC2014 numbers the users of each of its two cities from 1.
    cities = [re.search(r"TSMC2014_(NYC|TKY)", table.name) for table in tables]
    if len({city[1] for city in cities if city}) > 1:
        for log, city in zip(logs, cities, strict=True):
            log.rows["user"] = (f"{city[1]}-" if city else "") + log.rows["user"]
    return logs


def _read_log(table: SourceTable, options: Options, false_z: bool, located: bool) -> Log:
    rows = located_rows(table, options)
    if "user" not in rows:
        rows["user"] = pd.Series(ONE_USER, rows.index, TEXT)
    text = rows.pop("time") if "time" in rows else rows.pop("date")
    if "date" in rows:
        day = rows.pop("date").str.replace(r" 00:00:00(\.0+)?$", "", regex=True)
        text = text.mask(text.str.match(r"\d\d?:\d\d"), day + " " + text)
    times = parse_times(text, options, table.name)
    date_only, spelled = _date_only(text, times), _spelling(text, times)
    if false_z:
        times.zone[times.zone == 0] = np.nan
    zone_of_writing = table.layout.format.utc_in
    utc = table.layout.utc if zone_of_writing is None else main_zone(rows) == zone_of_writing
    marked = ~np.isnan(times.zone)
    if (utc and not false_z) or options.timezone:  # then an offset in a time is only its spelling, and not the place's
        times.clock -= 60 * np.nan_to_num(times.zone)
        times.zone = np.where(~marked & bool(options.timezone), np.nan, 0)
    if options.shift_hours:
        times.clock += 3600 * options.shift_hours
    offset = np.full(len(rows), np.nan)
    if "offset" in rows:
        offset = read_offset_column(rows["offset"], times.clock - 60 * np.nan_to_num(times.zone), ~np.isnan(times.zone))

    unmarked = options.timezone or ("UTC" if utc and not false_z else "the clock time at each place")
    zones = ["as UTC" if times.unix else "in the zone that they name"] * int(marked.any()) + [f"as {unmarked}"] * int(
        not marked.all()
    )
    words = [f"{spelled} are read {', or else '.join(zones)}"]
    words += ["this format's Z is false"] * false_z + [(times.date_order or "").replace("_", " ")]
    words += [f"shifted by {options.shift_hours:+g} hours"] if options.shift_hours else []
    from_file = (~np.isnan(offset) | (np.nan_to_num(times.zone) != 0)).any()
    otherwise = "come from the coordinates" if located else f"are {options.timezone or 'as read'}"
    words += [f"local hours {'come from the offsets in the file' if from_file else otherwise}"]
    rows = rows.assign(clock=times.clock, written=times.zone, offset=offset, date_only=date_only)
    return Log(rows, times.date_order, "; ".join(filter(None, words)))


def _spelling(text: pd.Series, times: Times) -> str:
    example = text.iloc[np.argmax(~np.isnan(times.clock))]
    return f"{'Unix times' if times.unix else 'Times'} such as {example!r}"


def _date_only(text: pd.Series, times: Times) -> np.ndarray:
    """Rows that spell no time of day, or all rows if all are at midnight."""
    midnight = times.clock % _DAY == 0
    if not (midnight | np.isnan(times.clock)).all():
        midnight[midnight] = ~text[midnight].str.contains(":").to_numpy(bool) & (not times.unix)
    return midnight


def _name_splits(tables: list[SourceTable], logs: list[Log]) -> None:
    """Spell splits our way. Files named for train, valid and test are those splits."""
    named = [
        {SPLIT_NAMES.get(word) for word in re.split(r"[^a-z]+", Path(table.name).name.lower())} - {None}
        for table in tables
    ]
    by_name = all(len(splits) == 1 for splits in named) and len(set().union(*named)) > 1
    for table, log, splits in zip(tables, logs, named, strict=True):
        if "split" in log.rows:
            log.rows["split"] = log.rows["split"].str.lower().map(SPLIT_NAMES)
        elif by_name or (table.layout.format.files_are_splits and len(splits) == 1):
            log.rows["split"] = splits.pop()
