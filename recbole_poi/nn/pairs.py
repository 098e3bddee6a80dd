"""Attention over a list of (row, column) pairs, without a vector for each pair.

`sum` is a sparse matrix times a dense one, and `dot` a dense product at the pairs only. Each is the other's gradient.
"""

import warnings
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.data.ragged import segment_bounds, take


class Pairs:
    """Distinct pairs, ordered by `row`, whose `column` indexes a table. All heads share the pairs and the table."""

    def __init__(self, row: Tensor, column: Tensor, rows: int, heads: int = 1) -> None:
        self.column, self.rows, self.heads = column, rows, heads
        # The sparse matrix has a row for each head and row.
        self._row = per_head(row, heads, rows)
        self._column = column if heads == 1 else column.repeat(heads)
        self._bounds = segment_bounds(self._row, heads * rows)

    def sum(self, weight: Tensor, table: Tensor) -> Tensor:
        """out[h, r] = Σ weight[h, pair] · table[column] over the pairs of row r: [heads, rows, size]."""
        return _Sum.apply(weight.flatten(), table, self).view(self.heads, self.rows, table.shape[1])

    def dot(self, query: Tensor, table: Tensor) -> Tensor:
        """out[h, pair] = query[h, row] · table[column]: [heads, pairs]."""
        return _Dot.apply(query.flatten(0, 1), table, self).view(self.heads, -1)

    def _sum_by_row(self, weight: Tensor, table: Tensor) -> Tensor:
        return _bags(table, self._column, self._bounds, weight)

    def _sum_by_column(self, weight: Tensor, per_row: Tensor, columns: int) -> Tensor:
        sorted_column, order = self._by_column
        bounds = segment_bounds(sorted_column, columns) * self.heads
        return _bags(per_row, take(self._row, order), bounds, take(weight, order))

    def _products(self, query: Tensor, table: Tensor) -> Tensor:
        zeros, size = query.new_zeros(len(self._column)), (len(query), len(table))
        pattern = torch.sparse_csr_tensor(
            self._bounds, self._column, zeros, size, device=query.device, check_invariants=False
        )
        return torch.sparse.sampled_addmm(pattern, query.contiguous(), table.T).values()

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor]:
        """The sorted columns, and that order of the matrix's entries, with a pair's heads together."""
        sorted_column, order = self.column.sort(stable=True)
        return sorted_column, per_head(order, self.heads, len(order)).view(self.heads, -1).T.flatten()


def per_head(index: Tensor, heads: int, step: int) -> Tensor:
    """`index` once for each head, each time `step` higher."""
    if heads == 1 or not step:  # without a step there is no index
        return index
    return (torch.arange(0, heads * step, step, device=index.device)[:, None] + index).flatten()


def _bags(table: Tensor, index: Tensor, bounds: Tensor, weight: Tensor) -> Tensor:
    table, weight = table.detach().contiguous(), weight.detach().contiguous()
    return F.embedding_bag(index, table, bounds[:-1], mode="sum", per_sample_weights=weight)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, table: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(weight, table)
        context.pairs = pairs
        return pairs._sum_by_row(weight, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (weight, table), pairs = context.saved_tensors, context.pairs
        return pairs._products(gradients[0], table), pairs._sum_by_column(weight, gradients[0], len(table)), None


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Tensor, table: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(query, table)
        context.pairs = pairs
        return pairs._products(query, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (query, table), pairs = context.saved_tensors, context.pairs
        return pairs._sum_by_row(gradients[0], table), pairs._sum_by_column(gradients[0], query, len(table)), None


# Torch says once in a process that its CSR tensors are in beta.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    torch.zeros(1, 1).to_sparse_csr()
