"""The scores of a batch of people, over the catalogue and the further places that they have been to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from recbole_poi.data.log import Checkins, Queries
from recbole_poi.models.build import BuiltModel
from recbole_poi.models.habitrec.model import HabitRec
from recbole_poi.models.habitrec.reasons import reasons
from recbole_poi.nn.clock import HOUR
from recbole_poi.serving.catalogue import Catalogue, Place
from recbole_poi.serving.people import Person
from recbole_poi.training.ranking import check_scores

_POPULAR = "many people go there"


@dataclass(frozen=True)
class Scored:
    others: list[Place]  # their columns follow the catalogue's
    position: Tensor  # [columns, 3]
    # [people, columns]
    scores: Tensor
    visited: Tensor
    # [people]
    latest: Tensor  # the place of the latest check-in, or 0
    here: Tensor  # where they really are, or 0
    fallback: Tensor  # the model could read none of their check-ins
    reasons: Callable[[Tensor, Tensor], list[str]]  # for pairs of a person and a place
    first_other: Tensor  # [people]: the column of each one's first further place

    def column(self, person: Tensor, place: Tensor) -> Tensor:
        """Of places as each person numbers them."""
        first = self.first_other[0]
        return place.where(place < first, place - first + self.first_other[person])


class Scorer:
    def __init__(self, built: BuiltModel, catalogue: Catalogue) -> None:
        self.built, self.catalogue = built, catalogue
        self.needs_no_ids = isinstance(built.model, HabitRec)
        # The fraction breaks ties, which `topk` would break by the shape of the batch.
        checkins = torch.bincount(built.task.log.place, minlength=catalogue.size + 1)
        self._popularity = checkins + torch.linspace(0.5, 0, len(checkins))
        if self.needs_no_ids:
            built.model.planner.crowd.assume_quiet(checkins == 0)

    def unread(self, person: Person) -> int:
        """Their check-ins that the model cannot read."""
        return person.skipped + (0 if self.needs_no_ids else int((person.place > self.catalogue.size).sum()))

    def __call__(self, people: Sequence[Person]) -> Scored:
        size, others, places, here, first = self.catalogue.size, list[Place](), [], [], []
        for person in people:  # one person's further places are nothing to another
            place = np.where(person.place > size, person.place + len(others), person.place)
            first.append(size + 1 + len(others))
            others += [*person.others, *filter(None, [person.near])]
            places.append(place)
            here.append(size + len(others) if person.near else place[-1] if len(place) else 0)
        people = [person._replace(place=place) for person, place in zip(people, places, strict=True)]
        position = self.catalogue.task.position
        if others:
            position = torch.cat([position, self.catalogue.position_of(others)])

        read = [self._as_read(person, spot) for person, spot in zip(people, here, strict=True)]
        fallback = torch.tensor([not len(person.place) for person in read])
        scores, explain = torch.full((len(people), len(position)), -torch.inf), None
        scores[:, : size + 1] = self._popularity
        if not fallback.all():
            found, explain = self._scores([person for person in read if len(person.place)], others, position)
            check_scores(found, self.built.config["model"])
            scores[~fallback, : found.shape[1]] = found
        for row, person in enumerate(people):
            if person.near and self.needs_no_ids and len(person.place):  # the spot is no place to go to
                scores[row] /= (1 - scores[row, here[row]]).clamp(min=1e-6)
                scores[row, here[row]] = -torch.inf

        visited = np.zeros(scores.shape, bool)
        visited[np.arange(len(people)).repeat(list(map(len, places))), np.concatenate(places)] = True
        latest = torch.tensor([place[-1] if len(place) else 0 for place in places])
        why = partial(_reasons, explain, fallback)
        return Scored(
            others,
            position,
            scores,
            torch.from_numpy(visited),
            latest,
            torch.tensor(here),
            fallback,
            why,
            torch.tensor(first),
        )

    def _as_read(self, person: Person, spot: int) -> Person:
        """HabitRec reads a spot as a check-in there: an hour after the latest, or before a visit of a known time."""
        if not self.needs_no_ids:
            return person.only(person.place <= self.catalogue.size) if person.others else person
        if not (person.near and len(person.place)):
            return person
        latest = person.time[-1]
        utc, local = person.when or (latest + 2 * HOUR, person.local_time[-1] + 2 * HOUR)
        time = max(latest, utc - HOUR)
        return person._replace(
            place=np.append(person.place, spot),
            time=np.append(person.time, time),
            local_time=np.append(person.local_time, time + local - utc),
        )

    def _scores(
        self, people: list[Person], others: list[Place], position: Tensor
    ) -> tuple[Tensor, Callable[[Tensor, Tensor], list[str]] | None]:
        queries, batcher = _queries(people), self.built.batcher
        if not self.needs_no_ids:
            return self.built.scores(batcher.for_scoring(queries)).cpu(), None
        model, device = self.built.model, batcher.device
        if others:
            model = model.with_places(
                position[-len(others) :].to(device), self.catalogue.category_of(others).to(device)
            )
        plan = model.plan(batcher.histories(queries, queries.begin), None)
        return model(plan).cpu(), partial(reasons, model, plan, [bool(person.near) for person in people])


def _queries(people: list[Person]) -> Queries:
    lengths = np.array([len(person.place) for person in people])
    columns = [np.concatenate([getattr(person, name) for person in people]) for name in ("place", "time", "local_time")]
    log = Checkins(*map(torch.from_numpy, [np.repeat([person.user for person in people], lengths), *columns]))
    end = torch.from_numpy(lengths.cumsum())
    targets = log[end - 1]
    if people[0].when:
        targets = Checkins(targets.user, targets.place, *torch.from_numpy(np.array([each.when for each in people])).T)
    return Queries(log, torch.arange(len(log)), end - torch.from_numpy(lengths), end, targets)


def _reasons(
    explain: Callable[[Tensor, Tensor], list[str]] | None, fallback: Tensor, person: Tensor, place: Tensor
) -> list[str]:
    scored, target = ~fallback[person], (~fallback).cumsum(0)[person] - 1
    found = iter(explain(target[scored], place[scored]) if explain else [])
    return [next(found) if each else _POPULAR for each in scored.tolist()]
