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

    def _sum(self, weight: Tensor, table: Tensor) -> Tensor:
        heads = weight.shape[1]
        first = (torch.arange(heads, device=weight.device)[:, None] * len(self.row) + self.first).flatten()
        weight = weight.T.contiguous().flatten()
        bags = F.embedding_bag(
            self.column.repeat(heads), table.contiguous(), first, mode="sum", per_sample_weights=weight
        )
        return bags.view(heads, self.rows, -1)

    def _dot(self, query: Tensor, table: Tensor) -> Tensor:
        # torch offers this kernel only as the gradient of a bag's weights.
        with torch.enable_grad():
            weight = query.new_zeros(len(self.row), len(query), requires_grad=True)
            return torch.autograd.grad(self._sum(weight, table.detach()), weight, query.detach().contiguous())[0]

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
