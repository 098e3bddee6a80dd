"""Models that encode each target's history once, and then rate any candidate places. They share their losses."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from recbole.config import Config
from torch import Tensor

from recbole_poi.batches.candidates import Candidates, sample_candidates
from recbole_poi.batches.plan import TARGETS, Along, Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_bounds, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import Loss, PlannedModel
from recbole_poi.settings.schema import Schema

# That rating works out at once. A CPU gains from staying in its cache.
_NUMBERS_PER_CHUNK = {"cpu": 1 << 20}
_NUMBERS_PER_CHUNK_ELSEWHERE = 1 << 27


class LossSettings(Schema):
    loss_type: Literal["CE", "BPR", "sampled_CE"]


@dataclass(frozen=True)
class CandidatePlan(Plan):
    inputs: Plan  # what `encode` reads
    # For a sampled softmax:
    sample: Candidates | None = None
    answer: Annotated[Tensor | None, Along(TARGETS, into="sample.candidates")] = None


class CandidateModel(PlannedModel):
    """Subclasses define `plan_inputs`, `encode` and `rate`."""

    numbers_per_score = 1  # that `rate` holds for each target and candidate

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.loss_type = config["loss_type"]
        self.sampled_softmax &= self.loss_type == "CE"

    def plan_inputs(self, histories: Histories, training: bool) -> Plan:
        raise NotImplementedError

    def encode(self, inputs: Any) -> Any:
        """All that `rate` needs to know of the targets."""
        raise NotImplementedError

    def rate(self, state: Any, place: Tensor) -> Tensor:
        """[targets, candidates]. `place` is [candidates], the same for all targets, or [targets, candidates]."""
        raise NotImplementedError

    def plan(self, histories: Histories, labels: Labels | None) -> CandidatePlan:
        inputs = self.plan_inputs(histories, training=labels is not None)
        if labels is None or not self.sampled_softmax:
            return CandidatePlan(inputs)
        # The places in a batch's histories hold most of the probability, so many of them are always scored.
        batches, draws = int(histories.batch[-1]) + 1, 2 * self.softmax_samples
        bounds = segment_bounds(take(histories.row_batch, histories.row), batches)
        batch = torch.arange(batches, device=bounds.device).repeat_interleave(draws)
        drawn = take(bounds, batch) + torch.randint_like(batch, 1 << 62) % take(bounds.diff(), batch)
        certain = torch.cat([labels.place, take(histories.place, drawn)])
        batch = torch.cat([histories.batch, batch])
        candidates, position = sample_candidates(certain, batch, batches, self.n_items, self.softmax_samples)
        return CandidatePlan(inputs, candidates, position[: len(histories)])

    def forward(self, plan: CandidatePlan) -> Tensor:
        state, places = self.encode(plan.inputs), self.all_places()
        first = self.rate(state, places[:1])
        numbers = _NUMBERS_PER_CHUNK.get(places.device.type, _NUMBERS_PER_CHUNK_ELSEWHERE)
        size = max(32, numbers // (len(first) * self.numbers_per_score))
        return torch.cat([first, *(self.rate(state, part) for part in places[1:].split(size))], 1)

    def loss(self, plan: CandidatePlan, labels: Labels) -> Loss:
        return self.place_loss(self.encode(plan.inputs), plan, labels)

    def place_loss(self, state: Any, plan: CandidatePlan, labels: Labels) -> Tensor:
        """CE is over all places, or a large catalogue's sample. The others set each target against its negatives."""
        if self.loss_type == "CE":
            answer = labels.place - 1 if plan.answer is None else plan.answer
            return self.cross_entropy(state, plan.sample, answer, labels.weight)
        assert labels.negatives is not None
        scores = self.rate(state, torch.cat([labels.place[:, None], labels.negatives], 1))
        if self.loss_type == "BPR":
            return labels.mean(F.softplus(scores[:, 1:] - scores[:, :1]).mean(1))
        return -labels.mean(scores.log_softmax(1)[:, 0])

    def cross_entropy(self, state: Any, sample: Candidates | None, answer: Tensor, weight: Tensor) -> Tensor:
        """`answer` is a position in the sample or, without one, among all real places."""
        logits = (
            self.rate(state, sample.place) + sample.correction if sample else self.rate(state, self.all_places()[1:])
        )
        return F.cross_entropy(logits, answer, reduction="none") @ weight

    def all_places(self) -> Tensor:
        return torch.arange(self.n_items, device=self.category.device)
