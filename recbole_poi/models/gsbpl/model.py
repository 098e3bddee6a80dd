"""GSBPL, from "Exploring Behavior Patterns for Next-POI Recommendation via Graph Self-Supervised Learning".

docs/models/gsbpl.md lists what is the paper's and what is ours.
"""

from copy import deepcopy
from functools import partial
from typing import Any

import torch
from recbole.config import Config
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from recbole_poi.batches.needs import Needs
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import SelfSupervisedModel
from recbole_poi.models.gsbpl.encoder import GraphEncoder, View
from recbole_poi.models.gsbpl.plan import GraphPlan, Inputs, Planner, WeekPlan
from recbole_poi.models.gsbpl.settings import Settings
from recbole_poi.models.gsbpl.short_term import ShortTermAttention
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.losses import bgrl_loss


class GSBPL(SelfSupervisedModel):
    Settings = Settings

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.settings = settings = Settings.of(config)
        stride = partial(torch.full_like, fill_value=settings.graph_stride)
        self.needs = Needs(history_cap=config["MAX_ITEM_LIST_LENGTH"], stride=stride, rows_grow=True, coordinates=True)
        self.planner = Planner(settings, dataset)
        size = settings.embedding_size
        self.user_embedding = self.embedding(dataset.user_num, size, 0)  # a user without a train row adds nothing
        self.place_embedding = self.embedding(self.n_items, size, settings.initializer_range)
        self.output = nn.Linear(size * (settings.use_graph + settings.use_short_term), size, bias=False)
        self.dropout = Dropout(settings.dropout_prob)
        self.contrastive = settings.use_graph and settings.contrastive_weight > 0
        if settings.use_graph:
            self.online = GraphEncoder(size, settings.n_heads)
        if self.contrastive:
            self.target = deepcopy(self.online).requires_grad_(False)
            self.converter = nn.Sequential(nn.Linear(size, size), nn.PReLU(), nn.Linear(size, size))
        if settings.use_short_term:
            self.hour_embedding = nn.Parameter(torch.zeros(24, size))
            self.short_term = ShortTermAttention(size, 2 + settings.use_short_term_popularity)
        with torch.no_grad():  # it starts out recommending the places of the graph and of the week
            self.output.weight.copy_(torch.eye(size).repeat(1, self.output.in_features // size))

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Eq. 21's two L2 terms: λ‖w‖² has the gradient that Adam's `weight_decay` of 2λ adds.

        What starts as a pass-through learns more slowly, or the first steps would wipe that start out.
        """
        encoder, projections, rest = [], [], []
        for name, parameter in self.named_parameters():
            if name.startswith(("online.", "converter.")):
                encoder.append(parameter)
            elif name in ("output.weight", "short_term.value"):
                projections.append(parameter)
            elif parameter.requires_grad:
                rest.append(parameter)
        slow = self.learning_rate * self.settings.pass_through_rate
        supervised = self.weight_decay + 2 * self.settings.supervised_l2
        return [
            {"params": rest, "weight_decay": supervised},
            {"params": projections, "lr": slow, "weight_decay": supervised},
            {"params": encoder, "lr": slow, "weight_decay": self.weight_decay + 2 * self.settings.self_supervised_l2},
        ]

    @torch.no_grad()
    def after_step(self) -> None:
        """θ_target ← β·θ_target + (1 - β)·θ_online (Eq. 17)."""
        if self.contrastive:
            follow = get_ema_multi_avg_fn(self.settings.target_decay)
            follow(list(self.target.parameters()), list(self.online.parameters()), None)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        return self.planner(histories, training)

    def encode_with_views(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """W_o [g ‖ short term] (Eq. 19), and λ₁ times the BGRL loss."""
        parts, loss = [], None
        if inputs.graphs:
            g, loss = self._long_term(inputs.graphs)
            parts.append(take(g, inputs.graphs.target_graph))
        if inputs.week:
            parts.append(self._short_term(inputs.week))
        return self.output(self.dropout(torch.cat(parts, 1))), loss

    def _long_term(self, plan: GraphPlan) -> tuple[Tensor, Tensor | None]:
        """g of each graph. With views also λ₁·(2 - 2·cos(Converter(online(masked)), target(inverted))) (Eq. 16)."""
        view = View(self.user_embedding(plan.user), plan.node_graph, plan.node_place, plan.edges)
        place = self.place_embedding(plan.place)
        if plan.masked is None or plan.inverted is None or plan.share is None:
            return self.online(view, place), None
        g, masked = self.online(view.beside(plan.masked), place).chunk(2)
        with torch.no_grad():
            inverted = self.target(view._replace(edges=plan.inverted), place)
        loss = bgrl_loss(self.converter(masked), inverted) @ plan.share
        return g, self.settings.contrastive_weight * loss

    def _short_term(self, week: WeekPlan) -> Tensor:
        """Attention over e = e_user + e_place + e_hour of each check-in (Eq. 18)."""
        embedded = self.user_embedding(week.user) + self.place_embedding(week.place)
        return self.short_term(embedded + take(self.hour_embedding, week.hour), week)
