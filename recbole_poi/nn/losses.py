"""Cross-entropy over many places: in chunks that stay in the cache, or over a sample."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

NEVER = -1e4  # a logit

_CANDIDATE_STEP = 128
_LOGITS_PER_CHUNK = {"cpu": 1 << 20}
_LOGITS_PER_CHUNK_ELSEWHERE = 1 << 27


def sample_candidates(certain: Tensor, places: int, samples: int) -> tuple[Tensor, Tensor]:
    """The `certain` places and a uniform sample of all, sorted, with the correction to add to their logits.

    A sampled place stands for 1/π places, where π is its chance of being drawn. So the sum of the corrected
    exponentials is an unbiased estimate of the softmax's denominator. `places` counts the padding.
    """
    drawn = torch.randint(1, places, (samples,), device=certain.device)
    candidates, position = torch.cat([certain, drawn]).unique(return_inverse=True)
    chance = 1 - (1 - 1 / (places - 1)) ** samples
    correction = torch.full(candidates.shape, -math.log(chance), device=certain.device)
    return candidates, correction.index_fill_(0, position[: len(certain)], 0)


def softmax_loss(query: Tensor, table: Tensor, target: Tensor, correction: Tensor | None = None) -> Tensor:
    """`cross_entropy(query @ table.T + correction, target)`, without ever holding all the logits."""
    if correction is not None:  # oneDNN compiles a kernel for each shape that it meets, so samples are rounded up
        spare = -len(table) % _CANDIDATE_STEP
        table, correction = F.pad(table, (0, 0, 0, spare)), F.pad(correction, (0, spare), value=NEVER)
    return _SoftmaxLoss.apply(query, table, target, correction)


class _SoftmaxLoss(torch.autograd.Function):
    """The gradient of the logits is `softmax - one_hot`, so each chunk yields its gradients at once."""

    @staticmethod
    def forward(context: Any, query: Tensor, table: Tensor, target: Tensor, correction: Tensor | None) -> Tensor:
        rows = max(1, _LOGITS_PER_CHUNK.get(query.device.type, _LOGITS_PER_CHUNK_ELSEWHERE) // len(table))
        losses, query_gradient, table_gradient = [], [], torch.zeros_like(table)
        for queries, targets in zip(query.split(rows), target[:, None].split(rows), strict=True):
            logits = queries @ table.T if correction is None else torch.addmm(correction, queries, table.T)
            log_probability = torch.log_softmax(logits, 1)
            losses.append(-log_probability.gather(1, targets))
            # Denormal floats are very slow on a CPU, and a probability of e⁻⁵⁰ is nothing.
            error = log_probability.clamp_(min=-50).exp_().scatter_(1, targets, torch.expm1(-losses[-1]))
            query_gradient.append(error @ table)
            table_gradient.addmm_(error.T, queries)
        context.save_for_backward(torch.cat(query_gradient), table_gradient)
        return torch.cat(losses).mean()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query_gradient, table_gradient = context.saved_tensors
        scale = gradients[0] / len(query_gradient)
        return query_gradient * scale, table_gradient * scale, None, None
