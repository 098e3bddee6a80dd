"""`replay`: how a run's lists would have done on later check-ins."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_poi.conversion.options import take_options
from recbole_poi.conversion.sources import Sources
from recbole_poi.conversion.tables import read_tables
from recbole_poi.errors import InputError
from recbole_poi.fields import OFFSET, PLACE, TIME, USER
from recbole_poi.files import PathLike
from recbole_poi.nn.clock import DAY
from recbole_poi.serving.history import inherited_options, later_rows, people_of
from recbole_poi.serving.offers import Rules
from recbole_poi.serving.people import Person, combined
from recbole_poi.serving.recommender import Recommender, load
from recbole_poi.settings.schema import STANDARD_METRICS
from recbole_poi.training.significance import per_target

MODES = ("fresh", "nightly")


class Replay(dict[str, Any]):
    """`targets`, the metrics of `fresh` and of `nightly` lists, and `cannot_offer`. `visits` has each one's ranks."""

    def __init__(self, visits: pd.DataFrame, notes: list[str]) -> None:
        tables = {mode: _metrics(visits[mode]) for mode in MODES}
        super().__init__(targets=len(visits), **tables, cannot_offer=float(1 - visits["can_offer"].mean()))
        self.visits, self.notes = visits, notes

    def as_json(self) -> str:
        return json.dumps(self, indent=2)

    def __str__(self) -> str:
        rows = {mode: self[mode] for mode in MODES}
        if len(after := self.visits["fresh"][self.visits["after_unknown_place"]]):
            rows[f"fresh, after an unknown place ({len(after):,})"] = _metrics(after)
        return "\n".join(
            [
                *self.notes,
                "",
                pd.DataFrame(rows).T.to_string(float_format="{:.4f}".format),
                "",
                "A fresh list knows every check-in before the visit, and a nightly one those before local midnight.",
                f"No fresh list could have offered {self['cannot_offer']:.1%} of the visits, which count as misses.",
            ]
        )


def _metrics(rank: pd.Series) -> dict[str, float]:
    return {name: float(per_target(rank, name).mean()) for name in STANDARD_METRICS}


def replay(run_dir: PathLike, source: Sources, *, model: str | type | None = None, **options: Any) -> Replay:
    """Rank each later visit in `source` as `recommend` would have, with its rules on. The weights stay as they are.

    Args:
        options: the filters of `recommend`, and those of `convert`, such as `until`. `top` cuts every list.
    """
    recommender = load(run_dir, model)
    task, catalogue = recommender.task, recommender.catalogue
    reading = inherited_options(task.city.record, take_options(options), area=True)
    rules = recommender.rules(options)
    checkins, places = later_rows(read_tables(source, reading)[0], task.city.places, reading)
    checkins = checkins[~checkins[USER].map(recommender.live.is_forgotten).astype(bool)]
    visits, notes = _later_visits(checkins, recommender)
    given = people_of(visits, places, catalogue)

    # Each distinct list is made once, though several visits may meet it.
    people: dict[tuple[Any, ...], Person] = {}
    asked, answer, after_unknown = [], [], []
    for user, own in visits.groupby(USER, sort=False):
        stored = recommender.live[user]
        whole = combined(stored, given[user], "add", catalogue)
        number = catalogue.numbers_of(place.id for place in whole.others)
        known = True
        for place, time, offset in zip(own[PLACE], own[TIME], own[OFFSET], strict=True):
            when = (time, time + 60 * offset) if recommender.timed else None
            for until in (time, time - (time + 60 * offset) % DAY):
                seen = max(int(np.searchsorted(whole.time, until)), len(stored.time))
                people.setdefault(key := (user, seen, when), whole.only(slice(seen))._replace(when=when))
                asked.append(key)
            answer.append(catalogue.number.get(place) or number.get(place, 0))
            after_unknown.append(not known)
            known = place in catalogue.number
    index = {key: number for number, key in enumerate(people)}
    question = np.array([index[key] for key in asked])
    rank, allowed = _ranks(recommender, rules, list(people.values()), question, np.repeat(answer, len(MODES)))
    if "top" in options:
        rank[rank > rules.filters.top] = np.nan
    table = visits[[USER, PLACE, TIME]].reset_index(drop=True)
    ranks = {mode: pd.array(rank[nth :: len(MODES)], "Int64") for nth, mode in enumerate(MODES)}
    return Replay(table.assign(**ranks, can_offer=allowed[:: len(MODES)], after_unknown_place=after_unknown), notes)


def _later_visits(checkins: pd.DataFrame, recommender: Recommender) -> tuple[pd.DataFrame, list[str]]:
    """Those after their user's last in the run. Of an export that also holds the run's own, those after them all."""
    had = recommender.task.city.checkins
    end, keys = had[TIME].max(), [USER, PLACE, TIME]
    overlaps = len(checkins[checkins[TIME] <= end].merge(had[keys].astype({USER: object, PLACE: object}), on=keys))
    last = checkins[USER].map(had.groupby(USER, observed=True)[TIME].max().to_dict()).astype(float).fillna(-np.inf)
    visits = checkins[checkins[TIME] > (end if overlaps else last)]
    ends = f"{pd.to_datetime(end, unit='s'):%Y-%m-%d %H:%M} UTC"
    if visits.empty:
        raise InputError(f"--source has no check-in later than the run's, which end at {ends}. Give later ones.")
    notes = [f"{recommender.label}: {len(visits):,} later visits of {visits[USER].nunique():,} users."]
    if left_out := len(checkins) - len(visits):
        notes.append(f"Left out {left_out:,} check-ins that are no later than the run's.")
    if early := int((visits[TIME] <= end).sum()):
        notes.append(f"{early:,} visits are before {ends}, up to when the run has other users' check-ins.")
    return visits, notes


def _ranks(
    recommender: Recommender, rules: Rules, people: list[Person], question: np.ndarray, answer: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's rank in the list of its person, where a tie counts against it, and whether it may be offered."""
    rank, allowed = np.full(len(question), np.nan), np.zeros(len(question), bool)
    for batch in recommender.lister.batches(people):
        ranking = recommender.lister.ranking(people[batch], rules)
        inside = np.flatnonzero((question >= batch.start) & (question < batch.stop))
        for part in np.array_split(inside, -(-len(inside) // recommender.lister.batch_size)):
            row = torch.from_numpy(question[part] - batch.start)
            column = ranking.scored.column(row, torch.from_numpy(answer[part]))
            scores = ranking.scored.scores[row]
            own = scores.gather(1, column[:, None])
            rank[part] = np.where(own[:, 0] > -torch.inf, (scores >= own).sum(1), np.nan)
            allowed[part] = ranking.allowed[row, column]
    return rank, allowed
