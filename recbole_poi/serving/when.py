"""`--at`: the time of the visit."""

import re
import time
from datetime import datetime, timedelta, timezone
from math import isnan

import pandas as pd

from recbole_poi.conversion.options import Options
from recbole_poi.conversion.text import TEXT
from recbole_poi.conversion.times import parse_times
from recbole_poi.errors import InputError
from recbole_poi.nn.clock import DAY, HOUR
from recbole_poi.serving.catalogue import Catalogue
from recbole_poi.serving.checkins import Clock
from recbole_poi.serving.people import Person

_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")
_LAST_YEAR = 2200


class When:
    """A date and time, `now`, or the next time of day such as `20:00`. Without a zone it is local where a person is."""

    def __init__(self, at: str | datetime) -> None:
        self.text, self.now = str(at).strip(), time.time()
        self.of_day: int | None = None
        self.clock = self.zone = float("nan")
        if found := _TIME_OF_DAY.fullmatch(self.text):
            self.of_day = int(found[1]) * HOUR + int(found[2]) * 60 + int(found[3] or 0)
        elif self.text.lower() != "now":
            moment = parse_times(pd.Series([self.text], index=[1], dtype=TEXT), Options(), "--at")
            self.clock, self.zone = float(moment.clock[0]), float(moment.zone[0])
            if not 0 < self.clock < (_LAST_YEAR - 1970) * 365 * DAY:
                raise InputError(f"--at={at} is not a time. Write it as 2024-05-17T19:30, 19:30 or now.")

    def for_person(self, person: Person, catalogue: Catalogue, clock: Clock) -> tuple[float, float] | None:
        """UTC and local seconds, unless they have no check-in."""
        if not len(person.time):
            return None
        latest, last_place = person.time[-1], person.place_of(-1, catalogue)
        place = person.near or last_place
        # Where the data's own offsets differ from the zone at the place, the model has learned the data's clock.
        drift = person.local_time[-1] - latest - 60 * clock.offset(latest, last_place)

        def local(utc: float) -> float:
            return utc + 60 * clock.offset(utc, place) + drift

        utc = max(self.now, latest)
        if self.of_day is not None:
            utc = max(clock.to_utc(local(utc) + (self.of_day - local(utc)) % DAY - drift, place), utc)
        elif not isnan(self.clock):
            utc = clock.to_utc(self.clock - drift, place) if isnan(self.zone) else self.clock - 60 * self.zone
            if utc < latest:
                raise InputError(
                    f"--at={self.text} is before the latest check-in of user {person.id!r}. Give a later time."
                )
        return utc, local(utc)

    def shown(self, when: tuple[float, float] | None) -> str:
        """As it was written, if that was a whole date."""
        if when is None or not isnan(self.clock):
            return self.text
        zone = timezone(timedelta(minutes=round((when[1] - when[0]) / 60)))
        return datetime.fromtimestamp(round(when[0]), zone).isoformat()
