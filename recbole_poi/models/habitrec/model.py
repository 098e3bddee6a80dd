"""HabitRec: P(place) = g·P_revisit(place) + (1 - g)·P_new(place). See docs/models/habitrec.md."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.candidates import NEVER
from recbole_poi.batches.needs import Needs
from recbole_poi.batches.plan import Labels
from recbole_poi.data.buffers import twin
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import PlannedModel
from recbole_poi.models.habitrec.habits import TENDENCIES
from recbole_poi.models.habitrec.heads import NewPlaceHead, RevisitHead
from recbole_poi.models.habitrec.plan import POOLED_FEATURES, HabitPlan, NewPlan, Planner, StatePlan
from recbole_poi.models.habitrec.surroundings import Surroundings
from recbole_poi.nn.clock import GAP_BUCKETS, SLOTS
from recbole_poi.nn.dropout import Dropout
from recbole_poi.settings.schema import Rate, Schema

_ROWS_PER_USER, _MIN_STRIDE = 16, 16


def _stride(targets: Tensor) -> Tensor:
    """Each row repeats its user's whole history, so a long one comes in a fixed number of rows."""
    return (targets // _ROWS_PER_USER).clamp(min=_MIN_STRIDE)


class HabitRec(PlannedModel):
    unused_settings = ("MAX_ITEM_LIST_LENGTH",)  # it sees whole histories
    needs = Needs(stride=_stride, target_time=True, coordinates=True)

    class Settings(Schema):
        embedding_size: PositiveInt
        hidden_size: PositiveInt
        dropout_prob: Rate
        id_dropout_prob: Rate
        recent_checkins: PositiveInt

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings, timed = self.Settings.of(config), config["target_time"]
        size, hidden, recent = settings.embedding_size, settings.hidden_size, settings.recent_checkins
        self.planner = Planner(dataset, self.category, self.n_categories, recent, self.softmax_samples, timed)
        self.place_embedding = self.embedding(self.n_items, size, 0.0)
        # The category, slot and weekday of a check-in; the slot, weekday and wait of the target.
        rows = {"category": self.n_categories, "slot": SLOTS, "weekday": 7}
        rows |= {"target_slot": SLOTS, "target_weekday": 7, "wait": GAP_BUCKETS} if timed else {}
        self.tables = nn.ParameterDict({name: torch.randn(count, size) * 0.1 for name, count in rows.items()})
        self.dropout, self.id_dropout = Dropout(settings.dropout_prob), Dropout(settings.id_dropout_prob)
        inputs = recent * (size + 2) + size + TENDENCIES + 2 + timed
        self.state = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU())
        self.revisit = RevisitHead(self.planner.habits.width + POOLED_FEATURES, hidden, self.n_categories)
        self.new_place = NewPlaceHead(hidden, size)

    def with_places(self, position: Tensor, category: Tensor) -> HabitRec:
        """The same weights, with further places after the catalogue's. Only those who have been there get a score."""
        category = torch.cat([self.category, category.clamp(max=self.n_categories - 1)])
        habits, position = self.planner.habits.with_places(position, category), torch.cat([self.position, position])
        planner = twin(self.planner, position=position, habits=habits)
        return twin(self, position=position, category=category, planner=planner)

    def plan(self, histories: Histories, labels: Labels | None) -> HabitPlan:
        return self.planner(histories, labels)

    def forward(self, plan: HabitPlan) -> Tensor:
        """g·P_revisit + (1 - g)·P_new. For a user who has been everywhere, g = 1."""
        state = self.state_of(plan.state)
        revisits = self.revisit(state, plan.known)
        places = torch.arange(self.n_items, device=state.device)
        new = self._new_logits(state, plan.new, places).index_fill_(1, places[:1], 2 * NEVER).softmax(1)
        visited = segment_sum((revisits.place < self.n_items).long(), revisits.target, len(state))
        leaves = (-revisits.gate).sigmoid() * (visited < self.n_items - 1)
        returns = revisits.log_probability.exp() * take(1 - leaves, revisits.target)
        scores = new * leaves[:, None]
        if further := len(self.position) - self.n_items:
            scores = F.pad(scores, (0, further))
        return scores.index_put_((revisits.target, revisits.place), returns)

    def loss(self, plan: HabitPlan, labels: Labels) -> Tensor:
        """-ln(g·P_revisit) for a return, and -ln((1 - g)·P_new) over a sample of places for a new place."""
        assert plan.new.sample is not None and plan.new.answer is not None
        state = self.state_of(plan.state)
        revisits = self.revisit(state, plan.known)
        hit = (revisits.place == take(labels.place, revisits.target)).float()
        returned = segment_sum(hit, revisits.target, len(state))
        of_gate = F.binary_cross_entropy_with_logits(revisits.gate, returned, labels.weight, reduction="sum")
        of_returns = revisits.log_probability @ (hit * take(labels.weight, revisits.target))
        logits = self._new_logits(state, plan.new, plan.new.sample.place) + plan.new.sample.correction
        of_new = F.cross_entropy(logits, plan.new.answer, reduction="none") @ take(labels.weight, plan.new.target)
        return of_gate - of_returns + of_new

    def _embed(self, place: Tensor) -> Tensor:
        """Training hides some places' own rows, so that it also learns to do without, as it must for unknown places."""
        own = self.place_embedding(self.planner.crowd.known(place) if len(self.position) > self.n_items else place)
        shown = self.id_dropout(torch.ones_like(own[:, :1])) > 0
        return own * shown + take(self.tables["category"], take(self.category, place))

    def state_of(self, plan: StatePlan) -> Tensor:
        """An MLP over the last check-ins (place, category, slot, gap, distance), the day, and facts of the history."""
        embedded = self._embed(plan.place.flatten()) + take(self.tables["slot"], plan.slot.flatten())
        embedded = self.dropout(embedded).unflatten(0, plan.place.shape) * plan.present
        checkins = torch.cat([embedded, plan.move], 2).flatten(1)
        when = take(self.tables["weekday"], plan.weekday)
        for name in ("target_slot", "target_weekday", "wait"):
            if name in self.tables:
                when = when + take(self.tables[name], getattr(plan, name))
        return self.state(torch.cat([checkins, self.dropout(when), plan.facts], 1))

    def surroundings(self, plan: NewPlan, candidates: Tensor) -> Surroundings:
        return Surroundings(plan, candidates, self.planner.crowd, self.position, self.category)

    def _new_logits(self, state: Tensor, plan: NewPlan, candidates: Tensor) -> Tensor:
        leaning, around = self.new_place(take(state, plan.target)), self.surroundings(plan, candidates)
        ruled_out = around.ruled_out()
        chunks = [
            leaning.logits(around.signals(part), self._embed(candidates[part]), ruled_out[:, part])
            for part in around.chunks()
        ]
        return torch.cat(chunks, 1)
