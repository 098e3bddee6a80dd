"""From people and rules to each one's ranked places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.geo import arc_km
from recbole_poi.serving.offers import FAR_KM, Offers, Rules
from recbole_poi.serving.people import Person
from recbole_poi.serving.scoring import Scored, Scorer

TOO_FAR = f"the user is over {FAR_KM} km from every place that the model knows"
FILTERED = "no place passes the filters"

_CHECKINS_PER_BATCH = 1 << 18


@dataclass(frozen=True)
class Lists:
    person: np.ndarray  # of each row, in order
    columns: dict[str, np.ndarray]
    empty: dict[int, str]  # why a person has no row

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns, copy=False)

    def records(self, people: int) -> list[list[dict[str, Any]]]:
        """Each person's rows as plain values, with None for NaN."""
        values = [
            np.where(np.isnan(each), None, each).tolist() if each.dtype.kind == "f" else each.tolist()  # type: ignore[call-overload]
            for each in self.columns.values()
        ]
        rows = [dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True)]
        bounds = np.searchsorted(self.person, np.arange(people + 1))
        return [rows[begin:end] for begin, end in pairwise(bounds)]


@dataclass(frozen=True)
class Ranking:
    scored: Scored  # its scores are -inf where no list may hold the place
    allowed: Tensor  # before any limit on each category
    too_far: Tensor


class Lister:
    def __init__(self, scorer: Scorer, offers: Offers) -> None:
        self.scorer, self.offers = scorer, offers
        self.batch_size = scorer.built.batcher.scoring_size

    def batches(self, people: Sequence[Person]) -> Iterator[slice]:
        start = checkins = 0
        for end, person in enumerate(people, 1):
            checkins += len(person.place) + self.batch_size * len(person.others)
            if end - start == self.batch_size or checkins > _CHECKINS_PER_BATCH or end == len(people):
                yield slice(start, end)
                start, checkins = end, 0

    @torch.inference_mode()
    def ranking(self, people: Sequence[Person], rules: Rules) -> Ranking:
        """Of one batch."""
        scored = self.scorer(people)
        allowed, too_far = self.offers.allowed(scored, rules)
        self.offers.varied(scored.scores.masked_fill_(~allowed, -torch.inf), scored.others, rules.filters)
        return Ranking(scored, allowed, too_far)

    def lists(self, people: Sequence[Person], rules: Rules) -> Lists:
        # Filled in place: small results kept from each batch would pin its freed scores in the heap.
        most = min(rules.filters.top, self.scorer.catalogue.size + max(len(person.others) for person in people))
        whole: dict[str, np.ndarray] = {}
        rows, empty = 0, {}
        for batch in self.batches(people):
            ranking = self.ranking(people[batch], rules)
            part = self._columns(ranking, most, rules.filters.why)
            for person in np.flatnonzero(np.bincount(part["user"], minlength=len(ranking.too_far)) == 0).tolist():
                empty[batch.start + person] = TOO_FAR if ranking.too_far[person] else FILTERED
            part["user"] += batch.start
            whole = whole or {name: np.empty(len(people) * most, each.dtype) for name, each in part.items()}
            for name, each in part.items():
                whole[name][rows : rows + len(each)] = each
            rows += len(part["user"])
        columns = {name: each[:rows] for name, each in whole.items()}
        ids = np.array([person.id for person in people], object)
        return Lists(columns["user"], columns | {"user": ids[columns["user"]]}, empty)

    @torch.inference_mode()
    def _columns(self, ranking: Ranking, top: int, why: bool) -> dict[str, np.ndarray]:
        """`user` is the person's number in the batch."""
        scored = ranking.scored
        best, column = (each.numpy() for each in scored.scores.topk(min(top, scored.scores.shape[1])))
        person, rank = np.nonzero(best > -np.inf)
        place, here, position = column[person, rank], scored.here.numpy()[person], scored.position.numpy()
        about = self.scorer.catalogue.describe(place, scored.others)
        distance = arc_km(np.linalg.norm(position[here] - position[place], axis=1))
        columns = {
            "user": person,
            "rank": rank + 1,
            "place": about["id"],
            "score": best[person, rank],
            **{name: about[name] for name in ("name", "category", "latitude", "longitude")},
            "distance_km": np.where(here > 0, distance, np.nan),
            "visited_before": scored.visited.numpy()[person, place],
            "popular_fallback": scored.fallback.numpy()[person],
        }
        if why:
            columns["why"] = np.array(scored.reasons(torch.tensor(person), torch.tensor(place)), object)
        return columns
