"""The nodes' vectors as keys and values. Forming them would take longer than all the attention over them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_poi.data.ragged import take
from recbole_poi.models.s2grec.plan import Scope
from recbole_poi.nn.pairs import Pairs


@dataclass(frozen=True)
class NodeVectors:
    """xᵢ = table[index[i]] + Σₑ encodings[codes[i, e]], or the first term alone."""

    table: Tensor
    index: Tensor  # [nodes]
    encodings: Tensor | None = None
    codes: Tensor | None = None  # [nodes, e]

    def at(self, nodes: Tensor) -> Tensor:
        vectors = take(self.table, take(self.index, nodes))
        if self.encodings is None or self.codes is None:
            return vectors
        encoded = take(self.encodings, take(self.codes, nodes).T.flatten())
        return vectors + encoded.view(-1, *vectors.shape).sum(0)


class Attended:
    """The two products that attention takes with the nodes of a scope, each a sum over the terms of x."""

    def __init__(self, nodes: NodeVectors, scope: Scope, rows: int, heads: int) -> None:
        self.table, self.encodings = nodes.table, nodes.encodings
        self.pairs = Pairs(scope.row, take(nodes.index, scope.node), rows, heads)
        if nodes.encodings is not None and nodes.codes is not None:
            # There are few encodings, so a row meets them all. These are each pair's among [rows * encodings].
            codes = nodes.codes.T.index_select(1, scope.node)
            self.slots = torch.add(codes, scope.row, alpha=len(nodes.encodings)).flatten().expand(heads, -1)

    def dot(self, query: Tensor) -> Tensor:
        """query[h, row] · xⱼ for each pair: [heads, rows, size] -> [heads, pairs]."""
        products = self.pairs.dot(query, self.table)
        if self.encodings is None:
            return products
        with_encodings = (query @ self.encodings.T).flatten(1).gather(1, self.slots)
        return products + with_encodings.view(len(query), -1, products.shape[1]).sum(1)

    def sum(self, weight: Tensor) -> Tensor:
        """Σⱼ weight[h, pair]·xⱼ for each row: [heads, pairs] -> [heads, rows, size]."""
        sums = self.pairs.sum(weight, self.table)
        if self.encodings is None:
            return sums
        heads, rows, _ = sums.shape
        per_code = weight.repeat(1, self.slots.shape[1] // weight.shape[1])
        per_encoding = weight.new_zeros(heads, rows * len(self.encodings)).scatter_add_(1, self.slots, per_code)
        return sums + per_encoding.view(heads, rows, -1) @ self.encodings
