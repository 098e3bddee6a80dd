"""Requests that arrive together are scored together: a list costs far less in a batch than alone."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from recbole_poi.serving.offers import Filters
from recbole_poi.serving.people import Person
from recbole_poi.serving.recommender import Recommender

_MOST = 128  # people in a batch
_QUIET_TURNS = 3  # of the event loop: what a request takes from its socket to here


@dataclass(frozen=True)
class Answer:
    rows: list[dict[str, Any]]
    why_empty: str | None


_Waiting = list[tuple[Person, "asyncio.Future[Answer]"]]


class Batches:
    """They are scored on the event loop. In another thread, each of torch's many small calls would wait for the GIL.

    No request waits for a timer: those that arrive during one batch make the next.
    """

    def __init__(self) -> None:
        self._waiting: dict[tuple[Recommender, Filters], _Waiting] = defaultdict(list)
        self._count = 0

    def answer(self, recommender: Recommender, filters: Filters, person: Person) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting[recommender, filters].append((person, future))
        self._count += 1
        if self._count == 1:
            loop.call_soon(self._when_quiet, 0, 0)
        return future

    def _when_quiet(self, seen: int, turns: int) -> None:
        turns = turns + 1 if self._count == seen else 0
        if turns < _QUIET_TURNS and self._count < _MOST:
            asyncio.get_running_loop().call_soon(self._when_quiet, self._count, turns)
            return
        groups, self._waiting, self._count = self._waiting, defaultdict(list), 0
        for (recommender, filters), waiting in groups.items():
            _score(recommender, filters, [each for each in waiting if not each[1].cancelled()])


def _score(recommender: Recommender, filters: Filters, waiting: _Waiting) -> None:
    if not waiting:
        return
    try:
        lists = recommender.lister.lists([person for person, _ in waiting], recommender.lister.offers.rules(filters))
    except Exception as error:
        if len(waiting) == 1:
            waiting[0][1].set_exception(error)
        for each in waiting * (len(waiting) > 1):  # one person's fault fails nobody else
            _score(recommender, filters, [each])
        return
    for number, ((_, future), rows) in enumerate(zip(waiting, lists.records(len(waiting)), strict=True)):
        future.set_result(Answer(rows, lists.empty.get(number)))
