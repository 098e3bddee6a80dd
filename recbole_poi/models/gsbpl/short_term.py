"""Self-attention over the last week's check-ins (Eq. 18). Only the latest check-in's row is ever read."""

import torch
from torch import Tensor, nn

from recbole_poi.data.ragged import take
from recbole_poi.models.gsbpl.plan import WeekPlan
from recbole_poi.nn.pairs import Pairs
from recbole_poi.nn.pyg import softmax


class ShortTermAttention(nn.Module):
    def __init__(self, size: int, relations: int) -> None:
        super().__init__()
        # Small, so that attention starts out even, and need not first unlearn a random pattern.
        self.query, self.key = (nn.Parameter(0.1 * torch.randn(size, size) / size**0.5) for _ in range(2))
        self.value = nn.Parameter(torch.eye(size))
        self.interpolation = nn.Parameter(torch.zeros(2, relations, size))  # the embeddings of 0 and of 1

    def forward(self, checkins: Tensor, week: WeekPlan) -> Tensor:
        """[targets, size], from the embedded check-ins e, of which eₙ is a target's latest.

        bⱼ = Σ over the relations r of (1 - rⱼ)·low + rⱼ·high, summed over the size
        α = softmaxⱼ((eₙ W_Q · eⱼ W_K + bⱼ) / √d)
        out = Σⱼ αⱼ eⱼ W_V
        """
        targets, size = len(week.latest), checkins.shape[1]
        pairs = Pairs(week.target, week.checkin, targets)
        low, high = self.interpolation.sum(2)
        bias = (week.relation * (high - low)).sum(1)  # the sum of `low` is the same for all j, and cancels
        query = take(checkins, week.latest) @ (self.query @ self.key.T)  # so that no matrix meets each eⱼ
        logits = (pairs.dot(query[None], checkins) + bias) / size**0.5
        attention = softmax(logits, week.target, num_nodes=targets, dim=1)
        return pairs.sum(attention, checkins).squeeze(0) @ self.value
