"""Models whose scores are the dot products of a query vector with a table of places."""

from typing import Any

from torch import Tensor, nn

from recbole_poi.batches.candidates import Candidates
from recbole_poi.batches.plan import Labels
from recbole_poi.models.base import Loss
from recbole_poi.models.candidates import CandidateModel, CandidatePlan
from recbole_poi.nn.losses import softmax_loss


def dot(query: Tensor, vectors: Tensor) -> Tensor:
    """[targets, size] with [candidates, size] or [targets, candidates, size] -> [targets, candidates]"""
    return query @ vectors.T if vectors.dim() == 2 else (query[:, None] * vectors).sum(2)


class DotProductModel(CandidateModel):
    """Subclasses define `plan_inputs`, and `encode`, which gives the queries, [targets, size]."""

    place_embedding: nn.Embedding

    @property
    def output_table(self) -> nn.Embedding:
        return self.place_embedding

    def rate(self, state: Tensor, place: Tensor) -> Tensor:
        return dot(state, self.output_table(place))

    def forward(self, plan: CandidatePlan) -> Tensor:
        return dot(self.encode(plan.inputs), self.output_table.weight)

    def cross_entropy(self, state: Tensor, sample: Candidates | None, answer: Tensor, weight: Tensor) -> Tensor:
        if sample:
            return softmax_loss(state, self.output_table(sample.place), answer, weight, sample.correction)
        return softmax_loss(state, self.output_table.weight[1:], answer, weight)


class SelfSupervisedModel(DotProductModel):
    """Subclasses define `plan_inputs` and `encode_with_views`."""

    def encode_with_views(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """The queries, and the weighted self-supervised loss, if the plan has views for one."""
        raise NotImplementedError

    def encode(self, inputs: Any) -> Tensor:
        return self.encode_with_views(inputs)[0]

    def loss(self, plan: CandidatePlan, labels: Labels) -> Loss:
        query, self_supervised = self.encode_with_views(plan.inputs)
        loss = self.place_loss(query, plan, labels)
        return loss if self_supervised is None else (loss, self_supervised)
