"""Reading a column of times, however it is spelled."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from recbole_poi.conversion.options import Options
from recbole_poi.conversion.text import TEXT, to_number
from recbole_poi.errors import InputError

_DAY = 86400
_SPREADSHEET_1970 = 25569
_EARLIEST, _LATEST = -2208988800, 7258118400  # the years 1900 and 2200
_ZONED = r"(?i)^(?P<clock>.*:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(?P<zone>z|utc|gmt|(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d)?)$"
_FOURSQUARE = r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d+) ([\d:]+) (\S+) (\d{4})$"
_DAY_AND_MONTH = r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)(?P<rest>(?:[ T,].*)?)$"
_MAX_SPELLINGS = 8
_SMALLEST_UNIX_TIME = 1e8  # March 1973


@dataclass
class Times:
    clock: np.ndarray  # seconds since 1970 as written; NaN where unreadable
    zone: np.ndarray  # minutes that the written clock is ahead of UTC; NaN where it does not say
    date_order: str | None = None  # which of day and month came first, if the column had to settle that
    unix: bool = False


def parse_times(text: pd.Series, options: Options, name: str) -> Times:
    """Read text, indexed by line number, as times."""
    if options.time_format:
        times = _with_format(text, options.time_format)
    elif (iso := _strict_iso(text)) is not None:
        times = iso
    else:
        number = to_number(text)
        if 2 * np.isfinite(number).sum() < (text != "").sum():  # a stray small number among dates is just a bad row
            number[number < _SMALLEST_UNIX_TIME] = np.nan
        times = _from_numbers(number, name)
        if (spelled := np.isnan(times.clock)).any():
            read = _from_words(text[spelled], options.date_order, name)
            times.clock[spelled], times.zone[spelled], times.date_order = read.clock, read.zone, read.date_order
    times.clock[(times.clock < _EARLIEST) | (times.clock > _LATEST)] = np.nan
    return times


def parse_offsets(text: pd.Series) -> np.ndarray:
    """Minutes from `Z`, `UTC`, `+02:00` or `-0400`; NaN from anything else."""
    codes, spellings = pd.factorize(text.fillna("").str.upper())
    parts = pd.Series(spellings).str.extract(r"(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>(?:\d\d)?)$").fillna("")
    minutes = 60 * to_number(parts["hours"]) + np.nan_to_num(to_number(parts["minutes"]))
    minutes = np.where(parts["sign"] == "-", -minutes, minutes)
    return np.where(spellings.isin(["Z", "UTC", "GMT"]), 0.0, minutes)[codes]


def to_seconds(moments: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Seconds since 1970 of times without a zone; NaN where there is none."""
    return (np.asarray(moments, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _strict_iso(text: pd.Series) -> Times | None:
    """Arrow reads a column of flawless ISO times, all UTC or all without a zone, far faster than pandas."""
    utc = bool(text.str.endswith("Z").all())
    try:
        microseconds = pa.array(text).cast(pa.timestamp("us", "UTC" if utc else None)).cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return Times(np.array(microseconds) / 1e6, np.full(len(text), 0.0 if utc else np.nan))


def _with_format(text: pd.Series, time_format: str) -> Times:
    try:
        moments = pd.to_datetime(text.astype(object), format=time_format, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"--time_format={time_format} is not a strptime format: {error}") from None
    zone = np.full(len(text), np.nan)
    if "%z" in time_format.lower():
        zone = np.nan_to_num(parse_offsets(text.str.extract(r":\d\d(?:\.\d+)? ?(?P<zone>[-+]\d\d:?\d\d)")["zone"]))
    elif time_format.endswith(("Z", "UTC")):
        zone[:] = 0
    return Times(to_seconds(moments.dt.tz_localize(None)) + 60 * np.nan_to_num(zone), zone)


def _from_numbers(number: np.ndarray, name: str) -> Times:
    """Unix time in seconds or finer, a spreadsheet's day number, or digits such as 20120403180009."""
    number = np.where(np.isfinite(number) & (number > 0), number, np.nan)
    no_zone = np.full(len(number), np.nan)
    if np.isnan(number).all():
        return Times(number, no_zone)
    typical = np.nanmedian(number)
    if _SPREADSHEET_1970 < typical < 1e5:
        return Times(np.round((number - _SPREADSHEET_1970) * _DAY), no_zone)
    for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1990 <= typical / 10 ** (digits - 4) < 2100:
            written = pd.Series(number).map("{:.0f}".format)
            return Times(to_seconds(pd.to_datetime(written, format=spelling, errors="coerce")), no_zone)
    if typical < _SMALLEST_UNIX_TIME:
        raise InputError(
            f"The times of {name} are numbers such as {typical:.10g}. As Unix times they would lie around 1970, so "
            "they may count days, minutes or steps from some start, which gives no date and no hour of the day. Turn "
            "them into dates with times, or name another column with --columns=time=NAME."
        )
    thousands = np.clip((np.log10(number) - 8) // 3, 0, 3)  # 10^11 seconds would be the year 5138
    return Times(number / 1000**thousands, np.zeros(len(number)), unix=True)


def _from_words(text: pd.Series, date_order: str | None, name: str) -> Times:
    text = text.str.replace("[\u00a0\u202f]", " ", regex=True).str.replace(_FOURSQUARE, r"\2 \1 \5 \3 \4", regex=True)
    zoned = text.str.extract(_ZONED)
    text, date_order = _year_first(zoned["clock"].fillna(text), date_order, name)
    # pandas would make up the missing parts of "12:30" or "May", and ignore a zone that it does not know.
    text = text.where(text.str.contains(r"\d{4}\D+\d+\D+\d|\d\D+\d{4}|\d{8}T|\d[- ][A-Za-z]{3,}[- ]\d\d"), "")
    lettered = text[text.str.contains(r":\d\d(?: ?[AP]M)? [A-Z]{3,4}$")]
    if len(lettered):
        raise InputError(
            f"{name}, line {lettered.index[0]}: the zone in {lettered.iloc[0]!r} is an abbreviation, and those are "
            "ambiguous. Give --timezone, and a --time_format that spells the abbreviation out."
        )
    clock = np.full(len(text), np.nan)
    spelling: str | None = "ISO8601"
    for attempt in range(_MAX_SPELLINGS):
        left = np.isnan(clock) & (text != "").to_numpy(bool)
        if not left.any():
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if attempt:
                spelling = guess_datetime_format(text[left].iloc[0]) if attempt < _MAX_SPELLINGS - 1 else None
            moments = pd.to_datetime(text[left].astype(object), format=spelling or "mixed", errors="coerce", utc=True)
        clock[left] = to_seconds(moments.dt.tz_localize(None))
        if spelling is None:
            break
    return Times(clock, parse_offsets(zoned["zone"]), date_order)


def _year_first(text: pd.Series, date_order: str | None, name: str) -> tuple[pd.Series, str | None]:
    """Respell dates such as 03/04/2012 as ISO, with one order of day and month for the whole column."""
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    if parts.empty:
        return text, None
    first, second = to_number(parts["first"]), to_number(parts["second"])
    day_first, month_first = (first > 12) & (first < 32) & (second <= 12), (second > 12) & (second < 32) & (first <= 12)

    def example(rows: np.ndarray) -> str:
        return f"line {parts.index[rows][0]} has {text.loc[parts.index[rows]].iloc[0]!r}"

    if day_first.any() and month_first.any():
        raise InputError(
            f"{name} mixes day-first and month-first dates: {example(day_first)}, and {example(month_first)}. "
            "Mend the file, or give --time_format to keep one kind."
        )
    if day_first.any() or month_first.any():
        date_order = "day_first" if day_first.any() else "month_first"
    elif date_order is None and (first != second).any():
        raise InputError(
            f"{name}: the dates fit both day-first and month-first ({example(first != second)}). Give the spelling, "
            'such as --time_format="%d/%m/%Y %H:%M", or just --date_order=day_first or month_first.'
        )
    day, month = (parts["first"], parts["second"]) if date_order == "day_first" else (parts["second"], parts["first"])
    year = parts["year"].str.replace(r"^([0-6]\d)$", r"20\1", regex=True).str.replace(r"^(\d\d)$", r"19\1", regex=True)
    iso = year + "-" + month.str.rjust(2, "0") + "-" + day.str.rjust(2, "0") + parts["rest"].str.lstrip(",")
    return iso.astype(TEXT).reindex(text.index).fillna(text), date_order
