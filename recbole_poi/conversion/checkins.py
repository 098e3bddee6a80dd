"""From tables of text to valid check-ins and places, with an account of every row left out."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_poi.conversion.account import NO_COORDINATES, describe_table, merged_warning
from recbole_poi.conversion.duplicates import doubled
from recbole_poi.conversion.layout import SourceTable
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.places import at_zero, describe_places, impossible, public_places
from recbole_poi.conversion.rejects import UNLISTED, check_bad_share, list_rejects
from recbole_poi.conversion.rhythm import busy_night, sample_rows
from recbole_poi.conversion.roles import check_place_tables, has_coordinates, sort_tables
from recbole_poi.conversion.sources import Sources
from recbole_poi.conversion.tables import read_tables
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.typed_rows import located_rows, read_logs
from recbole_poi.conversion.zones import checkin_zones, to_utc_and_offset
from recbole_poi.errors import InputError
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, OFFSET, PLACE, PUBLIC, SPLIT, TIME, TRAJECTORY, USER

_ABOUT_PLACES = ["code", LATITUDE, LONGITUDE, CATEGORY, NAME]


@dataclass
class Reading:
    checkins: pd.DataFrame  # ordered by user and time, ties as in the source; ids are categorical
    places: pd.DataFrame  # a row for each category of the check-ins' place column, in that order
    listed: np.ndarray  # whether a table of places has each
    rejects: pd.DataFrame  # file, line, cause, row
    duplicates: int  # dropped
    formats: list[str]
    date_order: str | None
    understood: list[str]  # lines for the user


def read_checkins(sources: Sources, options: Options, known_places: pd.DataFrame | None = None) -> Reading:
    """Read and check every source.

    With `known_places`, the sources are histories for a trained model: they need no coordinates, a column that
    `options` names may be absent, and their clock is not checked.
    """
    return read_checkin_tables(*read_tables(sources, options), options, known_places)


def read_checkin_tables(
    tables: list[SourceTable], skipped: list[str], options: Options, known_places: pd.DataFrame | None
) -> Reading:
    history = known_places is not None
    log_tables, place_tables = sort_tables(tables, options, history)
    located = has_coordinates(tables) if known_places is None else bool(known_places[LATITUDE].notna().any())
    logs = read_logs(log_tables, place_tables, options, located)
    understood = []
    for table, log in zip(log_tables, logs, strict=True):
        understood += [*describe_table(table, of_places=False), f"  {log.times_read_as}."]
    understood += [line for table in place_tables for line in describe_table(table, of_places=True)] + skipped
    understood += filter(None, map(merged_warning, log_tables))
    understood += [] if located else [NO_COORDINATES]
    date_order = next(filter(None, (log.date_order for log in logs)), None)
    file = np.arange(len(logs), dtype=np.int32).repeat([len(log.rows) for log in logs])
    rows = pd.concat([log.rows for log in logs])
    del logs

    code, places, listed = _places_of(rows, place_tables, options, known_places)
    faults = _faults(
        rows,
        None if history or not located else places[LATITUDE].notna().to_numpy()[code],
        listed[code] | (not place_tables),
    )
    bad = np.flatnonzero(np.logical_or.reduce(list(faults.values())))
    causes = np.select([fault[bad] for fault in faults.values()], list(faults), "")
    rejects = list_rejects(log_tables, file[bad], rows.index[bad].to_numpy(), causes)
    check_bad_share(log_tables, place_tables, rejects, len(rows) - len(bad), options.max_bad_share)
    rows = rows.drop(columns=["place", PUBLIC, *_ABOUT_PLACES], errors="ignore")
    for table in tables:  # the text is most of the memory, and only the rejects needed it
        table.cells = pd.DataFrame()
    pa.default_memory_pool().release_unused()
    if len(bad):
        good = np.delete(np.arange(len(rows)), bad)
        rows, code, file = rows.take(good), code[good], file[good]

    zone = checkin_zones(places, code, None if located else options.timezone)
    checkins = _in_utc(rows, pd.Categorical.from_codes(code, places[PLACE]), zone, options)
    if located and not history:  # otherwise UTC may be all that is known of the local time
        timed = ~rows["date_only"].to_numpy()
        groups = ((table.name, timed & (file == index)) for index, table in enumerate(log_tables))
        for name, usable in chain(
            groups, [("these files", timed)] * (len(log_tables) > 1)
        ):  # each may be too small to tell
            sample = sample_rows(usable)
            understood += _check_clock(name, checkins.take(sample), rows.take(sample), zone[sample], options)
    # Published counts include a benchmark's repeats, and two visits on one day are no repeat.
    may_repeat = np.array([table.layout.format.benchmark for table in log_tables])[file] | rows["date_only"].to_numpy()
    del rows
    # Complex numbers sort by their real part first. Where a file is grouped by user, that is 3× faster than `lexsort`.
    order = np.argsort(checkins[USER].cat.codes.to_numpy() + 1j * checkins[TIME].to_numpy(), kind="stable")
    checkins = checkins.take(order).reset_index(drop=True)
    drop = np.zeros(len(order), bool) if options.keep_duplicates else doubled(checkins, file[order], may_repeat[order])
    checkins = checkins[~drop].reset_index(drop=True) if drop.any() else checkins
    formats = sorted({table.layout.format.name for table in log_tables})
    return Reading(checkins, places, listed, rejects, int(drop.sum()), formats, date_order, understood)


def read_place_tables(tables: list[SourceTable], options: Options) -> pd.DataFrame:
    """The places of tables that come without check-ins."""
    check_place_tables(tables)
    return _places_of(pd.DataFrame({"place": pd.Series(dtype=TEXT)}), tables, options, None)[1]


def _places_of(
    rows: pd.DataFrame, tables: list[SourceTable], options: Options, known: pd.DataFrame | None
) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Each row's number among all places, the table of those, and whether one of the `tables` lists each."""
    listings = [located_rows(table, options) for table in tables]
    others = [] if known is None else [known.rename(columns={PLACE: "place"}).astype({"place": TEXT})]
    mentions = pd.concat([each.filter(["place", *_ABOUT_PLACES]) for each in (rows, *listings, *others)])
    mentions = mentions.reset_index(drop=True)
    code, ids = pd.factorize(mentions.pop("place"), sort=True)
    places = describe_places(mentions.assign(code=code), len(ids))
    places.insert(0, PLACE, ids)
    said = [public_places(table.name, each) for table, each in zip(tables, listings, strict=True) if PUBLIC in each]
    if said:  # it is missing for the places that those tables do not list
        places[PUBLIC] = pd.concat(said).groupby(level=0).all().astype("boolean").reindex(ids).array
    of_listings = code[len(rows) : len(rows) + sum(map(len, listings))]
    return code[: len(rows)], places, np.bincount(of_listings, minlength=len(ids)) > 0


