"""Cross-entropy over many places, and the two self-supervised losses. Each gives a loss for every row."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.host import cpu_multiplies_in_bfloat16

_LOGITS_PER_CHUNK = {"cpu": 1 << 22}
_LOGITS_PER_CHUNK_ELSEWHERE = 1 << 27
_LEAST_PROBABILITY = 1e-30  # denormal floats are very slow on a CPU


def bgrl_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """2 - 2·cos of each two rows (Thakoor et al., 2021). `target` takes no gradient. Shapes: [rows, size]."""
    return 2 - 2 * (F.normalize(prediction) * F.normalize(target.detach())).sum(1)


def info_nce(views: Tensor, excluded: Tensor, temperature: float) -> Tensor:
    """-log softmaxⱼ(cos(uᵢ, vⱼ) / τ) at j = i, where u and v are the two views.

    Shapes:
        views: [2, rows, size]
        excluded: [rows, rows], true where vⱼ is not to count as a negative of uᵢ; false at j = i
    """
    one, other = F.normalize(views, dim=2)
    logits = (one @ other.T / temperature).masked_fill(excluded, -torch.inf)
    return -logits.log_softmax(1).diagonal()


def softmax_loss(query: Tensor, table: Tensor, answer: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Σ weight · cross_entropy(query @ table.T + bias, answer), without ever holding all the logits."""
    return _SoftmaxLoss.apply(query, table, answer, weight, bias)


class _SoftmaxLoss(torch.autograd.Function):
    """The gradient of the logits is `softmax - one_hot`, so each chunk of rows yields its gradients at once."""

    @staticmethod
    def forward(
        context: Any, query: Tensor, table: Tensor, answer: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        rows = max(1, _LOGITS_PER_CHUNK.get(query.device.type, _LOGITS_PER_CHUNK_ELSEWHERE) // len(table))
        dtype = _product_type(query)
        query, weighted, table = query.to(dtype), (query * weight[:, None]).to(dtype), table.to(dtype)
        likelihood, query_gradient, table_gradient = [], [], torch.zeros_like(table, dtype=weight.dtype)
        for start in range(0, len(query), rows):
            part = slice(start, start + rows)
            logits = query[part] @ table.T if bias is None else torch.addmm(bias.to(dtype), query[part], table.T)
            probability = logits.softmax(1).clamp_(min=_LEAST_PROBABILITY)
            at_answer = torch.arange(len(logits), device=logits.device), answer[part]
            likelihood.append(probability[at_answer])
            error = probability.index_put_(at_answer, likelihood[-1] - 1)
            query_gradient.append(error @ table)
            table_gradient += error.T @ weighted[part]
        context.save_for_backward(torch.cat(query_gradient) * weight[:, None], table_gradient)
        return -(torch.cat(likelihood).to(weight.dtype).log() @ weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        query_gradient, table_gradient = context.saved_tensors
        return query_gradient * gradients[0], table_gradient * gradients[0], None, None, None


def _product_type(like: Tensor) -> torch.dtype:
    """Where the precision lets a CPU multiply in bfloat16, it is twice as fast if the results may be bfloat16 too."""
    return torch.bfloat16 if like.is_cpu and cpu_multiplies_in_bfloat16() else like.dtype
