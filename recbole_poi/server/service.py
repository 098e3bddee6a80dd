"""A recommender that follows its run folder and its store."""

import logging
import threading
from collections.abc import Sequence

from recbole_poi.errors import in_words, without_its_message
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.forgetting import user_hash
from recbole_poi.serving.checkins import Checkin
from recbole_poi.serving.live import Observed
from recbole_poi.serving.recommender import Recommender
from recbole_poi.serving.store import Store

logger = logging.getLogger(__name__)


class Service:
    """`recommender` is replaced whole. A request keeps the one that it began with."""

    recommender: Recommender

    def __init__(self, folder: RunFolder, model: str | type | None, store: Store) -> None:
        self.folder, self.model, self.store = folder, model, store
        self._writing, self._read_to, self._last_fault = threading.Lock(), (0, 0), ""
        self._load()

    def observe(self, checkins: Sequence[Checkin]) -> Observed:
        with self._writing:
            live = self.recommender.live
            if wanted := [checkin for checkin in checkins if not live.is_forgotten(checkin.user)]:
                self.store.add(wanted)
            return live.observe(checkins)

    def forget(self, user: str) -> int:
        with self._writing:
            erased = self.store.forget(user)
            self.recommender.live.forget([user_hash(user)])
            return erased

    def refresh(self) -> None:
        """Take up a replaced run, and what other servers have written to the store. A failure changes nothing."""
        try:
            if self.folder.state() != self._state:
                self._load()
                logger.info("Now serving the new %s.", self.recommender.label)
            self._read_to = self._catch_up(self.recommender, self._read_to)
            self._last_fault = ""
        except Exception as error:
            if (fault := in_words(error) or without_its_message(error)) != self._last_fault:
                logger.warning("Still serving the run as it was. %s", fault)
            self._last_fault = fault

    def _load(self) -> None:
        self._state = self.folder.state()
        recommender = Recommender(self.folder, self.model, use_gpu=True)
        read_to = self._catch_up(recommender, (0, 0))
        recommender.recommend(recommender.users[:1], at="now" if recommender.timed else None)  # the first is slow
        with self._writing:
            self._read_to, self.recommender = self._catch_up(recommender, read_to), recommender

    def _catch_up(self, recommender: Recommender, read_to: tuple[int, int]) -> tuple[int, int]:
        entries = self.store.since(read_to)
        recommender.live.forget(entries.forgotten)
        recommender.live.observe(entries.checkins)
        return entries.read_to