def _faults(rows: pd.DataFrame, located: np.ndarray | None, listed: np.ndarray) -> dict[str, np.ndarray]:
    """The rows that have each fault. A row's first is its cause. Without `located`, coordinates do not matter."""
    faults = {
        "no user id": (rows["user"] == "").to_numpy(bool),
        "no place id": (rows["place"] == "").to_numpy(bool),
        "no readable time": rows["clock"].isna().to_numpy(),
    }
    if located is not None:
        faults["impossible coordinates"] = impossible(rows)
        faults["coordinates (0, 0)"] = at_zero(rows)
        faults[UNLISTED] = ~located & ~listed
        faults["no coordinates"] = ~located
    if "split" in rows:
        faults["split is not train, valid or test"] = rows["split"].isna().to_numpy()
    return faults


def _in_utc(rows: pd.DataFrame, place: pd.Categorical, zone: pd.Categorical, options: Options) -> pd.DataFrame:
    clock, written, offset = (rows[column].to_numpy() for column in ("clock", "written", "offset"))
    utc, offset = to_utc_and_offset(clock, written, offset, zone, options.timezone)
    user = pd.Categorical.from_codes(*pd.factorize(rows["user"], sort=True))
    more = {name: rows[role].array for role, name in (("split", SPLIT), ("trajectory", TRAJECTORY)) if role in rows}
    return pd.DataFrame({USER: user, PLACE: place, TIME: utc, OFFSET: offset, **more}, copy=False)


def _local_time(checkins: pd.DataFrame) -> np.ndarray:
    return (checkins[TIME] + 60 * checkins[OFFSET]).to_numpy()


def _check_clock(
    name: str, checkins: pd.DataFrame, rows: pd.DataFrame, zone: pd.Categorical, options: Options
) -> list[str]:
    """Stop at a busy night. One that is left after a shift by the user only gets a warning, which is returned."""
    user = checkins[USER].cat.codes.to_numpy()
    night = busy_night(user, _local_time(checkins))
    if night is None or options.shift_hours == 0:
        return []
    if options.shift_hours:
        return [f"Warning: in {name}, {night}. --shift_hours={options.shift_hours + night.shift:g} may be right."]
    mend = f"--shift_hours={night.shift} would put them at night"
    # Most wrong clocks are UTC without a mark. Naming the zone is better than a shift, since it follows summer time.
    as_utc = _in_utc(rows, checkins[PLACE].array, zone, options.model_copy(update={"timezone": "UTC"}))
    if abs(np.median(_local_time(as_utc) - _local_time(checkins)) / 3600 - night.shift) <= 1.5:
        mend = f"--timezone=UTC would put them at night, if the times are UTC; or else --shift_hours={night.shift}"
    raise InputError(
        f"The clock of {name} looks hours off: {night}. {mend}. If these people really are out at night, "
        "--shift_hours=0 keeps the clock."
    )
