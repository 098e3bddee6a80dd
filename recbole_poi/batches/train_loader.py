"""Batches for training, gathered from the train view by tensor indexing."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor

from recbole_poi.batches.batcher import Batch, Batcher
from recbole_poi.batches.cutting import Padding, cut, round_up
from recbole_poi.batches.plan import Planned
from recbole_poi.data.ragged import segment_sum, starts, take

# Of the plans that are made at once. Making them takes several times as much. A GPU gains from few large steps, and a
# CPU from staying in its cache.
_CHUNK_BYTES = {"cpu": 16 << 20, "cuda": 256 << 20}


class TrainLoader:
    """Each train target once an epoch, `train_batch_size` targets a batch."""

    def __init__(self, batcher: Batcher) -> None:
        self.batcher, self.dataset, self.needs = batcher, batcher.view, batcher.needs
        self.queries = batcher.view.queries.to(batcher.device)
        self.shuffle, self.batch_size = batcher.config["shuffle"], batcher.config["train_batch_size"]
        self.padding: Padding | None = None  # of plans; by default only what their columns ask for

    def __len__(self) -> int:
        return -(-len(self.queries) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        row = self._rows()
        if self.shuffle:
            row = take(torch.randperm(int(row[-1]) + 1), row)
        row, order = row.sort(stable=True)
        if self.needs.plan:
            return self._planned(order.to(self.batcher.device), row.to(self.batcher.device))
        batches = zip(order.split(self.batch_size), row.split(self.batch_size), strict=True)
        return (self.batcher.for_training(self.queries[index], rows) for index, rows in batches)

    def _rows(self) -> Tensor:
        """Number the rows, each of some consecutive targets of one user. A stride cuts anew each epoch."""
        index = torch.arange(len(self.queries))
        if self.needs.windows:
            return index
        if self.needs.block:
            return (starts(self.queries.begin) | starts(self.queries.block(self.needs.block))).cumsum(0).cpu() - 1
        _, user, targets = self.queries.begin.cpu().unique_consecutive(return_inverse=True, return_counts=True)
        stride = self.needs.stride(targets)
        phase = (torch.rand(len(targets)) * stride).long()
        nth = index - take(targets.cumsum(0) - targets, user) + 1
        stride, phase = take(stride, user), take(phase, user)
        new_row = (nth == 1) | ((nth + phase) % stride == 0)
        if self.needs.rows_grow:
            power_of_two = nth & (nth - 1) == 0
            new_row |= power_of_two & (nth < 2 * stride)
        return new_row.cumsum(0) - 1

    def _planned(self, order: Tensor, row: Tensor) -> Iterator[Planned]:
        """Plan a chunk of batches at once. Each chunk shows the bytes per check-in, from which the next is sized."""
        batch = torch.arange(len(order), device=order.device) // self.batch_size
        seen = take(self.queries.end - self.queries.begin, order).clamp(max=self.needs.history_cap or 2**62)
        seen_before = torch.cat([seen.new_zeros(1), segment_sum(seen, batch, len(self)).cumsum(0)]).cpu()
        compiles = order.is_cpu and self.batcher.config["matmul_precision"] != "highest"
        first, last = 0, 1
        while first < len(self):
            part = slice(first * self.batch_size, last * self.batch_size)
            chunk = cast(Planned, self.batcher.for_training(self.queries[order[part]], row[part], batch[part] - first))
            bytes_each = chunk.nbytes / int(seen_before[last] - seen_before[first])
            rounds = compiles and any(column.along.multiple > 1 for column in chunk.columns())
            sizes = [len(index) for index in order[part].split(self.batch_size)]
            batches = cut(chunk, sizes, self.padding or (round_up if rounds else None))
            del chunk
            yield from batches
            del batches
            affordable = seen_before[last] + int(_CHUNK_BYTES[order.device.type] / bytes_each)
            first, last = last, max(int(torch.searchsorted(seen_before, affordable, right=True)) - 1, last + 1)
