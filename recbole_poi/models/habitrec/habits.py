"""What a user's earlier visits say about each place that they know. Nothing here is learned.

Most features sum a kernel over the earlier visits to a place, as a recurrence, a histogram or a count of matching
contexts. So the work is linear in the history.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import per_element, segment_sum, starts, take
from recbole_poi.models.habitrec.contexts import context_count, count_contexts, define_contexts
from recbole_poi.nn.clock import DAY, HOUR, SLOTS, day, fade, hour_kernels, log_hours, slot

STEP_DECAYS = (0.99, 0.95, 0.8, 0.5)
TIME_CONSTANTS = (6 * HOUR, DAY, 7 * DAY, 30 * DAY)
# A place is on the shortlist while its visits, decayed by 0.99 a check-in, reach this: 138 check-ins after one visit.
SHORTLIST_FROM = 0.25
TENDENCIES = 7

_TENDENCY_WINDOW = 50
_TIMETABLES = ((DAY, HOUR / 4), (DAY, 2 * HOUR), (7 * DAY, 3 * HOUR))  # period and tolerance


@dataclass(frozen=True)
class Known:
    """Pairs of a target and a place that it has visited. Most are on the shortlist, which is ordered by target."""

    # [pairs]
    target: Tensor
    place: Tensor
    summary: Tensor  # [pairs, 2]: the logs of its visits, and of the check-ins since the last
    dropped: Tensor  # the pairs that are not on the shortlist
    # [shortlist]
    shortlist: Tensor  # which pairs
    features: Tensor  # [features, shortlist]
    presence: Tensor  # [shortlist, 2]: how much the user is there, in the long and in the short term
    # [targets]
    tendencies: Tensor  # [targets, TENDENCIES]: how often the user explores, stays, doubles back or hurries on


class Habits(nn.Module):
    rates: Tensor
    own_hour: Tensor
    hour_before: Tensor
    target_hour: Tensor

    def __init__(self, timed: bool) -> None:
        super().__init__()
        self.timed = timed
        tables = {
            "rates": torch.tensor([[-math.log(d) for d in STEP_DECAYS], [1 / seconds for seconds in TIME_CONSTANTS]]),
            "own_hour": hour_kernels((0, 1, 0.5), (2, 1.5, 0.5), (7, 2.5, 0.5), (14, 3.5, 0.5)),
            "hour_before": hour_kernels((0, 1, 1), (0, 2.5, 0.2)),
            "target_hour": hour_kernels((0, 0.5, 1), (0, 1, 0.1), (0, 2.5, 0.5), (0, 99, 0)),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        sums = 1 + self.rates.numel() + 6 + 4 * timed + context_count(timed)
        self.width = 2 * sums + context_count(timed) + 5 + 4 * timed

    def forward(self, histories: Histories, category: Tensor, cell: Tensor) -> Known:
        visits, count = histories.visits, len(histories)
        time = take(histories.time, visits.order)
        pause = time.diff(prepend=time[:1]).float().clamp(min=0)
        decay = self._decay(visits.steps.float(), pause)
        sums = visits.running_sums(torch.ones_like(decay).T, decay.T).T

        steps = (take(histories.latest, visits.target) - visits.checkin).float()
        total = take(visits.count, visits.position).float()
        summary = torch.stack([total.log(), steps.log1p()], 1)
        listed = take(sums[0], visits.position) * fade(steps * self.rates[0, 0]) >= SHORTLIST_FROM
        shortlist = listed.nonzero()[:, 0]
        target, order = take(visits.target, shortlist).sort(stable=True)
        shortlist = take(shortlist, order)
        position, checkin, steps, total = (take(x, shortlist) for x in (visits.position, visits.checkin, steps, total))

        # "Now" is the target's time if that is given, else the latest check-in's.
        now = take(histories.time, histories.latest) if histories.target_time is None else histories.target_time
        local = take(histories.local_time, histories.latest)
        local_now = local if histories.target_local_time is None else histories.target_local_time
        age = (take(now, target) - take(histories.time, checkin)).float()
        decayed = sums.index_select(1, position) * self._decay(steps, age)
        matched, lately = count_contexts(histories, define_contexts(histories, category, cell), shortlist)
        weights = torch.cat(
            [total[None], decayed, *self._by_hour(histories, position, target, local, local_now), matched]
        )
        by_target = target.expand_as(weights)
        share = weights / weights.new_full((len(weights), count), 0.1).scatter_add_(1, by_target, weights).gather(
            1, by_target
        )

        first = position + 1 - total.long()
        days_ago = take(day(local_now), target) - take(day(histories.local_time), checkin)
        facts = [steps.log1p() / 3, log_hours(age), steps == 0, steps == 1, days_ago == 0]
        if self.timed:  # the same time of the day or week as the last visit
            facts += [
                days_ago == 1,
                *(fade(torch.minimum(age % each, -age % each) / slack) for each, slack in _TIMETABLES),
            ]
        features = torch.cat(
            [weights.log1p(), share.sqrt(), (2 * lately).log1p(), torch.stack([x.float() for x in facts])]
        )

        discovered = fade((take(histories.latest, target) - take(visits.order, first))[:, None] * self.rates[0, :3])
        exploring = segment_sum(discovered, target, count) / segment_sum(decayed[:3].T, target, count)
        tendencies = torch.cat([exploring, self._pace(histories)], 1)
        presence = torch.stack([decayed[0].sqrt(), decayed[2] + decayed[len(STEP_DECAYS) + 1]], 1)
        place, dropped = take(histories.place, visits.checkin), (~listed).nonzero()[:, 0]
        return Known(visits.target, place, summary, dropped, shortlist, features, presence, tendencies)

    def _decay(self, steps: Tensor, seconds: Tensor) -> Tensor:
        """[rates, n]"""
        return fade((torch.stack([steps, seconds])[:, None] * self.rates[..., None]).flatten(0, 1))

    def _by_hour(
        self, histories: Histories, position: Tensor, target: Tensor, local: Tensor, local_now: Tensor
    ) -> list[Tensor]:
        """Kernels on the hour of each visit, and on that of the check-in before it: [kernels, shortlist] each."""
        live, row = position.unique(return_inverse=True)
        slots = slot(histories.local_time)
        own, before = (_histogram(histories, each, live) for each in (slots, histories.earlier(slots)))
        wanted = [(own, self.own_hour, local), (before, self.hour_before, local)]
        wanted += [(own, self.target_hour, local_now)] if self.timed else []
        return [
            per_element(
                (seen @ kernels.flatten(1)).view(-1, kernels.shape[2]), row * SLOTS + take(slot(when), target)
            ).T
            for seen, kernels, when in wanted
        ]

    @staticmethod
    def _pace(histories: Histories) -> Tensor:
        """The shares of recent check-ins at the place of 1, 2 and 3 before, and within an hour of the one before."""
        earlier = torch.stack([histories.earlier(histories.node, steps) for steps in (1, 2, 3)])
        hurried = (histories.time - histories.time.roll(1) < HOUR) & (earlier[0] >= 0)
        running = torch.cat([earlier == histories.node, hurried[None]]).cumsum(1)
        begin = torch.maximum(histories.begin, histories.end - _TENDENCY_WINDOW)
        return ((running[:, histories.latest] - running[:, begin]) / (histories.end - begin + 2)).sqrt().T


def _histogram(histories: Histories, slots: Tensor, live: Tensor) -> Tensor:
    """[live, SLOTS]: the slots of a place's visits, up to each of the sorted positions `live` in `visits.order`.

    A slot of -1 is not counted.
    """
    visits, width = histories.visits, len(live) + 2
    node = take(histories.node, visits.order)
    live_node = take(node, live)
    upto = torch.searchsorted(live, histories.index)  # each visit goes to the first live position at or after it
    slots = take(slots, visits.order)
    counted = (take(F.pad(live_node, (0, 1), value=-1), upto) == node) & (slots >= 0)
    running = segment_sum(counted.int(), slots.clamp(min=0) * width + upto + 1, SLOTS * width)
    running = running.view(SLOTS, -1).cumsum(1, dtype=torch.int32)
    first = (torch.arange(len(live), device=live.device) * starts(live_node)).cummax(0).values
    return (running[:, 1:-1] - running.gather(1, first.expand(SLOTS, -1))).T.float()
