"""Check-ins that arrive after loading. What they add up to depends neither on their order nor on repeats."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from recbole_poi.fields import NO_CATEGORY
from recbole_poi.runs.forgetting import user_hash
from recbole_poi.serving.catalogue import Catalogue, Place
from recbole_poi.serving.checkins import Checkin, Clock
from recbole_poi.serving.people import Person, Stored, Visit, combined, repeated


@dataclass
class Observed:
    """What became of some check-ins."""

    added: int = 0
    repeated: int = 0
    skipped: int = 0  # at an unknown place without coordinates; they count as soon as a check-in gives those
    forgotten: int = 0  # of users who are to stay out


class Arrivals:
    """Check-ins by user. One thread at a time may use it."""

    def __init__(self, catalogue: Catalogue, clock: Clock) -> None:
        self.catalogue, self.clock = catalogue, clock
        self.offsets: dict[str, dict[tuple[float, str], float]] = {}  # by user, and by time and place
        self._descriptions: dict[str, dict[str, Place]] = defaultdict(dict)  # by place and user
        self._waiting: dict[str, set[Checkin]] = defaultdict(set)  # by place, for its coordinates

    def add(self, checkins: Sequence[Checkin]) -> list[Visit | None]:
        """Gives each one that is new. `waiting` tells the two other kinds apart."""
        for checkin in checkins:
            if checkin.place not in self.catalogue.number and self.catalogue.task.located:
                self._describe(checkin)
        return [self._add(checkin) for checkin in checkins]

    def waiting(self, checkin: Checkin) -> bool:
        return checkin in self._waiting.get(checkin.place, ())

    def visits(self, user: str) -> list[Visit]:
        """By time, and then by the place's id."""
        found = sorted(self.offsets.get(user, {}).items())
        return [(time, offset, where) for (time, place), offset in found if (where := self._where(place, user))]

    def everyone(self) -> Iterator[tuple[str, list[Visit]]]:
        return ((user, self.visits(user)) for user in self.offsets)

    def drop(self, user: str) -> None:
        for _, place in self.offsets.pop(user, {}):
            self._descriptions.get(place, {}).pop(user, None)
        for checkins in self._waiting.values():
            checkins -= {checkin for checkin in checkins if checkin.user == user}

    def _describe(self, checkin: Checkin) -> None:
        if place := checkin.described():
            by_user = self._descriptions[place.id]
            by_user[checkin.user] = max(by_user.get(checkin.user, place), place, key=_fullness)
            for waiting in self._waiting.pop(place.id, ()):
                self._add(waiting)

    def _where(self, place: str, user: str) -> int | Place | None:
        """A user's own description of a place goes before others'."""
        if number := self.catalogue.number.get(place):
            return number
        by_user = self._descriptions.get(place, {})
        return by_user.get(user) or max(by_user.values(), key=_fullness, default=None)

    def _add(self, checkin: Checkin) -> Visit | None:
        offsets = self.offsets.setdefault(checkin.user, {})
        if (where := self._where(checkin.place, checkin.user)) is None:
            self._waiting[checkin.place].add(checkin)
            return None
        time, offset = self.clock.read(checkin, where if isinstance(where, Place) else self.catalogue[where])
        earlier = offsets.get((time, checkin.place))
        offsets[time, checkin.place] = offset if earlier is None else min(offset, earlier)
        return (time, offset, where) if earlier is None else None


def _fullness(place: Place) -> tuple[int, Place]:
    return (place.category != NO_CATEGORY) + bool(place.name), place


class Live:
    """The stored check-ins with those observed since, for any number of threads."""

    def __init__(self, catalogue: Catalogue, clock: Clock, forgotten: Iterable[str]) -> None:
        self.catalogue, self._stored, self._arrivals = catalogue, Stored(catalogue.task), Arrivals(catalogue, clock)
        self._forgotten, self._lock = set(forgotten), threading.Lock()

    def users(self) -> list[str]:
        with self._lock:
            users = dict.fromkeys([*self._stored.number, *sorted(self._arrivals.offsets)])
        return [user for user in users if not self.is_forgotten(user)]

    def __contains__(self, user: str) -> bool:
        return (user in self._stored.number or user in self._arrivals.offsets) and not self.is_forgotten(user)

    def __getitem__(self, user: str) -> Person:
        """A stranger has no check-ins."""
        if self.is_forgotten(user):
            return Person(user)
        with self._lock:
            visits = self._arrivals.visits(user)
        if not visits:
            return self._stored[user]
        return combined(self._stored[user], Person(user).with_visits(visits, self.catalogue), "add", self.catalogue)

    def is_forgotten(self, user: str) -> bool:
        return bool(self._forgotten) and user_hash(user) in self._forgotten

    def observe(self, checkins: Sequence[Checkin]) -> Observed:
        with self._lock:
            wanted = [checkin for checkin in checkins if not self.is_forgotten(checkin.user)]
            counts = Observed(forgotten=len(checkins) - len(wanted))
            for checkin, visit in zip(wanted, self._arrivals.add(wanted), strict=True):
                if visit and not self._is_stored(checkin.user, visit):
                    counts.added += 1
                elif self._arrivals.waiting(checkin):
                    counts.skipped += 1
                else:
                    counts.repeated += 1
        return counts

    def forget(self, hashes: Iterable[str]) -> None:
        """Their histories go at once. What is pooled over users counts them until an `update`."""
        with self._lock:
            if new := set(hashes) - self._forgotten:
                self._forgotten |= new
                for user in [user for user in self._arrivals.offsets if user_hash(user) in new]:
                    self._arrivals.drop(user)

    def _is_stored(self, user: str, visit: Visit) -> bool:
        stored = self._stored[user]
        if not len(stored.time) or visit[0] > stored.time[-1]:
            return False
        return bool(repeated(Person(user).with_visits([visit], self.catalogue), stored)[0])
