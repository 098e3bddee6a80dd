"""Batches of valid or test targets, each with what ranking needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from torch import Tensor

from recbole_poi.batches.batcher import SCORES_PER_BATCH, Batch, Batcher
from recbole_poi.batches.plan import Planned
from recbole_poi.data.histories import Histories
from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import starts, take
from recbole_poi.data.task import Task
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError

KEPT_BYTES = 128 << 20  # of valid's plans, between epochs

_NEGATIVES_SEED = 0
_negatives: WeakKeyDictionary[Task, dict[tuple[str, str], Tensor]] = WeakKeyDictionary()  # by split and mode


@dataclass
class Answers:
    """What ranking needs besides the scores. No model sees it."""

    place: Tensor  # [targets]
    visited: tuple[Tensor, Tensor]  # each (target, place) that the target's history holds
    negatives: Tensor | None  # [targets, n] under sampled evaluation


def visited_places(queries: Queries) -> tuple[Tensor, Tensor]:
    """Each (query, place) that the query's whole history holds."""
    histories = Histories.gather(queries, starts(queries.begin), cap=None, target_time=False)
    return histories.visits.target, take(histories.place, histories.visits.checkin)


class EvalLoader(FullSortEvalDataLoader):
    """The targets of valid or test, in order. RecBole's trainer ranks in full only for subclasses of its loader."""

    def __init__(self, batcher: Batcher, task: Task, split: str, keep: bool = False) -> None:
        """With `keep`, as many plans as fit into `KEPT_BYTES` are made only once."""
        self._dataset, self.batcher, self.split = batcher.view, batcher, split
        self.queries = task.queries(split)
        mode, drawn = batcher.config["eval_args"]["mode"][split], _negatives.setdefault(task, {})
        if mode != "full" and (split, mode) not in drawn:
            drawn[split, mode] = _draw_negatives(batcher.view, self.queries.targets.place, mode)
        self.negatives = drawn.get((split, mode))
        self._batches = torch.arange(len(self.queries)).split(batcher.scoring_size)
        # Made now: plans that were kept between two batches' scores would pin those in the heap.
        self._kept = list(self._first_plans()) if keep else []

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[tuple[Batch, Answers]]:
        yield from self._kept
        yield from map(self._make, self._batches[len(self._kept) :])

    def _make(self, index: Tensor) -> tuple[Batch, Answers]:
        queries, negatives = self.queries[index], None if self.negatives is None else self.negatives[index]
        return self.batcher.for_scoring(queries), Answers(queries.targets.place, visited_places(queries), negatives)

    def _first_plans(self) -> Iterator[tuple[Batch, Answers]]:
        free = KEPT_BYTES
        for batch, answers in map(self._make, self._batches):
            if not isinstance(batch, Planned):
                return
            free -= batch.nbytes + sum(column.nbytes for column in answers.visited)
            if free < 0:
                return
            yield batch, answers


def _draw_negatives(dataset: TrainView, target: Tensor, mode: str) -> Tensor:
    """Distinct negatives for each target, which depend on the data alone: every model and seed meets the same."""
    count = int(mode[3:])
    popularity = torch.bincount(dataset.log.place, minlength=dataset.item_num).float()
    weight = popularity if mode.startswith("pop") else (torch.arange(dataset.item_num) > 0).float()
    if count >= (available := int(weight.count_nonzero())):
        raise InputError(f"Evaluation mode {mode} needs over {count} places, and there are {available}. Use mode full.")
    generator = torch.Generator().manual_seed(_NEGATIVES_SEED)
    # Filled in place: small tensors kept from each batch would pin its freed weights in the heap.
    negatives, size = target.new_empty(len(target), count), max(1, SCORES_PER_BATCH // dataset.item_num)
    for part, drawn in zip(target.split(size), negatives.split(size), strict=True):
        others = weight.repeat(len(part), 1).scatter_(1, part[:, None], 0)
        drawn.copy_(torch.multinomial(others, count, generator=generator))
    return negatives
