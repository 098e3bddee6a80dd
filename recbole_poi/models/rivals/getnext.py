"""GETNext (Yang, Liu and Zhao, SIGIR 2022): a Transformer over the trajectory, with places from a flow map."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveInt, model_validator
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.lanes import Lanes, PerLane, PerTarget
from recbole_poi.batches.plan import TARGETS, Along, Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import look_up, starts, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import Loss
from recbole_poi.models.rivals.base import LaneSettings, Rival, with_one
from recbole_poi.models.rivals.flow_map import SLOPE, FlowMap
from recbole_poi.models.rivals.sessions import (
    trajectory_depth,
)
from recbole_poi.nn import clock
from recbole_poi.nn.attention import Encoder, sinusoids
from recbole_poi.settings.schema import Weight

_HALF_HOURS = 48


class Settings(LaneSettings):
    loss_type: Literal["CE"]
    user_size: PositiveInt
    category_size: PositiveInt
    time_size: PositiveInt
    n_layers: PositiveInt
    n_heads: PositiveInt
    inner_size: PositiveInt
    time_weight: Weight
    own_moves: bool

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Settings:
        if (width := self.embedding_size + self.user_size + self.category_size + self.time_size) % self.n_heads:
            raise ValueError(
                f"The place, user, category and time sizes add up to {width}, which --n_heads must divide."
            )
        return self


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    time_of_day: PerLane
    depth: PerLane  # in its trajectory
    # Only the loss reads these two:
    next_time: PerTarget
    has_next_time: PerTarget
    # Â's row for each pₙ:
    target: Annotated[Tensor, Along("successors", into=TARGETS)]
    successor: Annotated[Tensor, Along("successors")]
    flow: Annotated[Tensor, Along("successors")]


class State(NamedTuple):
    h: Tensor  # [targets, width]
    leaving: Tensor  # [targets]: a₁·WX of pₙ
    entering: Tensor  # [places + 1]: a₂·WX
    inputs: Inputs


class GETNext(Rival):
    Settings = Settings
    uses_coordinates = True
    positions: Tensor

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        where, when = settings.user_size + settings.embedding_size, settings.time_size + settings.category_size
        self.keep(positions=sinusoids(self.length, where + when))
        self.flow_map = FlowMap(
            dataset, self.category, self.n_categories, settings.embedding_size, settings.dropout_prob
        )
        self.user_embedding = self.users(settings.user_size)
        self.category_embedding = self.table(self.n_categories, settings.category_size)
        self.time2vec = nn.Parameter(torch.randn(2, settings.time_size))  # w and b
        self.where, self.when = nn.Linear(where, where), nn.Linear(when, when)
        self.encoder = Encoder(
            where + when, settings.n_heads, settings.inner_size, settings.n_layers, settings.dropout_prob
        )
        self.output = self.output_layer(where + when)
        self.next_category, self.next_time = nn.Linear(where + when, self.n_categories), nn.Linear(where + when, 1)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        lanes, checkin = self.lay_out(histories)
        time_of_day = ((histories.local_time % clock.DAY * _HALF_HOURS / clock.DAY).floor() / _HALF_HOURS).float()
        depth = trajectory_depth(histories.row, histories.time)
        # A lane holds each of its targets but the last, so their times are labels without --target_time.
        has_next = ~starts(histories.target_row).roll(-1) & training
        next_time = take(time_of_day, histories.latest + has_next) * has_next
        here, user = take(histories.place, histories.latest), None if self.settings.own_moves else histories.user
        row = self.flow_map.successors(here, user)
        return Inputs(lanes, time_of_day[checkin], depth[checkin], next_time, has_next, *row)

    def encode(self, inputs: Inputs) -> State:
        """xⱼ = leaky(Linear(e_user ‖ E_place)) ‖ leaky(Linear(time2vec ‖ e_category))

        h = Encoder(√width·x + position), causal within each trajectory
        """
        lanes, vectors = inputs.lanes, self.flow_map.of_all()
        user = self.user_embedding(lanes.user)[:, None].expand(-1, self.length, -1)
        place = F.embedding(lanes.place, vectors)
        phase = inputs.time_of_day[..., None] * self.time2vec[0] + self.time2vec[1]
        when = [phase[..., 1:].sin(), phase[..., :1], self.category_embedding(self.category[lanes.place])]
        x = torch.cat([self.where(torch.cat([user, place[..., :-2]], 2)), self.when(torch.cat(when, 2))], 2)
        x = F.leaky_relu(x, SLOPE) * x.shape[2] ** 0.5 + self.positions[inputs.depth]
        slot = torch.arange(self.length, device=x.device)
        age = slot[:, None] - slot
        h = self.encoder(self.dropout(x), (age < 0) | (age > inputs.depth[..., None]))
        return State(lanes.at_latest(h), lanes.at_latest(place[..., -2]), vectors[:, -1], inputs)

    def rate(self, state: State, place: Tensor) -> Tensor:
        """The head's logit + Φ, with Φ = leaky(a₁·WX of pₙ + a₂·WX of v)·(1 + Â), for candidates that all share."""
        inputs = state.inputs
        attention = F.leaky_relu(state.leaving[:, None] + take(state.entering, place), SLOPE)
        scores = torch.addmm(attention, with_one(state.h), self.output(place).T)
        ascending, column = place.sort()
        position, found = look_up(ascending, inputs.successor)
        at_edges = F.leaky_relu(take(state.leaving, inputs.target) + take(state.entering, inputs.successor), SLOPE)
        cell = inputs.target * len(place) + take(column, position)
        return scores.flatten().index_add(0, cell, at_edges * inputs.flow * found).view_as(scores)

    def loss(self, plan: Any, labels: Labels) -> Loss:
        state = self.encode(plan.inputs)
        category = F.cross_entropy(self.next_category(state.h), take(self.category, labels.place), reduction="none")
        time = (self.next_time(state.h)[:, 0] - plan.inputs.next_time).square() * plan.inputs.has_next_time
        return (
            self.place_loss(state, plan, labels),
            labels.mean(category),
            self.settings.time_weight * labels.mean(time),
        )
