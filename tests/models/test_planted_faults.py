"""Each fault that the contract is there for, planted in a sound model. The test for it must fail, and say why."""

import random
from dataclasses import dataclass
from typing import Annotated

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import recbole_poi
from recbole_poi import Along, Needs, NextPlaceModel, Plan, PlannedModel
from recbole_poi.data.histories import Histories
from recbole_poi.data.train_view import TrainView
from recbole_poi.testing import ModelContract


class Sound(NextPlaceModel):
    history_cap = 50  # longer than any history of the contract's usual city

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.table = nn.Embedding(self.n_items, self.n_items)

    def scores(self, histories):
        return self.table(histories.place[histories.latest])

    def calculate_loss(self, interaction):
        return F.cross_entropy(self.full_sort_predict(interaction), interaction["item_id"])


class CountsEverythingInPrepare(Sound):
    def prepare(self, dataset):
        self.table.weight.data += dataset.smuggled.place.bincount()


class PeeksInItsLoss(Sound):
    def calculate_loss(self, interaction):
        histories = Histories.of(interaction)
        following = histories.place[histories.end.clamp(max=len(histories.place) - 1)]
        return F.cross_entropy(self.scores(histories) + 0.1 * self.table(following), interaction["item_id"])


class PeeksWhenScoring(Sound):
    def scores(self, histories):
        return self.table(histories.place[histories.end.clamp(max=len(histories.place) - 1)])


class ReadsItsAnswer(Sound):
    def full_sort_predict(self, interaction):
        return self.table(interaction["item_id"])


class ReadsPastBegin(Sound):
    def scores(self, histories):
        row_start = torch.searchsorted(histories.row, histories.target_row)
        return super().scores(histories) + self.table(histories.place[(histories.begin - 1).maximum(row_start)])


class CentresOverTheBatch(Sound):
    def scores(self, histories):
        return super().scores(histories) - super().scores(histories).mean(0)


class PredictsTheBestScore(Sound):
    def predict(self, interaction):
        return self.full_sort_predict(interaction)[:, 1:].amax(1)


@dataclass(frozen=True)
class Latest(Plan):
    target: Annotated[Tensor, Along("checkins", into="targets")]
    place: Annotated[Tensor, Along("checkins")]
    latest: Annotated[Tensor, Along("targets", into="checkins")]


class SoundPlan(PlannedModel):
    needs = Needs(replay=True)

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.table = nn.Embedding(self.n_items, self.n_items)

    def plan(self, histories, labels):
        own = torch.arange(len(histories))
        return Latest(own, histories.place[histories.latest], own)

    def forward(self, plan):
        return self.table(plan.place[plan.latest])


class AveragesOverPadding(SoundPlan):
    def loss(self, plan, labels):
        return F.cross_entropy(self(plan), labels.place)


class LearnsFromPadding(SoundPlan):
    def loss(self, plan, labels):
        every_score = self(plan).sum()
        return super().loss(plan, labels) + (every_score - every_score.detach())


@dataclass(frozen=True)
class Unmarked(Latest):
    latest: Annotated[Tensor, Along("targets")]


class ForgetsThatAColumnIsAnIndex(SoundPlan):
    def plan(self, histories, labels):
        return Unmarked(*super().plan(histories, labels).tensors())

    def forward(self, plan):
        return self.table(plan.place[plan.latest.clamp(max=len(plan.place) - 1)])


class ReadsAValue(SoundPlan):
    def forward(self, plan):
        return super().forward(plan) * (plan.place.max().item() > 0)


class MakesAHostTensor(SoundPlan):
    def forward(self, plan):
        return super().forward(plan) * torch.ones(self.n_items).to(plan.place.device)


class DrawsInPython(SoundPlan):
    def forward(self, plan):
        return super().forward(plan) * (1 + self.training * random.random())


FAULTS = [
    (CountsEverythingInPrepare, "construction_and_prepare", "Valid or test check-ins leaked"),
    (PeeksInItsLoss, "the_loss_of_a_target", "A check-in from the target on leaked into `calculate_loss`"),
    (PeeksWhenScoring, "scores_ignore_the_target", "A check-in from the target on leaked into the scores"),
    (ReadsItsAnswer, "scores_ignore_the_target", "The target's own place leaked"),
    (ReadsPastBegin, "scores_ignore_checkins_before", "A check-in before `begin` leaked"),
    (CentresOverTheBatch, "scores_ignore_the_rest", "Other rows of the batch"),
    (PredictsTheBestScore, "predict", "`predict` does not give the score"),
    (AveragesOverPadding, "padding", "Padding leaked into the loss"),
    (LearnsFromPadding, "padding", "Padding leaked into the gradients"),
    (ForgetsThatAColumnIsAnIndex, "a_plan_for_many", "lacks `into`"),
    (ReadsAValue, "a_step_that", r"cannot be replayed: .*values of a tensor.*test_planted_faults.py, line"),
    (MakesAHostTensor, "a_step_that", "cannot be replayed: .*made on the host"),
    (DrawsInPython, "a_step_that", "replay would freeze"),
]


def check(model_class, test, *fixtures):
    recbole_poi.register(model_class)
    contract = type("Contract", (ModelContract,), {"model": model_class.__name__})()
    (name,) = (name for name in dir(contract) if name.startswith(f"test_{test}"))
    getattr(contract, name)(*fixtures)


@pytest.mark.parametrize(("faulty", "test", "words"), FAULTS, ids=[fault[0].__name__ for fault in FAULTS])
def test_the_contract_catches(faulty, test, words, monkeypatch):
    def with_a_hole(view, config, task):
        construct(view, config, task)
        view.smuggled = task.log

    construct = TrainView.__init__
    monkeypatch.setattr(TrainView, "__init__", with_a_hole)
    check(faulty.__base__, test)
    with pytest.raises(AssertionError, match=words):
        check(faulty, test)


def test_the_contract_catches_a_leak_that_training_finds(tmp_path):
    check(Sound, "stays_at_chance", tmp_path / "sound")
    with pytest.raises(AssertionError, match="Above that, the answer leaks"):
        check(ReadsItsAnswer, "stays_at_chance", tmp_path / "leaky")
