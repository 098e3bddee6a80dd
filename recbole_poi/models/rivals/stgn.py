"""STGN and its coupled form STGCN (Zhao et al., AAAI 2019): an LSTM with two time gates and two distance gates."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import TARGETS, Along, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.rivals.base import LaneSettings, LinearRival, with_one
from recbole_poi.models.rivals.sessions import (
    log_gaps,
)
from recbole_poi.nn import clock


class Settings(LaneSettings):
    hidden_size: PositiveInt
    coupled_gates: bool


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    gaps: PerLane  # [lanes, L, 2]: τ and δ
    last_gaps: Annotated[Tensor | None, Along(TARGETS)] = None  # those of n, with the wait for the target as τ


class Gates(NamedTuple):
    """All of a step that does not depend on the state before it."""

    from_input: Tensor  # of i, f, g and o
    short: Tensor  # T₁⊙D₁
    long: Tensor  # T₂⊙D₂


class STGN(LinearRival):
    Settings = Settings
    uses_coordinates = uses_target_time = True

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size, hidden = self.settings.embedding_size, self.settings.hidden_size
        self.gates = 3 if self.settings.coupled_gates else 4
        self.place_embedding = self.places(size)
        self.from_input = nn.Linear(size, self.gates * hidden)
        self.from_state = nn.Linear(hidden, self.gates * hidden, bias=False)
        self.gap_gates = nn.Linear(size, 4 * hidden)  # W and b of T₁, D₁, T₂ and D₂
        self.gap_weights = nn.Parameter(-torch.rand(2, 2, hidden))  # [m, τ or δ, d]: a and a′
        self.output_gaps = nn.Linear(2, hidden, bias=False)  # a_o and a′_o
        self.output = self.output_layer(hidden)
        with torch.no_grad():  # three gates in a row let little through, unless they start open
            self.gap_gates.bias.add_(1)
            self.output_gaps.weight.mul_(0.1)

    @torch.no_grad()
    def after_step(self) -> None:
        """A longer gap may only weaken the input in T₁ and D₁."""
        self.gap_weights[0].clamp_(max=0)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        gaps = log_gaps(histories, self.position)
        if histories.target_time is None:
            return Inputs(lanes, gaps[checkin])
        # τ looks forward. A target reads the lane's states only up to n - 1, whose next check-in it has seen.
        wait = (histories.target_time - take(histories.time, histories.latest)).clamp(min=0).float() / clock.HOUR
        forward = torch.stack([gaps[:, 0].roll(-1), gaps[:, 1]], 1)
        return Inputs(lanes, forward[checkin], torch.stack([wait.log1p(), take(gaps[:, 1], histories.latest)], 1))

    def encode(self, inputs: Inputs) -> Tensor:
        lanes, x = inputs.lanes, self.dropout(self.place_embedding(inputs.lanes.place))
        zeros = x.new_zeros(len(x), self.settings.hidden_size)
        hs, cs = [zeros], [zeros]
        for gates in zip(*(part.unbind(1) for part in self._gates(x, inputs.gaps)), strict=True):
            h, c = self._step(Gates(*gates), hs[-1], cs[-1])
            hs.append(h)
            cs.append(c)
        if inputs.last_gaps is None:
            h = lanes.at_latest(torch.stack(hs[1:], 1))
        else:
            h_before, c_before = lanes.at_latest(torch.stack(hs[:-1], 1)), lanes.at_latest(torch.stack(cs[:-1], 1))
            h, _ = self._step(self._gates(lanes.at_latest(x), inputs.last_gaps), h_before, c_before)
        return with_one(self.dropout(h))

    def _gates(self, x: Tensor, gaps: Tensor) -> Gates:
        """Tₘ = σ(W_Tm x + σ(τ aₘ) + b_Tm) and Dₘ likewise from δ. The output gate reads both gaps too (Eq. 7-14)."""
        from_gaps = (gaps[..., None, :, None] * self.gap_weights).sigmoid().flatten(-3)
        t1, d1, t2, d2 = (self.gap_gates(x) + from_gaps).sigmoid().chunk(4, -1)
        to_output = F.pad(self.output_gaps(gaps), ((self.gates - 1) * self.settings.hidden_size, 0))
        return Gates(self.from_input(x) + to_output, t1 * d1, t2 * d2)

    def _step(self, gates: Gates, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """ĉ = f⊙c + i⊙T₁⊙D₁⊙g gives h = o⊙tanh(ĉ), and f⊙c + i⊙T₂⊙D₂⊙g is carried on. STGCN has no f (Eq. 15, 16)."""
        i, *f, g, o = torch.addmm(gates.from_input, h, self.from_state.weight.T).chunk(self.gates, 1)
        i, g = i.sigmoid(), g.contiguous().tanh()
        if f:
            kept_short = kept_long = f[0].sigmoid() * c
        else:
            kept_short, kept_long = (1 - i * gates.short) * c, (1 - i) * c
        new = i * g
        return o.sigmoid() * kept_short.addcmul(new, gates.short).tanh(), kept_long.addcmul(new, gates.long)
