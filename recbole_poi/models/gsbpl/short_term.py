"""Self-attention over the last week's check-ins (Eq. 18). Only the latest check-in's row is ever read."""

import torch
from torch import Tensor, nn

from recbole_poi.data.ragged import segment_softmax, take
from recbole_poi.nn.pairs import Pairs


class ShortTermAttention(nn.Module):
    def __init__(self, size: int, relations: int) -> None:
        super().__init__()
        # Small, so that attention starts out even, and need not first unlearn a random pattern.
        self.query, self.key = (nn.Parameter(0.1 * torch.randn(size, size) / size**0.5) for _ in range(2))
        self.value = nn.Parameter(torch.eye(size))
        self.interpolation = nn.Parameter(torch.zeros(2, relations, size))  # the embeddings of 0 and of 1

    def forward(self, checkins: Tensor, pairs: Pairs, latest: Tensor, relation: Tensor) -> Tensor:
        """The latest check-in's output, [targets, size].

        Shapes:
            checkins: [check-ins, size], which `pairs.column` and `latest` [targets] index
            relation: [pairs, relations], each scaled to about [0, 1]
        """
        low, high = self.interpolation.sum(2)
        bias = (relation * (high - low)).sum(1) + low.sum()
        folded = take(checkins, latest) @ (self.query @ self.key.T)
        logits = (pairs.dot(folded[None], checkins) + bias[:, None]) / checkins.shape[1] ** 0.5
        return pairs.sum(segment_softmax(logits, pairs.row, pairs.rows), checkins)[0] @ self.value
