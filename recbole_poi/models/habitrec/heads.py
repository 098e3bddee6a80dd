"""The revisit head with the gate, and the new-place head."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from recbole_poi.data.ragged import segment_log_softmax, segment_softmax, segment_sum, take
from recbole_poi.models.habitrec.habits import Known
from recbole_poi.models.habitrec.surroundings import SIGNALS
from recbole_poi.nn.pairs import Pairs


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

    def forward(self, state: Tensor, known: Known, features: Tensor, category: Tensor) -> tuple[Tensor, Tensor]:
        """log P_revisit of each pair of `known`, and the logit of each target's gate.

        Shapes:
            features: [shortlist, features]
            category: [shortlist]
        """
        count, target = len(state), take(known.target, known.shortlist)
        pairs = Pairs(target, torch.arange(len(target), device=target.device), count)
        hidden = self.from_features(features).add_(take(self.from_state(state), target))
        hidden = self.mlp(hidden.add_(take(self.from_category, category)))
        logit = self.logit(hidden)
        rivals = pairs.sum(segment_softmax(logit, target, count), hidden)[0]
        logit = logit + pairs.dot(self.against_rivals(torch.cat([state, rivals], 1))[None], hidden)
        # A place that has dropped off the shortlist is scored from its visits and their age alone.
        summary = take(known.summary, known.dropped)
        long_ago = summary[:, 0] - summary[:, 1] + self.long_ago(summary / 4)[:, 0]
        logits = logit.new_zeros(len(known.target)).scatter(0, known.shortlist, logit[:, 0])
        log_probability = segment_log_softmax(logits.scatter(0, known.dropped, long_ago), known.target, count)
        doubt = -segment_sum(log_probability.exp() * log_probability, known.target, count).detach()
        return log_probability, self.gate(torch.cat([state, rivals, doubt[:, None]], 1))[:, 0]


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

    def forward(self, state: Tensor, signals: Iterable[tuple[slice, Tensor]], embeddings: Tensor) -> Tensor:
        """[targets, candidates], from the candidates' `embeddings` and their `signals` in chunks."""
        weights, taste = self.weights(state).view(len(state), -1, len(SIGNALS) + 1), self.taste(state)
        logits = []
        for part, chunk in signals:
            sums = torch.baddbmm(weights[..., -1:], weights[..., :-1], chunk).unbind(1)
            logits.append(torch.addmm(torch.logaddexp(*sums), taste, embeddings[part].T))
        return torch.cat(logits, 1)
