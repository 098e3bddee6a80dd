"""ST-RNN (Liu, Wu, Wang and Tan, AAAI 2016): transition matrices that depend on the time and the distance."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane, PerTarget
from recbole_poi.batches.plan import Plan
from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import dot
from recbole_poi.models.rivals.base import LaneSettings, Rival
from recbole_poi.nn import clock
from recbole_poi.nn.geography import km_between
from recbole_poi.nn.recurrence import unroll
from recbole_poi.settings.schema import Positive

HOUR_EDGES = (0, 1, 3, 6, 12, 24)
KM_EDGES = (0, 0.5, 1, 2, 5, 10, 20, 50)


class Settings(LaneSettings):
    window_hours: Positive
    window_checkins: PositiveInt


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    # Of the window before each slot, the latest first:
    back: PerLane  # [lanes, L]: its length, which is the number of steps back to r
    hours: PerLane  # [lanes, L, M]
    # Of the window that ends with n:
    query_back: PerTarget
    query_hours: PerTarget  # [targets, M]


class State(NamedTuple):
    origin: Tensor  # [targets, M]: the window's places
    start: Tensor  # [targets, d]: the sum in Eq. 3 for a candidate at no distance from any of them
    steps: Tensor  # [targets, d, M · bins]: what each whole bin of distance from each adds to that
    user: Tensor


class Interpolated(nn.Module):
    """A matrix that is linear in x between those that are learned at the edges, and constant beyond (Eq. 7, 8)."""

    edges: Tensor

    def __init__(self, edges: tuple[float, ...], size: int) -> None:
        super().__init__()
        keep(self, edges=torch.tensor(edges, dtype=torch.float32))
        self.matrices = nn.Parameter(torch.eye(size).repeat(len(edges), 1, 1))

    def ramps(self, x: Tensor) -> Tensor:
        """The share of each bin that lies below x: [..., n] -> [..., bins, n]."""
        width = self.edges.diff()[:, None]
        return torch.addcmul(-self.edges[:-1, None] / width, x[..., None, :], 1 / width).clamp_(0, 1)

    def steps(self) -> Tensor:
        """The first matrix, and the change over each bin: [1 + bins, d, d]."""
        return torch.cat([self.matrices[:1], self.matrices.diff(dim=0)])

    def weights(self, x: Tensor) -> Tensor:
        """Of `steps`: [..., n] -> [..., 1 + bins, n]."""
        return F.pad(self.ramps(x), (0, 0, 1, 0), value=1.0)

    def forward(self, x: Tensor, vectors: Tensor) -> Tensor:
        """Σᵢ matrix(xᵢ) vectorᵢ: [..., n], [..., n, d] -> [..., d]."""
        return (self.weights(x) @ vectors).flatten(-2) @ self.steps().mT.flatten(0, 1)


class STRNN(Rival):
    Settings = Settings
    uses_coordinates = uses_target_time = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size, self.window = self.settings.embedding_size, self.settings.window_checkins
        self.numbers_per_score = max(size, self.window * len(KM_EDGES))
        self.user_embedding, self.place_embedding = self.users(size), self.places(size)
        self.by_time, self.by_distance = Interpolated(HOUR_EDGES, size), Interpolated(KM_EDGES, size)  # Ψ, Φ
        self.recurrent = nn.Linear(size, size, bias=False)  # Z
        self.first_state = nn.Parameter(torch.zeros(size))  # h₀

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        time, slot = histories.time[checkin], torch.arange(self.length, device=checkin.device)
        before = self._counting_down(slot - 1)
        back, hours = self._window(time[..., None] - time[:, before.clamp(min=0)], before >= 0)
        now = take(histories.time, histories.latest) if histories.target_time is None else histories.target_time
        recent = self._counting_down(lanes.latest)
        query = self._window(now[:, None] - time[lanes.lane[:, None], recent.clamp(min=0)], recent >= 0)
        return Inputs(lanes, back, hours, *query)

    def _counting_down(self, slot: Tensor) -> Tensor:
        return slot[..., None] - torch.arange(self.window, device=slot.device)

    def _window(self, seconds_ago: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """It runs from r, the earlier check-in nearest in time to t - w. Gives its length, and the hours ago."""
        hours = seconds_ago.float() / clock.HOUR
        off = (hours - self.settings.window_hours).abs().where(real, torch.inf)
        return (off.argmin(-1) + 1) * real[..., 0], hours

    def encode(self, inputs: Inputs) -> State:
        """Eq. 3 for the query, as far as it does not depend on the candidate."""
        lanes = inputs.lanes
        e = self.dropout(self.place_embedding(lanes.place))
        h = self._states(e, inputs)
        first = lanes.lane[:, None] * self.length
        recent = first + self._counting_down(lanes.latest).clamp(min=0)
        timed = self._timed(e.flatten(0, 1), recent, inputs.query_hours, inputs.query_back)
        moved = (timed @ self.by_distance.steps().flatten(0, 1).T).unflatten(2, (len(KM_EDGES), -1))
        r = recent.gather(1, (inputs.query_back[:, None] - 1).clamp(min=0))[:, 0]
        start = moved[:, :, 0].sum(1) + self.recurrent(take(h.flatten(0, 1), r))
        user = self.user_embedding(take(lanes.user, lanes.lane))
        return State(lanes.place.flatten()[recent], start, moved[:, :, 1:].flatten(1, 2).mT, user)

    def _timed(self, e: Tensor, index: Tensor, hours: Tensor, back: Tensor) -> Tensor:
        """Ψ(t - tᵢ) e(pᵢ) within each window, and 0 outside it: [..., M, d]."""
        inside = torch.arange(self.window, device=back.device) < back[..., None]
        each = take(e @ self.by_time.steps().flatten(0, 1).T, index.flatten()).view(*index.shape, len(HOUR_EDGES), -1)
        return ((self.by_time.weights(hours).mT * inside[..., None])[..., None] * each).sum(-2)

    def _states(self, e: Tensor, inputs: Inputs) -> Tensor:
        """hⱼ = σ(Σᵢ Φ(km(pⱼ, pᵢ)) Ψ(tⱼ - tᵢ) e(pᵢ) + Z hᵣ) (Eq. 3), and h₀ where nothing is earlier."""
        place = inputs.lanes.place
        slots = torch.arange(place.numel(), device=place.device).view_as(place)
        before = self._counting_down(slots - 1).maximum(slots[:, :1, None])
        km = km_between(self.position[place][:, :, None], self.position[place.flatten()[before]])[:, :, 0]
        sums = self.by_distance(km, self._timed(e.flatten(0, 1), before, inputs.hours, inputs.back))
        sums = sums.where(inputs.back[..., None] > 0, self.first_state)
        z = self.recurrent.weight.T
        return unroll(lambda given, h: torch.addmm(given, h, z).sigmoid(), sums, inputs.back, self.window, len(z))

    def rate(self, state: State, place: Tensor) -> Tensor:
        """(H(t, v) + A[u])·e(v) (Eq. 6), where H reads each candidate's own distances."""
        ramps = self.by_distance.ramps(self.km(state.origin, place)).flatten(1, 2)
        h = torch.baddbmm(state.start[..., None], state.steps, ramps).sigmoid_()
        e = self.place_embedding(place)
        return (h * e.mT.contiguous()).sum(1) + dot(state.user, e)
