"""The revisit head with the gate, and the new-place head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recbole_poi.data.ragged import segment_log_softmax, segment_sum, take
from recbole_poi.models.habitrec.plan import KnownPlan
from recbole_poi.models.habitrec.surroundings import SIGNALS


class Revisits(NamedTuple):
    # [known places], the shortlist first
    target: Tensor
    place: Tensor
    log_probability: Tensor  # log P_revisit
    gate: Tensor  # [targets]: the logit of g


class RevisitHead(nn.Module):
    """An MLP scores each shortlisted place, and then it is scored against its rivals."""

    def __init__(self, features: int, size: int, categories: int) -> None:
        super().__init__()
        self.from_features, self.from_state = nn.Linear(features, size, bias=False), nn.Linear(size, size)
        self.from_category = nn.Parameter(torch.zeros(categories, size))
        half = (size + 1) // 2
        self.mlp = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(size, half), nn.ReLU(inplace=True))
        self.logit = nn.Linear(half, 1)
        self.against_rivals = nn.Linear(size + half, half)
        self.long_ago = nn.Linear(2, 1)
        self.gate = nn.Sequential(nn.Linear(size + half + 1, size), nn.ReLU(), nn.Linear(size, 1))

    def forward(self, state: Tensor, known: KnownPlan) -> Revisits:
        """P_revisit = softmax of the scores over each target's known places, and g = σ(MLP(state, rivals, entropy))."""
        listed, rivals = self._score_shortlist(state, known)
        target = torch.cat([known.target, known.dropped_target])
        log_probability = segment_log_softmax(torch.cat([listed, self._score_dropped(known)]), target, len(state))
        entropy = segment_sum(torch.special.entr(log_probability.detach().exp()), target, len(state))
        gate = self.gate(torch.cat([state, rivals, entropy[:, None]], 1)).squeeze(1)
        return Revisits(target, torch.cat([known.place, known.dropped_place]), log_probability, gate)

    def _score_shortlist(self, state: Tensor, known: KnownPlan) -> tuple[Tensor, Tensor]:
        """The score of each place, and each target's summary of them all.

        hₚ = MLP(features of p, its category, state), and its first score is sₚ = w·hₚ
        rivals = Σₚ softmax(s)ₚ hₚ
        score = sₚ + hₚ · W [state ‖ rivals]
        """
        hidden = self.from_features(known.features).add_(take(self.from_state(state), known.target))
        hidden = self.mlp(hidden.add_(take(self.from_category, known.category)))
        first = self.logit(hidden).squeeze(1)
        attention = segment_log_softmax(first, known.target, len(state)).exp()
        rivals = segment_sum(attention[:, None] * hidden, known.target, len(state))
        against = take(self.against_rivals(torch.cat([state, rivals], 1)), known.target)
        return first + (against * hidden).sum(1), rivals

    def _score_dropped(self, known: KnownPlan) -> Tensor:
        """ln(visits) - ln(1 + check-ins since the last), plus a learned line in those two."""
        visits, since = known.summary.T
        return visits - since + self.long_ago(known.summary / 4).squeeze(1)


class Leaning(NamedTuple):
    """What each asker looks for in a new place."""

    sums: Tensor  # [askers, 2, SIGNALS + 1]: each sum's weights, and then its bias
    taste: Tensor  # [askers, embedding size]

    def logits(self, signals: Tensor, embeddings: Tensor, ruled_out: Tensor) -> Tensor:
        """Those of P_new, [askers, candidates].

        logit = ln(exp(w₁·signals + b₁) + exp(w₂·signals + b₂)) + taste·embedding
        """
        weight, bias = self.sums.split([len(SIGNALS), 1], 2)
        going_on, setting_out = torch.baddbmm(bias, weight, signals).unbind(1)
        return torch.addmm(torch.logaddexp(going_on, setting_out) + ruled_out, self.taste, embeddings.T)

    def slopes(self, signals: Tensor) -> Tensor:
        """Of the logit in each signal, for one place of each asker: [askers, SIGNALS]."""
        weight, bias = self.sums.split([len(SIGNALS), 1], 2)
        return (torch.baddbmm(bias, weight, signals[..., None]).softmax(1) * weight).sum(1)


class NewPlaceHead(nn.Module):
    """A mixture of two state-weighted sums of the signals, times a small embedding product.

    One sum starts out for going on from here, and the other for setting out afresh from the user's usual places.
    """

    def __init__(self, size: int, embedding_size: int) -> None:
        super().__init__()
        start = torch.tensor([*SIGNALS.values(), 0]).repeat(2, 1)
        start[0, 0], start[1, 0], start[1, 1] = -0.7, 0, 0.4
        self.weights, self.taste = nn.Linear(size, start.numel()), nn.Linear(size, embedding_size)
        nn.init.normal_(self.weights.weight, std=0.01)
        self.weights.bias = nn.Parameter(start.flatten())

    def forward(self, state: Tensor) -> Leaning:
        return Leaning(self.weights(state).unflatten(1, (2, -1)), self.taste(state))
