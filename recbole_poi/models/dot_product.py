"""Models whose scores are the dot products of a query vector with the place embeddings."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.candidates import Candidates, sample_candidates
from recbole_poi.batches.plan import TARGETS, Along, Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_bounds, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.base import Loss, PlannedModel
from recbole_poi.nn.losses import softmax_loss
from recbole_poi.settings.schema import Schema


class DotProductSettings(Schema):
    loss_type: Literal["CE", "BPR"]


@dataclass(frozen=True)
class DotProductPlan(Plan):
    inputs: Plan  # what `encode` reads
    # For a sampled softmax:
    sample: Candidates | None = None
    answer: Annotated[Tensor | None, Along(TARGETS, into="sample.candidates")] = None


class DotProductModel(PlannedModel):
    """Subclasses define `plan_inputs` and `encode`."""

    place_embedding: nn.Embedding

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.loss_type = config["loss_type"]
        self.sampled_softmax &= self.loss_type == "CE"

    def plan_inputs(self, histories: Histories, training: bool) -> Plan:
        raise NotImplementedError

    def encode(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """The queries, [targets, size], and the weighted self-supervised loss, if the plan has views for one."""
        raise NotImplementedError

    def plan(self, histories: Histories, labels: Labels | None) -> DotProductPlan:
        inputs = self.plan_inputs(histories, training=labels is not None)
        if labels is None or not self.sampled_softmax:
            return DotProductPlan(inputs)
        # The places in a batch's histories hold most of the probability, so many of them are always scored.
        batches, draws = int(histories.batch[-1]) + 1, 2 * self.softmax_samples
        bounds = segment_bounds(take(histories.row_batch, histories.row), batches)
        batch = torch.arange(batches, device=bounds.device).repeat_interleave(draws)
        drawn = take(bounds, batch) + torch.randint_like(batch, 1 << 62) % take(bounds.diff(), batch)
        certain = torch.cat([labels.place, take(histories.place, drawn)])
        batch = torch.cat([histories.batch, batch])
        candidates, position = sample_candidates(certain, batch, batches, self.n_items, self.softmax_samples)
        return DotProductPlan(inputs, candidates, position[: len(histories)])

    def forward(self, plan: DotProductPlan) -> Tensor:
        query, _ = self.encode(plan.inputs)
        return query @ self.place_embedding.weight.T

    def loss(self, plan: DotProductPlan, labels: Labels) -> Loss:
        query, self_supervised = self.encode(plan.inputs)
        if self.loss_type == "BPR":
            margin = self.place_embedding(labels.place)[:, None] - self.place_embedding(labels.negatives)
            loss = labels.mean(-F.logsigmoid((margin * query[:, None]).sum(2)).mean(1))
        elif plan.sample and plan.answer is not None:
            table = self.place_embedding(plan.sample.place)
            loss = softmax_loss(query, table, plan.answer, labels.weight, plan.sample.correction)
        else:
            loss = softmax_loss(query, self.place_embedding.weight[1:], labels.place - 1, labels.weight)
        return loss if self_supervised is None else (loss, self_supervised)
