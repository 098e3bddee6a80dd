"""STHGCN's plan: each target's current trajectory, its neighbours, and the check-ins of them all."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from recbole_poi.batches.graphs import distinct_per_batch
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Plan
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.log import Checkins
from recbole_poi.data.ragged import segment_bounds, segment_sum, spread, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings
from recbole_poi.models.rivals.sessions import (
    prefix_begin,
    trajectory_depth,
)
from recbole_poi.nn import clock

_LINKING_CHECKINS = 8  # the last of the current trajectory, through whose places other users' are found


class Settings(LaneSettings):
    time_size: PositiveInt
    n_heads: PositiveInt
    inner_size: PositiveInt
    trajectory_checkins: PositiveInt
    own_neighbours: PositiveInt
    neighbours_per_place: NonNegativeInt
    neighbour_checkins: PositiveInt


@dataclass(frozen=True)
class Hyperedges(Plan):
    """Trajectories, each with its last check-ins."""

    batch: Annotated[Tensor, Along("trajectories", into=BATCHES, multiple=128)]
    trajectory: Annotated[Tensor, Along("members", into="trajectories", multiple=1024)]
    ids: Annotated[Tensor, Along("members")]  # [members, 4]: user, place, weekday and hour
    gaps: Annotated[Tensor, Along("members")]  # [members, 2]: hours and km to the trajectory's last check-in


@dataclass(frozen=True)
class Hypergraph(Plan):
    prefixes: Hyperedges
    neighbours: Hyperedges
    prefix: Annotated[Tensor, Along(TARGETS, into="prefixes.trajectories")]
    target: Annotated[Tensor, Along("links", into=TARGETS, multiple=1024)]
    neighbour: Annotated[Tensor, Along("links", into="neighbours.trajectories")]
    is_others: Annotated[Tensor, Along("links")]
    gaps: Annotated[Tensor, Along("links")]  # [links, 2]: hours between the mean times, and km between the centroids


class Planner(nn.Module):
    position: Tensor
    # Train's check-ins:
    user: Tensor
    place: Tensor
    time: Tensor
    local_time: Tensor
    # Train's trajectories, in the order in which they ended:
    begin: Tensor
    end: Tensor
    ended: Tensor
    visits: Tensor  # place * trajectories + trajectory, sorted

    def __init__(self, settings: Settings, dataset: TrainView) -> None:
        super().__init__()
        self.settings, log = settings, dataset.log
        keep(self, position=dataset.position, user=log.user, place=log.place, time=log.time, local_time=log.local_time)
        depth = trajectory_depth(log.user, log.time)
        last = (depth == 0).roll(-1).nonzero()[:, 0]
        ended, order = take(log.time, last).sort(stable=True)
        last = take(last, order)
        keep(self, begin=last - take(depth, last), end=last + 1, ended=ended)
        trajectory, checkin = spread(self.begin, self.end)
        keep(self, visits=(take(log.place, checkin) * len(last) + trajectory).unique())

    def forward(self, histories: Histories) -> Hypergraph:
        """A neighbour's key is the index of its last check-in in the histories or, after those, its number in train."""
        settings, checkins = self.settings, len(histories.place)
        depth = trajectory_depth(histories.row, histories.time)
        own_target, own = self._own(histories, depth)
        others_target, others = self._others(histories, depth)
        target, order = torch.cat([own_target, others_target]).sort(stable=True)
        key = take(torch.cat([own, checkins + others]), order)
        found = distinct_per_batch(key, take(histories.batch, target), checkins + len(self.end))

        in_train = found.value >= checkins
        last, number = found.value.clamp(max=checkins - 1), (found.value - checkins).clamp(min=0)
        begin = take(self.begin, number).where(in_train, last - take(depth, last))
        end = take(self.end, number).where(in_train, last + 1)
        trajectory, index = spread(begin.maximum(end - settings.neighbour_checkins), end)
        members = self._checkins(histories, index, take(in_train, trajectory))
        neighbours, their_time, their_centre = self._hyperedges(found.batch, trajectory, members)

        trajectory, index = spread(prefix_begin(histories, depth, settings.trajectory_checkins), histories.end)
        members = self._checkins(histories, index, torch.zeros_like(index, dtype=torch.bool))
        prefixes, time, centre = self._hyperedges(histories.batch, trajectory, members)
        hours = (take(time, target) - take(their_time, found.which)).float() / clock.HOUR
        km = torch.linalg.vector_norm(take(centre, target) - take(their_centre, found.which), dim=1)
        prefix = torch.arange(len(histories), device=target.device)
        gaps = torch.stack([hours, km], 1)
        return Hypergraph(prefixes, neighbours, prefix, target, found.which, (key >= checkins).long(), gaps)

    def _own(self, histories: Histories, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Each target with the last check-in of each of its user's latest earlier trajectories."""
        opens = depth == 0
        number, last = opens.cumsum(0) - 1, opens.roll(-1).nonzero()[:, 0]
        current = take(number, histories.latest)
        target, earlier = spread(take(number, histories.begin).maximum(current - self.settings.own_neighbours), current)
        return target, take(last, earlier)

    def _others(self, histories: Histories, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Each target with other users' train trajectories through its places, which ended before its own began."""
        target, checkin = spread(prefix_begin(histories, depth, _LINKING_CHECKINS), histories.end)
        checkin, which = checkin.unique(return_inverse=True)
        count, began = len(self.end), take(histories.time, checkin - take(depth, checkin))
        at_place = take(histories.place, checkin) * count
        end = torch.searchsorted(self.visits, at_place + torch.searchsorted(self.ended, began, right=True))
        begin = torch.searchsorted(self.visits, at_place).maximum(end - self.settings.neighbours_per_place)
        pair, visit = spread(take(begin, which), take(end, which))
        links = (take(target, pair) * count + take(self.visits, visit) % count).unique()
        target, trajectory = links // count, links % count
        is_others = take(self.user, take(self.begin, trajectory)) != take(histories.user, target)
        return target[is_others], trajectory[is_others]

    def _checkins(self, histories: Histories, index: Tensor, in_train: Tensor) -> Checkins:
        user = take(histories.row_user, histories.row)
        seen = Checkins(user, histories.place, histories.time, histories.local_time)[index * ~in_train]
        train = Checkins(self.user, self.place, self.time, self.local_time)[index * in_train]
        return Checkins(**{name: column.where(in_train, getattr(seen, name)) for name, column in vars(train).items()})

    def _hyperedges(self, batch: Tensor, trajectory: Tensor, members: Checkins) -> tuple[Hyperedges, Tensor, Tensor]:
        """Also each trajectory's mean time and centroid."""
        bounds, position = segment_bounds(trajectory, len(batch)), take(self.position, members.place)
        last, size = take(bounds[1:] - 1, trajectory), bounds.diff()
        hours = (take(members.time, last) - members.time).float() / clock.HOUR
        gaps = torch.stack([hours, torch.linalg.vector_norm(take(position, last) - position, dim=1)], 1)
        ids = [members.user, members.place, clock.weekday(members.local_time), clock.hour(members.local_time)]
        time, centre = segment_sum(members.time, trajectory, len(batch)), segment_sum(position, trajectory, len(batch))
        return Hyperedges(batch, trajectory, torch.stack(ids, 1), gaps), time / size, centre / size[:, None]
