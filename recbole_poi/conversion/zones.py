"""From times as written to UTC and local time."""

from functools import cache
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from tzfpy import get_tz

from recbole_poi.conversion.text import to_number
from recbole_poi.conversion.times import parse_offsets, to_seconds
from recbole_poi.fields import LATITUDE, LONGITUDE

_DAY = 86400
_zone_names = cache(available_timezones)


def zones_at(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """The name of the time zone at each point."""
    points = zip(longitude.tolist(), latitude.tolist(), strict=True)
    return np.array([get_tz(east, north) or "Etc/UTC" for east, north in points], dtype=object)


def checkin_zones(places: pd.DataFrame, code: np.ndarray, elsewhere: str | None = None) -> pd.Categorical:
    """The time zone at each check-in, whose place is row `code` of `places`; `elsewhere` or UTC if unlocated."""
    needed = places[LATITUDE].notna().to_numpy() & (np.bincount(code, minlength=len(places)) > 0)
    zone = np.full(len(places), elsewhere or "UTC", dtype=object)
    zone[needed] = zones_at(places[LATITUDE].to_numpy()[needed], places[LONGITUDE].to_numpy()[needed])
    return pd.Categorical(zone)[code]


def offsets_at(utc: np.ndarray, zone: pd.Categorical) -> np.ndarray:
    """Minutes that each zone's clocks were ahead of UTC at each moment."""
    minutes = np.zeros(len(utc))
    for name, rows in pd.Series(zone).groupby(zone, observed=True).indices.items():
        whole = np.floor(utc[rows])
        moments = pd.DatetimeIndex(whole.astype(np.int64).astype("datetime64[s]"), tz="UTC")
        minutes[rows] = (to_seconds(moments.tz_convert(name).tz_localize(None)) - whole) / 60
    return minutes


def clock_to_utc(clock: np.ndarray, zone: pd.Categorical) -> np.ndarray:
    """UTC from clock time. An hour that the clocks skip or repeat is read with the offset from before the change."""
    before, after = offsets_at(clock - _DAY, zone), offsets_at(clock + _DAY, zone)
    early, late = clock - 60 * before, clock - 60 * after
    return np.where((offsets_at(early, zone) != before) & (offsets_at(late, zone) == after), late, early)


def read_offset_column(text: pd.Series, clock: np.ndarray, is_utc: np.ndarray) -> np.ndarray:
    """Minutes from a column of minutes, hours, seconds, `+02:00` or zone names; NaN where it has none of these."""
    minutes = to_number(text)
    size = np.abs(minutes[np.isfinite(minutes) & (minutes != 0)])
    if len(size):
        minutes *= 60 if np.median(size) <= 14 else 1 / 60 if np.median(size) >= 1800 else 1
    spelled = np.isnan(minutes) | text.str.fullmatch(r"[-+][01]\d\d\d").to_numpy(bool)
    if spelled.any():
        minutes[spelled] = parse_offsets(text[spelled])
        named = text.isin(_zone_names()).to_numpy(bool) & np.isfinite(clock)
        zone = pd.Categorical(text[named].astype(object))
        minutes[named] = offsets_at(np.where(is_utc[named], clock[named], clock_to_utc(clock[named], zone)), zone)
    return np.where(np.abs(minutes) <= 14 * 60, minutes, np.nan)


def to_utc_and_offset(
    clock: np.ndarray, written: np.ndarray, offset: np.ndarray, zone: pd.Categorical, timezone: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each check-in's UTC seconds, and the minutes that local time was ahead.

    Args:
        clock: seconds as written.
        written: minutes that the written clock is ahead of UTC, NaN where it does not say.
        offset: local time's minutes according to the file, NaN where it does not say.
        zone: the zone at the place.
        timezone: the zone that the user says unmarked times are written in.
    """
    utc = clock - 60 * (written if timezone else np.where(np.isnan(written), offset, written))
    unmarked = np.isnan(utc)
    clock_zone = pd.Categorical.from_codes(np.zeros(unmarked.sum(), int), [timezone]) if timezone else zone[unmarked]
    utc[unmarked] = clock_to_utc(clock[unmarked], clock_zone)
    # "Z" and "+00:00" say how a time was stored, and nothing about the place.
    offset = np.where(np.isnan(offset) & (written != 0), written, offset)
    missing = np.isnan(offset)
    offset[missing] = offsets_at(utc[missing], zone[missing])
    return utc, offset
