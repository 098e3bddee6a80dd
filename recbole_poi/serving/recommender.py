"""`load`: a run folder as a recommender that speaks the user's own ids."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.conversion.options import take_options
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.ragged import spread
from recbole_poi.errors import InputError, needs_coordinates, validated
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE
from recbole_poi.files import PathLike
from recbole_poi.nn.geography import distance_km
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.serving.history import people_in
from recbole_poi.serving.map import check_map, write_map
from recbole_poi.serving.offers import Filters, Offers
from recbole_poi.serving.people import People, known_people, queries_for
from recbole_poi.training.ranking import check_scores

_ROWS_PER_PART = 1 << 18


def load(run_dir: PathLike, model: str | type | None = None, use_gpu: bool = True) -> "Recommender":
    """Open a finished run. `model` is `file.py:Class`, for a model of your own that is not registered."""
    return Recommender(RunFolder(run_dir), model, use_gpu)


class _Best(NamedTuple):
    here: Tensor  # [people]: the latest place, or 0
    # [people, top]
    place: Tensor  # 0 where fewer pass the filters
    score: Tensor
    visited: Tensor

    @classmethod
    def empty(cls, people: int, top: int) -> "_Best":
        tables = (torch.zeros(people, top, dtype=kind) for kind in (torch.long, torch.float32, torch.bool))
        return cls(torch.zeros(people, dtype=torch.long), *tables)


def _slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


class Recommender:
    """A run's model: the refitted one, if the run has one."""

    def __init__(self, folder: RunFolder, model: str | type | None, use_gpu: bool) -> None:
        self._built = load_run(folder, model, {"use_gpu": use_gpu}, refit=True).built
        self.config, self.model, self.task = self._built.config, self._built.model, self._built.task
        task = self.task
        self._batcher, self._offers = self._built.batcher, Offers(task)
        self.timed = self._batcher.needs.target_time
        self._known, self._every_checkin = known_people(task), torch.arange(len(task.log))
        self._user_index = {user: index for index, user in enumerate(self._known.ids)}
        self._popularity = torch.bincount(task.log.place, minlength=self._built.view.item_num).float()
        places = task.city.places if NAME in task.city.places else task.city.places.assign(name="")
        self._places = {name: places[name].array for name in (PLACE, NAME, CATEGORY, LATITUDE, LONGITUDE)}

    @property
    def users(self) -> list[str]:
        """The ids of the run's users."""
        return list(self._user_index)

    def recommend(
        self,
        users: str | int | Iterable[str | int] | pd.DataFrame | None = None,
        *,
        history: Sources | None = None,
        history_mode: str | None = None,
        at: str | datetime | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Each user's best places, best first.

        Args:
            users: ids of the run's users; by default all. With `history`, which of its users.
            history: files or DataFrames of check-ins. A DataFrame may also come first.
            history_mode: for a user whom the run knows, `add` the history to the stored one, or `replace` that.
            at: the time of the visit, for a model trained with `target_time`.
            options: `top`, `new_only`, `within_km`, `category`, `private_category`, `exclude` and `min_visitors`,
                as on the command line, and any option of `convert` for reading `history`.

        `attrs["skipped_checkins"]` of the result counts the history's check-ins at unknown places.
        """
        reading = take_options(options)
        if isinstance(users, pd.DataFrame):
            users, history = None, users
        people = self.people(users, history, history_mode, **reading)
        parts = list(self.lists(people, at, **options))
        table = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
        table.attrs["skipped_checkins"] = people.skipped
        return table

    def people(
        self, users: Any = None, history: Sources | None = None, history_mode: str | None = None, **reading: Any
    ) -> People:
        """The histories of `users`, from `history` or else from the run."""
        if users is not None:
            users = list(dict.fromkeys(map(str, users if pd.api.types.is_list_like(users) else [users])))
        if history is not None:
            return people_in(history, self.task, users, history_mode, reading)
        if reading or history_mode:
            flag = next(iter(reading), "history_mode")
            raise InputError(f"--{flag} says how to read a file. Give the file with --history.")
        if users is None:
            return self._known
        if strangers := [user for user in users if user not in self._user_index]:
            raise InputError(f"Unknown user {strangers[0]!r}. Give their check-ins with --history.")
        return self._known[[self._user_index[user] for user in users]]

    def lists(self, people: People, at: str | datetime | None = None, **filters: Any) -> Iterator[pd.DataFrame]:
        """The same as `recommend`, in parts of a bounded size."""
        if at is not None and not self.timed:
            raise InputError("--at needs a model that uses the time. Train HabitRec with --target_time=True.")
        if at is None and self.timed:
            raise InputError("This model was trained with target_time. Give the time of the visit with --at.")
        checked = validated(Filters, filters)
        if checked.within_km:
            self.check_located("--within_km")
        masks = self._offers.masks(checked)
        visible = self._every_checkin if people.log is self.task.log else torch.arange(len(people.log))
        top = min(checked.top, len(self.task.place_ids))
        for part in _slices(max(len(people), 1), max(1, _ROWS_PER_PART // top)):
            # Filled in place: small results kept from each batch would pin its freed scores in the heap.
            best = _Best.empty(len(people[part]), top)
            for rows in _slices(len(people[part]), self._batcher.scoring_size):
                self._rank(people[part][rows], visible, at, checked, masks, _Best(*(column[rows] for column in best)))
            yield self._table(people[part], best, at)

    def draw(self, path: PathLike, people: People, lists: pd.DataFrame, private_category: Any = None) -> None:
        """Write a page with a map of each person's history and ranked places."""
        path, places = Path(path).expanduser(), self.task.city.places
        self.check_located("--map")
        check_map(people, path)
        public = self._offers.masks(validated(Filters, {"private_category": private_category}))[0]
        write_map(path, self.label, people, lists, places, places[public[1:].numpy()])

    def check_located(self, what: str) -> None:
        if not self.task.located:
            raise needs_coordinates(what, self.config["dataset"])

    @property
    def label(self) -> str:
        """The model and its data, with what a reader of its lists must know."""
        notes = {
            "synthetic data": self.task.city.record.get("synthetic"),
            "refitted on all check-ins": self.config["refit"],
            "target_time: the time of the visit is given": self.timed,
        }
        return ", ".join([f"{self.config['model']} on {self.config['dataset']}", *filter(notes.get, notes)])

    @torch.inference_mode()
    def _rank(
        self,
        people: People,
        visible: Tensor,
        at: str | datetime | None,
        filters: Filters,
        masks: tuple[Tensor, Tensor],
        best: _Best,
    ) -> None:
        placed = people.end > people.begin
        rows = torch.from_numpy(np.flatnonzero(placed))
        scores = self._popularity.repeat(len(people), 1)
        if len(rows):
            queries = queries_for(people[placed], visible, at, self.task.city.places)
            scores[rows] = self._built.scores(self._batcher.for_scoring(queries)).cpu()
            check_scores(scores, self.config["model"])
            best.here[rows] = queries.targets.place
        person, checkin = spread(torch.from_numpy(people.begin), torch.from_numpy(people.end))
        visited = torch.zeros_like(scores, dtype=torch.bool).index_put_(
            (person, people.log.place[checkin]), torch.tensor(True)
        )
        allowed = torch.where(visited, masks[1], masks[0])
        if filters.within_km:
            allowed &= self._offers.within(best.here, filters.within_km) | (best.here == 0)[:, None]
        score, place = scores.masked_fill_(~allowed, -torch.inf).topk(best.place.shape[1])
        best.score.copy_(score)
        best.place.copy_(place * allowed.gather(1, place))
        best.visited.copy_(visited.gather(1, place))

    def _table(self, people: People, best: _Best, at: str | datetime | None) -> pd.DataFrame:
        person, rank = best.place.nonzero().T
        score, place, here = best.score[person, rank], best.place[person, rank], best.here[person]
        timed = {"target_time": str(at)} if self.timed else {}
        about = {name: column.take(place.numpy() - 1) for name, column in self._places.items()}
        return pd.DataFrame(
            {
                "user": people.ids[person.numpy()],
                "rank": rank.numpy() + 1,
                "place": about.pop(PLACE),
                "score": score.numpy(),
                **about,
                "distance_km": distance_km(self.task.position, here, place).masked_fill_(here == 0, torch.nan).numpy(),
                "visited_before": best.visited[person, rank].numpy(),
                "popular_fallback": (here == 0).numpy(),
                **timed,
            },
            copy=False,
        )
