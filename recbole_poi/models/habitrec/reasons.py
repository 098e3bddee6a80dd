"""Why a place got its score, in a few words that come from the features behind it. None speaks of another person."""

from dataclasses import replace

import torch
from torch import Tensor

from recbole_poi.data.ragged import segment_sum, take
from recbole_poi.models.habitrec.habits import Columns
from recbole_poi.models.habitrec.model import HabitRec
from recbole_poi.models.habitrec.plan import HabitPlan
from recbole_poi.models.habitrec.surroundings import SIGNALS

_RECENT_CHECKINS, _NEAR_KM, _LEAST_OTHERS = 10, 2, 3
_TYPICAL_PLACES = 256
# The signals of `SIGNALS` behind each reason for a new place.
_NEAR, _HAUNTS, _CROWD, _LIKING = [0], [1, 2, 3], [4, 5, 6, 7], [8]
assert len(_NEAR + _HAUNTS + _CROWD + _LIKING) == len(SIGNALS)


def reasons(model: HabitRec, plan: HabitPlan, at_spot: list[bool], target: Tensor, place: Tensor) -> list[str]:
    """For each pair of a target and a place. The latest check-in of a target `at_spot` is only where they stand."""
    state, pairs = model.state_of(plan.state), list(zip(target.tolist(), place.tolist(), strict=True))
    found = _for_returns(model, plan, state, set(pairs))
    if new := [pair for pair in pairs if pair not in found]:
        asker, candidate = torch.tensor(new, device=state.device).T
        standing = torch.tensor(at_spot, device=state.device)[asker]
        found |= dict(zip(new, _for_new_places(model, plan, state, asker, candidate, standing), strict=True))
    return [found[pair] for pair in pairs]


def _times(count: float) -> str:
    return {1: "once", 2: "twice"}.get(round(count), f"{round(count):,} times")


def _for_returns(
    model: HabitRec, plan: HabitPlan, state: Tensor, wanted: set[tuple[int, int]]
) -> dict[tuple[int, int], str]:
    """Of the families of features whose fact holds, the one without which the place would lose most probability.

    Without a family, each of the user's places has the mean of those features over them all.
    """
    known, at = plan.known, model.planner.habits.columns
    features, listed = known.features, len(known.target)
    visits, after, before, this_hour = (features[:, each].expm1() for each in at.facts)
    steps, km = (3 * features[:, at.steps]).expm1(), (2 * features[:, -1]).exp() - 0.05
    facts = {
        "after here": after > 0.5,
        "before here": before > 0.5,
        "often": visits > 1.5,
        "lately": steps < _RECENT_CHECKINS - 0.5,
        "hour": this_hour >= 1.5,
        "near": (km < _NEAR_KM) & (steps > 0.5),
    }
    sizes = segment_sum(torch.ones_like(visits), known.target, len(state))
    means = take(segment_sum(features, known.target, len(state)) / sizes[:, None], known.target)
    whole, losses = model.revisit(state, known).log_probability[:listed], []
    for name, holds in facts.items():
        flattened, columns = features.clone(), _family(at, name)
        flattened[:, columns] = means[:, columns]
        without = model.revisit(state, replace(known, features=flattened)).log_probability[:listed]
        losses.append((whole - without) * holds)
    loss, family = torch.stack(losses).max(0)

    names, found = list(facts), {}
    rows = torch.stack([loss, family, visits, after, before, steps, km], 1).tolist()
    for pair, row in zip(zip(known.target.tolist(), known.place.tolist(), strict=True), rows, strict=True):
        if pair in wanted:
            found[pair] = _worded(names[int(row[1])] if row[0] > 0 else "often", *row[2:])
    dropped = zip(known.dropped_target.tolist(), known.dropped_place.tolist(), strict=True)
    for pair, count in zip(dropped, known.summary[:, 0].exp().tolist(), strict=True):
        found[pair] = f"you have been there {_times(count)}"
    return found


def _family(at: Columns, name: str) -> list[int]:
    return [-1] if name == "near" else at.families[name]


def _worded(family: str, visits: float, after: float, before: float, steps: float, km: float) -> str:
    here = steps < 0.5
    return {
        "after here": f"you {'checked in here again' if here else 'went there after here'} {_times(after)}",
        "before here": f"you {'checked in here again' if here else 'came here from there'} {_times(before)}",
        "often": f"you have been there {_times(visits)}",
        "lately": "it is your latest check-in" if here else f"it is among your last {round(steps) + 1} check-ins",
        "hour": "you have been there at about this time of day",
        "near": f"you know it, and it is {km:.1f} km from here",
    }[family]


def _for_new_places(
    model: HabitRec, plan: HabitPlan, state: Tensor, asker: Tensor, place: Tensor, at_spot: Tensor
) -> list[str]:
    """Of the signals whose fact holds, those that lift the place most above a typical one."""
    typical = torch.linspace(1, model.n_items - 1, _TYPICAL_PLACES, device=place.device).long()
    candidates, column = torch.cat([place, typical]).unique(return_inverse=True)
    signals = model.surroundings(plan.new, candidates).signals(slice(0, len(candidates)))
    own, usual = signals[asker, :, column[: len(place)]], signals[..., column[len(place) :]].mean(2)[asker]
    lift = model.new_place(take(state, asker)).slopes(own) * (own - usual)
    km = (own[:, 0].exp() - 0.1**2).clamp(min=0).sqrt()
    above = own > usual + 1e-3
    facts = [
        (_NEAR, km < _NEAR_KM),
        (_HAUNTS, above[:, _HAUNTS].all(1) & ~at_spot),  # the spot would pass for a place that they go to
        (_CROWD, own[:, _CROWD[0]].expm1() > _LEAST_OTHERS - 0.5),
        (_LIKING, above[:, _LIKING[0]]),
    ]
    most, which = torch.stack([lift[:, each].sum(1) * holds for each, holds in facts]).max(0)
    words = [
        "it is {:.1f} km from here",
        "it is near places that you go to",
        "other people go there",
        "you go to places of its kind",
    ]
    return [
        words[index].format(distance) if gain > 0 else "it is new to you"
        for gain, index, distance in zip(most.tolist(), which.tolist(), km.tolist(), strict=True)
    ]
