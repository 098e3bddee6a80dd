"""What a user's earlier visits say about each place that they know. Nothing here is learned.

Most features sum a kernel over the earlier visits to a place, as a recurrence, a histogram or a count of matching
contexts. So the work is linear in the history.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recbole_poi.data.buffers import keep, twin
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import look_up, segment_sum, take
from recbole_poi.models.habitrec.contexts import CELLS, context_count, count_contexts, define_contexts
from recbole_poi.models.habitrec.hours import Hours
from recbole_poi.models.habitrec.known import Known, split_known
from recbole_poi.nn.clock import DAY, HOUR, day, fade, log_hours

STEP_DECAYS = (0.99, 0.95, 0.8, 0.5)
TIME_CONSTANTS = (6 * HOUR, DAY, 7 * DAY, 30 * DAY)
# A place is on the shortlist while its visits, decayed by 0.99 a check-in, reach this: 138 check-ins after one visit.
SHORTLIST_FROM = 0.25
TENDENCIES = 7

_CELL_KM = 0.5
_TENDENCY_WINDOW = 50
_TIMETABLES = ((DAY, HOUR / 4), (DAY, 2 * HOUR), (7 * DAY, 3 * HOUR))  # period and tolerance


@dataclass(frozen=True)
class Habit:
    shortlist: Known
    dropped: Known  # the known places that are not on it
    features: list[Tensor]  # each [some, shortlist]
    presence: Tensor  # [shortlist, 2]: how much the user is there, in the long and in the short term
    tendencies: Tensor  # [targets, TENDENCIES]: how often the user explores, stays, doubles back or hurries on


@dataclass(frozen=True)
class Columns:
    """Where `Habits` puts the features that a reason can name."""

    families: dict[str, list[int]]
    facts: list[int]  # ln(1 + visits): all, right after here, right before here, and at about this hour
    steps: int

    @classmethod
    def of(cls, hours: int, contexts: int) -> Columns:
        hour = 1 + len(STEP_DECAYS) + len(TIME_CONSTANTS)
        context = hour + hours
        sums = context + contexts
        steps = 2 * sums + contexts

        def summed(*columns: int) -> list[int]:
            return [*columns, *(sums + column for column in columns)]

        def matched(*kinds: int) -> list[int]:
            return summed(*(context + kind for kind in kinds)) + [2 * sums + kind for kind in kinds]

        families = {
            "after here": matched(0, 3, 7, 8),
            "before here": matched(2),
            "often": summed(0, 1, 2, 8),
            "lately": summed(3, 4, 5, 6, 7) + list(range(steps, steps + 5)),
            "hour": summed(*range(hour, context)),
        }
        return cls(families, [0, context, context + 2, hour + 7 if hours > 6 else hour], steps)


class Habits(nn.Module):
    category: Tensor
    cell: Tensor  # each place's square of the map
    squares: Tensor  # the keys of those squares, sorted
    step_rates: Tensor
    time_rates: Tensor

    def __init__(self, position: Tensor, category: Tensor, timed: bool) -> None:
        super().__init__()
        self.hours = Hours(timed)
        squares, cell = _square(position).unique(return_inverse=True)
        keep(
            self,
            category=category,
            cell=cell % CELLS,
            squares=squares,
            step_rates=torch.tensor([[-math.log(decay)] for decay in STEP_DECAYS]),
            time_rates=torch.tensor([[1 / seconds] for seconds in TIME_CONSTANTS]),
        )
        sums = 1 + len(STEP_DECAYS) + len(TIME_CONSTANTS) + self.hours.width + context_count(timed)
        self.width = 2 * sums + context_count(timed) + 5 + 4 * timed
        self.columns = Columns.of(self.hours.width, context_count(timed))

    def with_places(self, position: Tensor, category: Tensor) -> Habits:
        """`position` is that of the further places, and `category` that of all."""
        square = _square(position)
        cell, known = look_up(self.squares, square)
        cell = cell.where(known, len(self.squares) + square.unique(return_inverse=True)[1])
        return twin(self, category=category, cell=torch.cat([self.cell, cell % CELLS]))

    def forward(self, histories: Histories) -> Habit:
        """With s = Σ over a place's earlier visits of a kernel, its features are ln(1 + s) and √(s / (0.1 + Σ s)).

        That last sum is over the target's shortlist. The kernels are 1, decays, hours and matching contexts.
        """
        at_each_visit = self._decayed_at_each_visit(histories)
        shortlist, dropped = self._shortlist(histories, at_each_visit[0])

        # "Now" is the target's time if that is given, else the latest check-in's.
        now = take(histories.time, histories.latest) if histories.target_time is None else histories.target_time
        age = (take(now, shortlist.target) - take(histories.time, shortlist.checkin)).float()
        decayed = at_each_visit.index_select(1, shortlist.position) * self._decays(shortlist.steps, age)
        contexts = define_contexts(histories, self.category, self.cell)
        matched, matched_lately = count_contexts(histories, contexts, shortlist.pair)
        sums = torch.cat([shortlist.visits[None], decayed, self.hours(histories, shortlist), matched])

        by_target = shortlist.target.expand_as(sums)
        totals = sums.new_zeros(len(sums), len(histories)).scatter_add_(1, by_target, sums)
        shares = (sums / (totals + 0.1).gather(1, by_target)).sqrt_()
        features = [sums.log1p_(), shares, (2 * matched_lately).log1p_(), _last_visit(histories, shortlist, age)]

        slowly, quickly, within_a_day = decayed[0], decayed[2], decayed[len(STEP_DECAYS) + 1]
        presence = torch.stack([slowly.sqrt(), quickly + within_a_day], 1)
        tendencies = torch.cat([self._exploring(histories, shortlist, totals[1:4]), _pace(histories)]).T
        return Habit(shortlist, dropped, features, presence, tendencies)

    def _decays(self, steps: Tensor, seconds: Tensor) -> Tensor:
        """What is left of a visit after so many check-ins, and after so long: [decays, n]."""
        return fade(torch.cat([steps * self.step_rates, seconds * self.time_rates]))

    def _decayed_at_each_visit(self, histories: Histories) -> Tensor:
        """sᵢ = 1 + decayᵢ·sᵢ₋₁ over the visits to each place: [decays, check-ins], along `visits.order`."""
        visits = histories.visits
        time = take(histories.time, visits.order)
        pause = time.diff(prepend=time[:1]).float().clamp(min=0)
        decays = self._decays(visits.steps.float(), pause).T
        return visits.running_sums(torch.ones_like(decays), decays).T

    def _shortlist(self, histories: Histories, slowly_decayed: Tensor) -> tuple[Known, Known]:
        visits = histories.visits
        steps = take(histories.latest, visits.target) - visits.checkin
        left = take(slowly_decayed, visits.position) * fade(steps * self.step_rates[0])
        return split_known(histories, left >= SHORTLIST_FROM)

    def _exploring(self, histories: Histories, shortlist: Known, decayed_checkins: Tensor) -> Tensor:
        """First visits as a share of all check-ins, both under the three slowest decays: [3, targets]."""
        first_visit = take(histories.visits.order, shortlist.position + 1 - shortlist.visits.long())
        since = take(histories.latest, shortlist.target) - first_visit
        discoveries = [
            segment_sum(each, shortlist.target, len(histories)) for each in fade(since * self.step_rates[:3])
        ]
        return torch.stack(discoveries) / decayed_checkins


def _square(position: Tensor) -> Tensor:
    x, y, z = ((position / _CELL_KM).floor().long() + (1 << 19)).unbind(1)
    return (x << 40) + (y << 20) + z


def _last_visit(histories: Histories, shortlist: Known, age: Tensor) -> Tensor:
    """How long ago it was, in check-ins, time and days: [5, shortlist], or 9 with the target's time."""
    days, asked = day(histories.local_time), histories.target_local_time
    today = take(days, histories.latest) if asked is None else day(asked)
    days_ago, steps = take(today, shortlist.target) - take(days, shortlist.checkin), shortlist.steps
    facts = [steps.log1p() / 3, log_hours(age), steps == 0, steps == 1, days_ago == 0]
    if asked is not None:
        facts.append(days_ago == 1)
        for period, tolerance in _TIMETABLES:  # the same time of the day or week
            facts.append(fade(torch.minimum(age % period, -age % period) / tolerance))
    return torch.stack([fact.float() for fact in facts])


def _pace(histories: Histories) -> Tensor:
    """The shares of recent check-ins at the place of 1, 2 and 3 before, and within an hour of the one before."""
    earlier = torch.stack([histories.earlier(histories.node, steps) for steps in (1, 2, 3)])
    hurried = (histories.time - histories.time.roll(1) < HOUR) & (earlier[0] >= 0)
    running = torch.cat([earlier == histories.node, hurried[None]]).cumsum(1)
    begin = torch.maximum(histories.begin, histories.end - _TENDENCY_WINDOW)
    return ((running[:, histories.latest] - running[:, begin]) / (histories.end - begin + 2)).sqrt()
