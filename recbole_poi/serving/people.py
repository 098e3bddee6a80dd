"""Whose lists are wanted: each person's check-ins, where they stand, and when they ask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.serving.catalogue import Catalogue, Place

MODES = ("add", "replace")

Visit = tuple[float, float, int | Place]  # UTC seconds, minutes that local time is ahead, and where


class Person(NamedTuple):
    id: str
    user: int = 0  # the model's number, or 0
    # [check-ins], in order
    place: np.ndarray = np.zeros(0, np.int64)  # the catalogue's numbers, and after those the `others`
    time: np.ndarray = np.zeros(0)
    local_time: np.ndarray = np.zeros(0)
    others: tuple[Place, ...] = ()
    skipped: int = 0  # check-ins at places of which nothing is known
    near: Place | None = None
    when: tuple[float, float] | None = None  # UTC and local seconds of the visit

    def with_visits(self, visits: Sequence[Visit], catalogue: Catalogue) -> Person:
        """With these in place of their check-ins."""
        others = {place.id: place for _, _, place in visits if isinstance(place, Place)}
        number = catalogue.numbers_of(others)
        place = np.array([number[each.id] if isinstance(each, Place) else each for _, _, each in visits], np.int64)
        time, offset = (np.array([visit[column] for visit in visits], float) for column in (0, 1))
        return self._replace(place=place, time=time, local_time=time + 60 * offset, others=tuple(others.values()))

    def only(self, rows: slice | np.ndarray) -> Person:
        return self._replace(place=self.place[rows], time=self.time[rows], local_time=self.local_time[rows])

    def place_of(self, checkin: int, catalogue: Catalogue) -> Place:
        number = self.place[checkin]
        return catalogue[number] if number <= catalogue.size else self.others[number - catalogue.size - 1]

    def position(self, catalogue: Catalogue) -> Place | None:
        """Where they really are, whether or not the model knows the place."""
        return self.near or (self.place_of(-1, catalogue) if len(self.place) else None)


class Stored:
    """The run's users, with their check-ins of every split."""

    def __init__(self, task: Task) -> None:
        self.number = {user: number for number, user in enumerate(task.user_ids.tolist(), 1)}
        self._bounds = np.searchsorted(task.log.user.numpy(), np.arange(len(self.number) + 2)).tolist()
        self._columns = [column.numpy() for column in (task.log.place, task.log.time, task.log.local_time)]

    def __getitem__(self, user: str) -> Person:
        number = self.number.get(user, 0)
        rows = slice(self._bounds[number], self._bounds[number + 1])
        place, time, local_time = (column[rows] for column in self._columns)
        return Person(user, number, place, time, local_time)


def combined(stored: Person, given: Person, mode: str | None, catalogue: Catalogue) -> Person:
    """What `--history_mode` makes of the two. No check-in doubles."""
    given = given._replace(user=stored.user)
    if mode == "replace" or not len(stored.place) or (mode is None and not (len(given.place) or given.skipped)):
        return given
    given = _numbered_after(given, stored.others, catalogue)
    repeats, until = repeated(given, stored), np.inf
    if mode is None:
        if not repeats.any():
            raise InputError(
                f"The run knows a user {given.id!r}, and the history holds none of their stored check-ins, so it "
                "may be someone else's. Give --history_mode=add to add it to the stored ones, or "
                "--history_mode=replace to use it alone."
            )
        until = given.time[-1]
    earlier, later = stored.only(stored.time < until), given.only(~repeats | (given.time >= until))
    both = given._replace(
        place=np.concatenate([earlier.place, later.place]),
        time=np.concatenate([earlier.time, later.time]),
        local_time=np.concatenate([earlier.local_time, later.local_time]),
    )
    return both.only(both.time.argsort(kind="stable"))


def repeated(given: Person, stored: Person) -> np.ndarray:
    """Which of the given check-ins are stored too. The two number their places alike."""
    if not len(given.time) or not len(stored.time) or given.time[0] > stored.time[-1]:
        return np.zeros(len(given.time), bool)
    return np.isin(given.time + 1j * given.place, stored.time + 1j * stored.place)


def _numbered_after(person: Person, first: tuple[Place, ...], catalogue: Catalogue) -> Person:
    """The same person, whose `others` start with these."""
    if not first:
        return person
    others = {place.id: place for place in (*first, *person.others)}
    number = catalogue.numbers_of(others)
    renumbered = np.array([0, *(number[place.id] for place in person.others)])
    own = (person.place - catalogue.size).clip(min=0)
    return person._replace(place=np.where(own, renumbered[own], person.place), others=tuple(others.values()))
