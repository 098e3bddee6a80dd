"""`load`: a run folder as a recommender that speaks the user's own ids."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recbole_poi.conversion.options import CommaSeparated, Latitude, Longitude, take_options
from recbole_poi.conversion.sources import Sources
from recbole_poi.errors import InputError, needs_coordinates, unknown, validated
from recbole_poi.files import PathLike
from recbole_poi.runs.folder import LATER, RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.serving.catalogue import Catalogue, Place
from recbole_poi.serving.checkins import Checkins, Clock, checked
from recbole_poi.serving.history import inherited_options, people_in
from recbole_poi.serving.lists import Lister, Lists
from recbole_poi.serving.live import Arrivals, Live, Observed
from recbole_poi.serving.offers import Filters, Offers, Rules
from recbole_poi.serving.people import MODES, Person, combined
from recbole_poi.serving.scoring import Scorer
from recbole_poi.serving.when import When

Near = Annotated[tuple[Latitude, Longitude] | None, CommaSeparated]

_ROWS_PER_PART = 1 << 18

logger = logging.getLogger(__name__)


def load(run_dir: PathLike, model: str | type | None = None, use_gpu: bool = True) -> Recommender:
    """Open a finished run. `model` is `file.py:Class`, for a model of your own that is not registered."""
    return Recommender(RunFolder(run_dir), model, use_gpu)


def warn_of_empty(no_list: Mapping[str, str], people: int) -> None:
    for cause, count in Counter(no_list.values()).items():
        logger.warning("%d of the %d users got no row: %s.", count, people, cause)


class _Spot(BaseModel):
    near: Near


class Recommender:
    """A run's model: the refitted one, if the run has one. Any number of threads may use it."""

    def __init__(self, folder: RunFolder, model: str | type | None, use_gpu: bool) -> None:
        saved = load_run(folder, model, {"use_gpu": use_gpu}, serving=True)
        self.config, self.model, self.task = saved.built.config, saved.built.model, saved.built.task
        self.timed, self._updated = saved.built.batcher.needs.target_time, LATER in saved.manifest["files"]
        self.catalogue, self.clock = Catalogue(self.task), Clock(self.task.city.record.get("options", {}))
        self.live = Live(self.catalogue, self.clock, saved.manifest.get("forgotten", ()))
        self.lister = Lister(Scorer(saved.built, self.catalogue), Offers(self.catalogue))

    @property
    def users(self) -> list[str]:
        """The ids of the run's users, and of those observed since."""
        return self.live.users()

    def observe(self, checkins: Checkins) -> Observed:
        """Add check-ins to this loaded model, in any order and any number of times. Its folder is left as it is.

        Each has `user`, `place` and `time` and, at a place that the model does not know, `latitude`, `longitude` and
        perhaps `category` and `name`. The result counts those `added`, `repeated`, `skipped` and `forgotten`.
        """
        return self.live.observe(checked(checkins))

    def recommend(
        self,
        users: str | int | Iterable[str | int] | pd.DataFrame | None = None,
        *,
        history: Sources | None = None,
        history_mode: str | None = None,
        at: str | datetime | None = None,
        near: str | tuple[float, float] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Each user's best places, best first.

        Args:
            users: by default all. With `history`, which of its users. In a list, a stranger gets popular places.
            history: files or DataFrames of check-ins. A DataFrame may also come first.
            history_mode: for a user whom the run knows, `add` the history to the stored one, or `replace` that.
            at: the time of the visit, for a model trained with `target_time`.
            near: the latitude and longitude where they stand.
            options: the filters of the command line, `suggest`, `why`, and any option of `convert` for `history`.

        Of the result's `attrs`, `skipped_checkins` counts those that the model could not read, and `no_list` says for
        each user without a row why that is.
        """
        reading = take_options(options)
        if isinstance(users, pd.DataFrame):
            users, history = None, users
        people = self.people(users, history, history_mode, near, **reading)
        parts = list(self.tables(people, at, self.rules(options)))
        table = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
        no_list = {user: why for part in parts for user, why in part.attrs["no_list"].items()}
        warn_of_empty(no_list, len(people))
        table.attrs = {"skipped_checkins": sum(map(self.lister.scorer.unread, people)), "no_list": no_list}
        return table

    def people(
        self,
        users: Any = None,
        history: Sources | None = None,
        history_mode: str | None = None,
        near: Any = None,
        **reading: Any,
    ) -> list[Person]:
        """The histories of `users`, from `history` or else as they are known here."""
        one = users is not None and not pd.api.types.is_list_like(users)
        if users is not None:
            users = list(dict.fromkeys(map(str, [users] if one else users)))
        if history is not None:
            given = people_in(history, self.catalogue, inherited_options(self.task.city.record, reading))
            people = self._with_histories(users, given, history_mode)
            if skipped := sum(map(self.lister.scorer.unread, people)):
                logger.warning("Skipped %d check-ins: the model does not know their places.", skipped)
            return self.standing(people, near)
        if reading or history_mode:
            flag = next(iter(reading), "history_mode")
            raise InputError(f"--{flag} says how to read a file. Give the file with --history.")
        if strangers := [user for user in users or () if user and user not in self.live]:
            if one and near is None:
                raise InputError(
                    f"Unknown user {users[0]!r}. Give their check-ins with --history, or a spot with --near."
                )
            logger.warning("Users without a check-in get popular places: %s.", ", ".join(map(repr, strangers[:10])))
        return self.standing([self.live[user] for user in (self.users if users is None else users)], near)

    def person_with(self, user: str, checkins: Checkins, mode: str | None) -> Person:
        """Someone who brings their own check-ins, which are not kept."""
        arrivals, rows = Arrivals(self.catalogue, self.clock), checked(checkins)
        arrivals.add(rows)
        given = Person(user, skipped=sum(map(arrivals.waiting, rows))).with_visits(
            arrivals.visits(user), self.catalogue
        )
        return self._with_histories([user], {user: given}, mode)[0]

    def _with_histories(self, users: list[str] | None, given: dict[str, Person], mode: str | None) -> list[Person]:
        """An empty history, unless it names users, is one nameless person's."""
        if mode not in (None, *MODES):
            raise unknown("history_mode", mode, MODES)
        users = list(given or [""]) if users is None else users
        for user in users:
            if given and user not in given and not (mode == "add" and user in self.live):
                raise InputError(f"Unknown user {user!r}. The history has no row of theirs.")
        return [combined(self.live[user], given.get(user, Person(user)), mode, self.catalogue) for user in users]

    def standing(self, people: list[Person], near: Any) -> list[Person]:
        if near is None:
            return people
        self.check_located("--near")
        spot = Place("", *validated(_Spot, {"near": near}).near)  # type: ignore[misc]
        return [person._replace(near=spot) for person in people]

    def rules(self, options: Mapping[str, Any]) -> Rules:
        filters = self.filters(options)
        if missing := sum(place not in self.catalogue.number for place in filters.exclude or ()):
            logger.warning("%d of the ids to exclude are not places of this model.", missing)
        return self.lister.offers.rules(filters)

    def filters(self, options: Mapping[str, Any]) -> Filters:
        filters = validated(Filters, options)
        if filters.within_km:
            self.check_located("--within_km")
        if filters.why and not self.lister.scorer.needs_no_ids:
            raise InputError(f"--why reads HabitRec's features, and this run is of {self.config['model']}.")
        return filters

    def when(self, at: str | datetime | None) -> When | None:
        if at is not None and not self.timed:
            raise InputError("--at needs a model that uses the time. Train HabitRec with --target_time=True.")
        if at is None and self.timed:
            raise InputError("This model was trained with target_time. Give the time of the visit with --at.")
        return None if at is None else When(at)

    def asking(self, person: Person, when: When | None) -> Person:
        return person._replace(when=when.for_person(person, self.catalogue, self.clock)) if when else person

    def tables(self, people: Sequence[Person], at: str | datetime | None, rules: Rules) -> Iterator[pd.DataFrame]:
        """The same as `recommend`, in parts of a bounded size."""
        when, size = self.when(at), max(1, _ROWS_PER_PART // min(rules.filters.top, self.catalogue.size))
        for start in range(0, max(len(people), 1), size):
            part = [self.asking(person, when) for person in people[start : start + size]]
            lists = self.lister.lists(part or [Person("")], rules)
            table = self._table(lists, part, when) if part else lists.table().head(0)
            table.attrs["no_list"] = {part[person].id: why for person, why in lists.empty.items() if part}
            yield table

    def _table(self, lists: Lists, people: list[Person], when: When | None) -> pd.DataFrame:
        if when:
            lists.columns["target_time"] = np.array([when.shown(each.when) for each in people], object)[lists.person]
        return lists.table()

    def check_located(self, what: str) -> None:
        if not self.task.located:
            raise needs_coordinates(what, self.config["dataset"])

    @property
    def label(self) -> str:
        """The model and its data, with what a reader of its lists must know."""
        notes = {
            "synthetic data": self.task.city.record.get("synthetic"),
            "refitted on all check-ins": self.config["refit"],
            "updated since training": self._updated,
            "target_time: the time of the visit is given": self.timed,
        }
        return ", ".join([f"{self.config['model']} on {self.config['dataset']}", *filter(notes.get, notes)])
