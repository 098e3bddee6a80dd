"""HabitRec's plan: what its state reads, the features of each known place, and the makings of the new-place signals."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from recbole_poi.batches.candidates import Candidates, sample_candidates
from recbole_poi.batches.graphs import distinct_per_batch
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Labels, Plan
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.habitrec.crowd import Crowd
from recbole_poi.models.habitrec.habits import Habit, Habits
from recbole_poi.models.habitrec.known import Known
from recbole_poi.nn.clock import gap_bucket, log_hours, slot, weekday
from recbole_poi.nn.geography import distance_km

POOLED_FEATURES = 4


@dataclass(frozen=True)
class StatePlan(Plan):
    # [targets, recent check-ins]
    place: Annotated[Tensor, Along(TARGETS)]
    slot: Annotated[Tensor, Along(TARGETS)]
    present: Annotated[Tensor, Along(TARGETS)]  # [..., 1]: 0 where the history is shorter
    move: Annotated[Tensor, Along(TARGETS)]  # [..., 2]: the time and the distance from the check-in before
    # [targets]
    weekday: Annotated[Tensor, Along(TARGETS)]
    facts: Annotated[Tensor, Along(TARGETS)]  # the tendencies, the history's check-ins and places, and any wait
    target_slot: Annotated[Tensor | None, Along(TARGETS)] = None
    target_weekday: Annotated[Tensor | None, Along(TARGETS)] = None
    wait: Annotated[Tensor | None, Along(TARGETS)] = None


@dataclass(frozen=True)
class KnownPlan(Plan):
    """Each target with each place that it has visited."""

    target: Annotated[Tensor, Along("shortlist", into=TARGETS)]
    place: Annotated[Tensor, Along("shortlist")]
    category: Annotated[Tensor, Along("shortlist")]
    features: Annotated[Tensor, Along("shortlist")]
    dropped_target: Annotated[Tensor, Along("dropped", into=TARGETS)]
    dropped_place: Annotated[Tensor, Along("dropped")]
    summary: Annotated[Tensor, Along("dropped")]  # the logs of its visits, and of the check-ins since the last


@dataclass(frozen=True)
class NewPlan(Plan):
    """The askers are the targets that need the new-place head: in training, those at an established place that
    is new to them.

    Their signals are askers × places, too much to plan ahead or to keep. These are the short lists behind them.
    """

    user_batch: Annotated[Tensor, Along("users", into=BATCHES)]
    origin_batch: Annotated[Tensor, Along("origins", into=BATCHES)]
    origin: Annotated[Tensor, Along("origins")]  # the places on any asker's shortlist

    target: Annotated[Tensor, Along("askers", into=TARGETS)]
    user: Annotated[Tensor, Along("askers", into="users")]
    here: Annotated[Tensor, Along("askers", into="origins")]
    liking: Annotated[Tensor, Along("askers")]  # [askers, categories]
    similar_user: Annotated[Tensor, Along("askers")]  # [askers, k]
    similarity: Annotated[Tensor, Along("askers")]  # [askers, k]

    haunt_asker: Annotated[Tensor, Along("haunts", into="askers")]  # each asker's shortlist
    haunt: Annotated[Tensor, Along("haunts", into="origins")]
    presence: Annotated[Tensor, Along("haunts")]  # [haunts, 2]: in the long and the short term, as shares

    companion_asker: Annotated[Tensor, Along("companions", into="askers")]  # where others went around a visit here
    companion: Annotated[Tensor, Along("companions")]
    companionship: Annotated[Tensor, Along("companions")]

    own_user: Annotated[Tensor, Along("own", into="users")]  # the places where a user is part of the crowd
    own_place: Annotated[Tensor, Along("own")]
    own_popularity: Annotated[Tensor, Along("own")]  # [own, 2]: as `Crowd.popularity`, without that user

    visited_asker: Annotated[Tensor, Along("visited", into="askers")]
    visited_place: Annotated[Tensor, Along("visited")]

    # In training:
    sample: Candidates | None = None
    answer: Annotated[Tensor | None, Along("askers", into="sample.candidates")] = None


@dataclass(frozen=True)
class HabitPlan(Plan):
    state: StatePlan
    known: KnownPlan
    new: NewPlan


class Planner(nn.Module):
    position: Tensor

    def __init__(
        self, view: TrainView, category: Tensor, categories: int, recent: int, samples: int, timed: bool
    ) -> None:
        super().__init__()
        self.places, self.categories = view.item_num, categories
        self.recent, self.samples = recent, samples
        self.habits, self.crowd = Habits(view.position, category, timed), Crowd(view)
        keep(self, position=view.position)

    def forward(self, histories: Histories, labels: Labels | None) -> HabitPlan:
        habit = self.habits(histories)
        return HabitPlan(
            self._state(histories, habit), self._known(histories, habit), self._new(histories, habit, labels)
        )

    def _state(self, histories: Histories, habit: Habit) -> StatePlan:
        begin, latest = histories.begin[:, None], histories.latest
        wanted = histories.end[:, None] - torch.arange(self.recent, 0, -1, device=begin.device)
        recent, before = wanted.maximum(begin), (wanted - 1).maximum(begin)
        place, present = histories.place[recent], (wanted >= begin).float()[..., None]
        gap = log_hours(histories.time[recent] - histories.time[before])
        km = distance_km(self.position, place.flatten(), histories.place[before.flatten()]).view_as(gap)
        places = torch.bincount(histories.visits.target)
        facts = [habit.tendencies, (histories.end - histories.begin).log() / 4, places.log() / 3]
        of_target = {}
        if histories.target_time is not None and histories.target_local_time is not None:
            wait, asked = histories.target_time - take(histories.time, latest), histories.target_local_time
            of_target = {"target_slot": slot(asked), "target_weekday": weekday(asked), "wait": gap_bucket(wait)}
            facts.append(log_hours(wait))
        return StatePlan(
            place,
            slot(histories.local_time[recent]),
            present,
            move=torch.stack([gap, km.log1p()], 2) * present,
            weekday=weekday(take(histories.local_time, latest)),
            facts=torch.column_stack(facts),
            **of_target,
        )

    def _known(self, histories: Histories, habit: Habit) -> KnownPlan:
        shortlist, dropped = habit.shortlist, habit.dropped
        return KnownPlan(
            shortlist.target,
            shortlist.place,
            take(self.habits.category, shortlist.place),
            torch.cat([*habit.features, self._pooled(histories, shortlist)]).T,
            dropped.target,
            dropped.place,
            torch.stack([dropped.visits.log(), dropped.steps.log1p()], 1),
        )

    def _pooled(self, histories: Histories, shortlist: Known) -> Tensor:
        """Others' check-ins and visitors there, their moves from here to there, and the distance: [4, shortlist]."""
        # A place's counts are the same for all of a row's targets, so they are looked up once for each check-in.
        popularity = self.crowd.popularity_without(take(histories.row_user, histories.row), histories.place) / 3
        current = take(histories.place, histories.latest)
        user, here = take(histories.user, shortlist.target), take(current, shortlist.target)
        moves = self.crowd.moves_without(user, here, shortlist.place)
        km = distance_km(self.position, here, shortlist.place)
        visitors, checkins = popularity.index_select(1, shortlist.checkin)
        return torch.stack([checkins, visitors, moves.log1p(), (km + 0.05).log() / 2])

    def _new(self, histories: Histories, habit: Habit, labels: Labels | None) -> NewPlan:
        known_target, known_place = histories.visits.target, take(histories.place, histories.visits.checkin)
        if labels is None:
            asks = torch.ones_like(histories.end, dtype=torch.bool)
        else:
            asks = self.crowd.established(self.crowd.popularity_without(histories.user, labels.place))
            asks.index_fill_(0, known_target[known_place == take(labels.place, known_target)], False)
        target, asker_of = asks.nonzero()[:, 0], asks.cumsum(0) - 1
        batch, user = take(histories.batch, target), take(histories.user, target)
        here = take(histories.place, take(histories.latest, target))
        visited = take(asks, known_target).nonzero()[:, 0]

        haunts = take(asks, habit.shortlist.target).nonzero()[:, 0]
        haunt_asker, haunt = take(asker_of, take(habit.shortlist.target, haunts)), take(habit.shortlist.place, haunts)
        presence = take(habit.presence, haunts)
        presence = presence / take(segment_sum(presence, haunt_asker, len(target)), haunt_asker)
        origins = distinct_per_batch(
            torch.cat([here, haunt]), torch.cat([batch, take(batch, haunt_asker)]), len(self.position)
        )

        long_term, kind = presence[:, 0], haunt_asker * self.categories + take(self.habits.category, haunt)
        liking = segment_sum(long_term, kind, len(target) * self.categories).view(-1, self.categories)
        similar_user, similarity = self.crowd.similar_users(user, haunt_asker, haunt, long_term)
        companion_asker, companion, others = self.crowd.companions_from(user, here)
        users = distinct_per_batch(user, batch, self.crowd.users)
        own_user, own_place = self.crowd.own_places(users.value)

        sample = answer = None
        if labels is not None:
            batches = int(histories.batch[-1]) + 1
            sample, answer = sample_candidates(take(labels.place, target), batch, batches, self.places, self.samples)
        return NewPlan(
            user_batch=users.batch,
            origin_batch=origins.batch,
            origin=origins.value,
            target=target,
            user=users.which,
            here=origins.which[: len(target)],
            liking=(liking + 0.02).log(),
            similar_user=similar_user,
            similarity=similarity,
            haunt_asker=haunt_asker,
            haunt=origins.which[len(target) :],
            presence=presence,
            companion_asker=companion_asker,
            companion=companion,
            companionship=others.log1p(),
            own_user=own_user,
            own_place=own_place,
            own_popularity=self.crowd.popularity_without(take(users.value, own_user), own_place).T,
            visited_asker=take(asker_of, take(known_target, visited)),
            visited_place=take(known_place, visited),
            sample=sample,
            answer=answer,
        )
