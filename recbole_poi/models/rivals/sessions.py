"""Sessions, trajectories and gaps within flat histories.

All look backwards. The current session is that of the latest check-in: whether a target opens one would tell its time.
"""

import torch
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.log import Checkins
from recbole_poi.data.protocols import TRAJECTORY_GAP_SECONDS
from recbole_poi.data.ragged import starts, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.nn import clock
from recbole_poi.nn.geography import distance_km


def depth_in_session(opens: Tensor, most: int | None = None) -> Tensor:
    """How many check-ins of its session come before each. Another session opens after `most` of them."""
    index = torch.arange(len(opens), device=opens.device)
    depth = index - (index * opens).cummax(0).values
    return depth if most is None else depth % most


def after_a_pause(owner: Tensor, time: Tensor, seconds: float) -> Tensor:
    """Whether each check-in is its owner's first, or follows a longer gap than this."""
    return starts(owner) | (time.diff(prepend=time[:1]) > seconds)


def session_depth(histories: Histories, hours: float, most: int) -> Tensor:
    return depth_in_session(after_a_pause(histories.row, histories.time, hours * clock.HOUR), most)


def day_depth(histories: Histories, most: int) -> Tensor:
    """A session is a local calendar day."""
    return depth_in_session(starts(histories.row) | starts(clock.day(histories.local_time)), most)


def trajectory_depth(owner: Tensor, time: Tensor) -> Tensor:
    return depth_in_session(after_a_pause(owner, time, TRAJECTORY_GAP_SECONDS))


def prefix_begin(histories: Histories, depth: Tensor, most: int) -> Tensor:
    """Where the last `most` check-ins of each target's current session begin."""
    return histories.latest - take(depth, histories.latest).clamp(max=most - 1)


def log_gaps(histories: Histories, position: Tensor) -> Tensor:
    """τ = ln(1 + hours) and δ = ln(1 + km) from the check-in before, or 0 at a row's start: [check-ins, 2]."""
    before = histories.index - (~starts(histories.row)).long()
    hours = (histories.time - take(histories.time, before)).float() / clock.HOUR
    km = distance_km(position, histories.place, take(histories.place, before))
    return torch.stack([hours, km], 1).log1p()


def trajectory_moves(dataset: TrainView) -> tuple[Checkins, Checkins]:
    """The earlier and the later of each two consecutive train check-ins within a trajectory."""
    origin, destination = dataset.transitions()
    within = (destination.time - origin.time <= TRAJECTORY_GAP_SECONDS).nonzero()[:, 0]
    return origin[within], destination[within]
