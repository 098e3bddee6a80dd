"""ASGNN (Wang, Wang, Xiang, Yu, Deng and Xu, World Wide Web 2021): a gated graph network under attention."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.candidates import NEVER
from recbole_poi.batches.graphs import Trajectories
from recbole_poi.batches.lanes import Lanes, PerLane
from recbole_poi.batches.plan import TARGETS, Along, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_log_softmax, segment_sum, starts, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import DotProductModel
from recbole_poi.models.rivals.base import LaneSettings, Rival
from recbole_poi.models.rivals.sessions import (
    prefix_begin,
    trajectory_depth,
)
from recbole_poi.nn.attention import masked_softmax


class Settings(LaneSettings):
    short_term_checkins: PositiveInt
    attention_type: Literal["hierarchical", "concat", "short"]


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    short_length: PerLane  # [lanes, S]
    # Each target has a graph of the distinct places in its short sequence.
    target: Annotated[Tensor, Along("nodes", into=TARGETS, multiple=256)]
    place: Annotated[Tensor, Along("nodes")]
    visits: Annotated[Tensor, Along("nodes", fill=1)]
    source: Annotated[Tensor, Along("edges", into="nodes")]
    sink: Annotated[Tensor, Along("edges", into="nodes")]
    per_indegree: Annotated[Tensor, Along("edges")]  # of the sink
    per_outdegree: Annotated[Tensor, Along("edges")]  # of the source


class Importance(nn.Sequential):
    """v·σ(W h + b)"""

    def __init__(self, size: int) -> None:
        super().__init__(nn.Linear(size, size), nn.Sigmoid(), nn.Linear(size, 1, bias=False))


class ASGNN(Rival, DotProductModel):
    Settings = Settings

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        size, form = self.settings.embedding_size, self.settings.attention_type
        self.place_embedding = self.places(size)
        self.messages = nn.Linear(size, 2 * size)  # W₁ and W₂
        self.gru = nn.GRUCell(2 * size, size)
        if form == "hierarchical":
            self.user_embedding = self.users(size)
        else:
            self.short_importance = Importance(size)
        if form == "concat":
            self.long_importance, self.joined = Importance(size), nn.Linear(2 * size, size, bias=False)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        depth, most = trajectory_depth(histories.row, histories.time), self.settings.short_term_checkins
        short = Trajectories.of(histories.place, prefix_begin(histories, depth, most), histories.end)
        target, place, node = short.nodes(self.n_items)
        nodes = len(target)
        edges = (node[:-1] * nodes + node[1:])[~starts(short.owner)[1:]].unique()  # staying put is an edge too
        source, sink = edges // nodes, edges % nodes
        shares = (take(end.bincount(minlength=nodes), end).reciprocal() for end in (sink, source))
        length = lanes.in_block((depth + 1).clamp(max=most)[checkin])
        return Inputs(lanes, length, target, place, node.bincount().float(), source, sink, *shares)

    def encode(self, inputs: Inputs) -> Tensor:
        lanes, h = inputs.lanes, self._node_states(inputs)
        if self.settings.attention_type == "hierarchical":
            return self.dropout(self._hierarchical(inputs, h))
        query = segment_sum(inputs.visits[:, None] * self.short_importance(h) * h, inputs.target, len(lanes.lane))
        if self.settings.attention_type == "concat":
            e = self.place_embedding(lanes.place)
            long = lanes.of_targets((self.long_importance(e).mT * self._is_long(inputs)) @ e)
            query = self.joined(torch.cat([long, query], 1))
        return self.dropout(query)

    def _node_states(self, inputs: Inputs) -> Tensor:
        """h_u = GRU(m_u, e_u), with m_u = Σ_v a_uv/in(v)·(W₁e_v + b₁) ‖ Σ_v a_vu/out(v)·(W₂e_v + b₂)."""
        e = self.place_embedding(inputs.place)
        backwards, forwards = self.messages(e).chunk(2, 1)
        from_later = segment_sum(take(backwards, inputs.sink) * inputs.per_indegree[:, None], inputs.source, len(e))
        from_earlier = segment_sum(take(forwards, inputs.source) * inputs.per_outdegree[:, None], inputs.sink, len(e))
        return self.gru(torch.cat([from_later, from_earlier], 1), e)

    def _is_long(self, inputs: Inputs) -> Tensor:
        return inputs.lanes.age() >= inputs.short_length[..., None]

    def _hierarchical(self, inputs: Inputs, h: Tensor) -> Tensor:
        """l = Σᵢ softmaxᵢ(e_user·eᵢ) eᵢ over the long sequence, and then the same attention over l, h₁ … hₙ."""
        lanes, is_long = inputs.lanes, self._is_long(inputs)
        user, e = self.user_embedding(lanes.user), self.place_embedding(lanes.place)
        long = lanes.of_targets(masked_softmax(user[:, None] @ e.mT, is_long) @ e)
        y, owner = torch.cat([long, h]), torch.cat([torch.arange(len(long), device=h.device), inputs.target])
        log_count = torch.cat([~lanes.of_targets(is_long.any(2)) * NEVER, inputs.visits.log()])
        logits = (y * take(user, take(lanes.lane, owner))).sum(1) + log_count
        return segment_sum(segment_log_softmax(logits, owner, len(long)).exp()[:, None] * y, owner, len(long))
