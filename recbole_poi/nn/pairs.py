"""Attention over a list of (row, column) pairs, without a vector per pair.

`sum` is a sparse-dense matrix product and `dot` a dense product at the pairs only. Each is the other's gradient.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.data.ragged import segment_bounds, take


class Pairs:
    """Pairs ordered by `row`, where `column` indexes a table. Several heads share the pairs and the table."""

    def __init__(self, row: Tensor, column: Tensor, rows: int) -> None:
        self.row, self.column, self.rows = row, column, rows
        self.first = segment_bounds(row, rows)[:-1]

    def sum(self, weight: Tensor, table: Tensor) -> Tensor:
        """out[h, r] = Σ weight[pair, h] · table[column] over the pairs of row r: [heads, rows, size]."""
        return _Sum.apply(weight, table, self)

    def dot(self, query: Tensor, table: Tensor) -> Tensor:
        """out[pair, h] = query[h, row] · table[column]: [pairs, heads]."""
        return _Dot.apply(query, table, self)

    def _bags(self, heads: int) -> tuple[Tensor, Tensor]:
        """The columns, and where each bag starts, with a bag for each head and row."""
        if heads == 1:
            return self.column, self.first
        return self.column.repeat(heads), _per_head(self.first, heads, len(self.row))

    def _sum(self, weight: Tensor, table: Tensor) -> Tensor:
        column, first = self._bags(weight.shape[1])
        flat = weight.T.contiguous().flatten()
        bags = F.embedding_bag(column, table.contiguous(), first, mode="sum", per_sample_weights=flat)
        return bags.view(weight.shape[1], self.rows, -1)

    def _dot(self, query: Tensor, table: Tensor) -> Tensor:
        # torch has this kernel only as the gradient of a bag's weights.
        kernel, bag = (
            torch.ops.aten._embedding_bag_per_sample_weights_backward,
            _per_head(self.row, len(query), self.rows),
        )
        products = kernel(query.flatten(0, 1).contiguous(), table.contiguous(), *self._bags(len(query)), bag, 0)
        return products.view(len(query), -1).T

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor]:
        column, order = self.column.sort(stable=True)
        return column, order

    def _sum_by_column(self, weight: Tensor, per_row: Tensor, columns: int) -> Tensor:
        """out[c] = Σ weight[pair, h] · per_row[h, row] over the heads and the pairs of column c."""
        heads, (column, order) = len(per_row), self._by_column
        index = take(self.row, order)[:, None] + torch.arange(heads, device=order.device) * self.rows
        first = segment_bounds(column, columns)[:-1] * heads
        table, weight = per_row.flatten(0, 1).contiguous(), take(weight, order).flatten()
        return F.embedding_bag(index.flatten(), table.detach(), first, mode="sum", per_sample_weights=weight.detach())


def _per_head(index: Tensor, heads: int, step: int) -> Tensor:
    return (torch.arange(heads, device=index.device)[:, None] * step + index).flatten()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, table: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(weight, table)
        context.pairs = pairs
        return pairs._sum(weight.detach(), table.detach())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (weight, table), pairs = context.saved_tensors, context.pairs
        return pairs._dot(gradients[0], table), pairs._sum_by_column(weight, gradients[0], len(table)), None


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Tensor, table: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(query, table)
        context.pairs = pairs
        return pairs._dot(query, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (query, table), pairs = context.saved_tensors, context.pairs
        of_table = pairs._sum_by_column(gradients[0], query, len(table)) if context.needs_input_grad[1] else None
        return pairs._sum(gradients[0], table.detach()), of_table, None
