"""Single check-ins, as `observe` and the server take them. A table's reader would take longer than a list does."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from math import isnan
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from tzfpy import get_tz

from recbole_poi.conversion.options import Latitude, Longitude
from recbole_poi.errors import InputError
from recbole_poi.fields import NO_CATEGORY, OFFSET, PLACE, TIME, USER
from recbole_poi.serving.catalogue import Place

Id = Annotated[str, Field(min_length=1, max_length=1000)]
Text = Annotated[str, Field(max_length=1000)]

_EPOCH = datetime(1970, 1, 1)
_YEARS = range(1975, 2200)  # small numbers are no Unix times


def _named(*names: str, **more: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **more)


class Checkin(BaseModel):
    """`time` is ISO 8601, or Unix seconds or milliseconds. A place that the model does not know needs coordinates."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)

    user: Id = _named("user", USER)
    place: Id = _named("place", PLACE)
    time: datetime = _named("time", TIME)
    offset: float | None = _named(
        "offset", OFFSET, default=None, ge=-840, le=840, description="Minutes that local time is ahead of UTC"
    )
    latitude: Latitude | None = _named("latitude", "lat", default=None)
    longitude: Longitude | None = _named("longitude", "lon", "lng", default=None)
    category: Text = ""
    name: Text = ""

    @model_validator(mode="before")
    @classmethod
    def _plain_values(cls, given: Any) -> Any:
        """A DataFrame's rows have numpy's types, NaN for what is missing, and whole numbers as floats."""
        if not isinstance(given, Mapping):
            return given
        values = {}
        for key, value in given.items():
            if isinstance(value, np.generic):
                value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value.item()
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            if not (value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and isnan(value))):
                values[key] = value
        return values

    @field_validator("time")
    @classmethod
    def _plausible(cls, time: datetime) -> datetime:
        if time.year not in _YEARS:
            raise ValueError(f"It must lie between {_YEARS.start} and {_YEARS.stop}")
        return time.to_pydatetime(warn=False) if isinstance(time, pd.Timestamp) else time

    @model_validator(mode="after")
    def _both_or_neither(self) -> Checkin:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("Give both latitude and longitude, or neither")
        return self

    def described(self) -> Place | None:
        """Its place, if it has coordinates. Phones give (0, 0) for none."""
        if self.latitude is None or self.longitude is None or not (self.latitude or self.longitude):
            return None
        category, name = (" ".join(text.split()) for text in (self.category, self.name))
        return Place(self.place, self.latitude, self.longitude, category or NO_CATEGORY, name)


type Checkins = pd.DataFrame | Mapping[str, Any] | Iterable[Mapping[str, Any] | Checkin]


def checked(checkins: Checkins) -> list[Checkin]:
    rows: Any = checkins.to_dict("records") if isinstance(checkins, pd.DataFrame) else checkins
    found: list[Checkin] = []
    try:
        for row in [rows] if isinstance(rows, Mapping | str) else rows:
            found.append(Checkin.model_validate(row))
    except ValidationError as error:
        fault = error.errors()[0]
        what = "".join(f", {field}" for field in fault["loc"])
        raise InputError(
            f"Check-in {len(found) + 1}{what}: {fault['msg'].removeprefix('Value error, ')}. Each needs a user, a "
            "place and a time, such as 2024-05-17T19:30. None was added."
        ) from None
    return found


@lru_cache(1 << 16)
def _zone_at(latitude: float, longitude: float) -> ZoneInfo:
    return ZoneInfo(get_tz(longitude, latitude) or "UTC")


class Clock:
    """Reads times by the rules and the options of the training file."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._written_in = ZoneInfo(options["timezone"]) if options.get("timezone") else None
        self._shift = 3600 * (options.get("shift_hours") or 0)

    def zone(self, place: Place) -> ZoneInfo:
        if isnan(place.latitude):
            return self._written_in or ZoneInfo("UTC")
        return _zone_at(place.latitude, place.longitude)

    def offset(self, utc: float, place: Place) -> float:
        """Minutes that the clocks there were ahead."""
        return _minutes(datetime.fromtimestamp(utc, self.zone(place)))

    def to_utc(self, clock: float, place: Place) -> float:
        return _in_zone(clock, self.zone(place))

    def read(self, checkin: Checkin, place: Place) -> tuple[float, float]:
        """Its UTC seconds and its offset."""
        time, offset = checkin.time, checkin.offset
        clock = (time.replace(tzinfo=None) - _EPOCH).total_seconds() + self._shift
        if time.tzinfo is not None:
            utc = clock - 60 * _minutes(time)
            if offset is None and not self._written_in:
                offset = _minutes(time) or None  # "Z" says how a time was stored, and nothing about the place
        elif self._written_in or offset is None:
            utc = _in_zone(clock, self._written_in or self.zone(place))
        else:
            utc = clock - 60 * offset
        return utc, self.offset(utc, place) if offset is None else offset


def _in_zone(clock: float, zone: ZoneInfo) -> float:
    return datetime.fromtimestamp(clock, UTC).replace(tzinfo=zone).timestamp()


def _minutes(time: datetime) -> float:
    offset = time.utcoffset()
    return offset.total_seconds() / 60 if offset else 0
