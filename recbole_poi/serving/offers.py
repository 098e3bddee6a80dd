"""Which places may be offered to whom."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, model_validator
from torch import Tensor

from recbole_poi.errors import unknown
from recbole_poi.fields import CATEGORY, NO_CATEGORY, PUBLIC
from recbole_poi.geo import chord_km
from recbole_poi.nn.geography import squared_chords
from recbole_poi.serving.catalogue import Catalogue, Place
from recbole_poi.serving.kinds import is_private_home, suggestions
from recbole_poi.serving.scoring import Scored

FAR_KM = 50

Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [str(one) for one in (value if pd.api.types.is_list_like(value) else [value])]),
]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    top: PositiveInt = 10
    new_only: bool = False
    within_km: float | None = Field(default=None, gt=0)
    category: Texts | None = None
    exclude_category: Texts | None = None
    private_category: Texts | None = None
    exclude: Texts | None = None
    min_visitors: int = Field(default=3, ge=0)
    suggest: bool = False
    suggest_file: Path | None = None
    why: bool = False

    @model_validator(mode="after")
    def _file_is_used(self) -> Filters:
        if self.suggest_file and not self.suggest:
            raise ValueError("--suggest_file holds the rules of --suggest. Give that too.")
        return self


@dataclass(frozen=True)
class Rules:
    """Some filters, worked out for the catalogue."""

    filters: Filters
    wants: Callable[[str], bool]  # a category
    # [places + 1]
    if_new: Tensor
    if_visited: Tensor


class Offers:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, task, columns = catalogue, catalogue.task, catalogue.size + 1
        places = task.city.places
        self._visitors = torch.bincount(
            (task.log.user * columns + task.log.place).unique() % columns, minlength=columns
        )
        self._public = torch.tensor([False, *places[PUBLIC]]) if PUBLIC in places else torch.zeros(columns).bool()
        kind, kinds = pd.factorize(places[CATEGORY])
        self._kind, self._kinds = torch.from_numpy(np.r_[0, kind + 1]), kinds.tolist()
        self._kind_number = {name: number for number, name in enumerate(self._kinds, 1)}
        self._folded = {name.casefold() for name in self._kinds}
        self._home = self._of_kinds(is_private_home)

    def rules(self, filters: Filters) -> Rules:
        chosen, unwanted, private = (
            self._categories(flag, getattr(filters, flag))
            for flag in ("category", "exclude_category", "private_category")
        )
        unfit = suggestions(filters.suggest_file).leaves_out if filters.suggest else lambda category: False

        def wants(category: str) -> bool:
            name = category.casefold()
            return (filters.category is None or name in chosen) and name not in unwanted and not unfit(category)

        by_category = filters.category is not None or unwanted or filters.suggest
        wanted = self._of_kinds(wants) if by_category else self._kind > 0
        if filters.exclude:
            wanted[[self.catalogue.number.get(place, 0) for place in filters.exclude]] = False
        public = self._public | (self._visitors >= min(filters.min_visitors, 1 << 62))
        if filters.min_visitors:
            public &= ~self._home
        if private:
            public &= ~self._of_kinds(lambda category: category.casefold() in private)
        return Rules(filters, wants, wanted & public, wanted & (not filters.new_only))

    def allowed(self, scored: Scored, rules: Rules) -> tuple[Tensor, Tensor]:
        """Which of its columns may be in each person's list, and who is too far away for any."""
        filters, if_new, if_visited = rules.filters, rules.if_new, rules.if_visited
        if scored.others:  # nobody is told of a place that only others have described
            excluded = set(filters.exclude or ())
            wanted = [rules.wants(place.category) and place.id not in excluded for place in scored.others]
            further = torch.tensor(wanted) & (not filters.new_only)
            if_new, if_visited = torch.cat([if_new, torch.zeros_like(further)]), torch.cat([if_visited, further])
        allowed = torch.where(scored.visited, if_visited, if_new) & (scored.scores > -torch.inf)
        if filters.suggest:
            allowed.scatter_(1, scored.latest[:, None], False)
        outside = scored.here > self.catalogue.size
        too_far = torch.zeros_like(outside)
        if filters.within_km or outside.any():
            squared = squared_chords(scored.position[scored.here], scored.position)
            too_far = outside & (squared[:, 1 : self.catalogue.size + 1].amin(1) > chord_km(FAR_KM) ** 2)
            allowed &= ~too_far[:, None]
            if filters.within_km:
                allowed &= (squared <= chord_km(filters.within_km) ** 2) | (scored.here == 0)[:, None]
        return allowed, too_far

    def varied(self, scores: Tensor, others: Sequence[Place], filters: Filters) -> Tensor:
        """Under `--suggest`, -inf for all but the best few of each category. Who names a category wants more of it."""
        if not filters.suggest or filters.category:
            return scores
        numbers = dict(self._kind_number)
        further = [numbers.setdefault(place.category, len(numbers) + 1) for place in others]
        kind = torch.cat([self._kind, torch.tensor(further, dtype=torch.long)])
        kept = (kind == numbers.get(NO_CATEGORY, -1)).repeat(len(scores), 1)
        kind, left, columns = kind.expand_as(scores), scores.clone(), torch.arange(scores.shape[1])
        for _ in range(min(suggestions(filters.suggest_file).per_category, filters.top)):
            best = left.new_full((len(left), len(numbers) + 1), -torch.inf).scatter_reduce_(1, kind, left, "amax")
            # Of equal scores, the last column's.
            tied = columns * (left == best.gather(1, kind))
            chosen = torch.zeros_like(best, dtype=torch.long).scatter_reduce_(1, kind, tied, "amax")
            kept.scatter_(1, chosen, True)
            left.scatter_(1, chosen, -torch.inf)
        return scores.masked_fill_(~kept, -torch.inf)

    def _categories(self, flag: str, names: Iterable[str] | None) -> set[str]:
        for name in names or ():
            if name.casefold() not in self._folded:
                raise unknown(flag, name, self._kinds)
        return {name.casefold() for name in names or ()}

    def _of_kinds(self, test: Callable[[str], bool]) -> Tensor:
        """[places + 1]"""
        return torch.from_numpy(np.array([False, *map(test, self._kinds)])[self._kind.numpy()])
