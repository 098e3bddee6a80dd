"""Batches for training and evaluation, gathered from the log by tensor indexing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.sampler import RepeatableSampler
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import starts, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, USER

NEGATIVES = f"neg_{PLACE}"
_SCORES_PER_BATCH = 1 << 23  # 32 MB of float32
_NEGATIVES_SEED = 0


def windows(queries: Queries, length: int) -> Interaction:
    """What stock models know: the last `length` places, padded on the right, and of the target only its place."""
    size = (queries.end - queries.begin).clamp(max=length)
    step = torch.arange(length)
    inside = step < size[:, None]
    places = queries.log.place.take(queries.visible.take(((queries.end - size)[:, None] + step) * inside)) * inside
    targets = queries.targets
    return Interaction({USER: targets.user, PLACE: targets.place, f"{PLACE}_list": places, "item_length": size})


class Batcher:
    """Turns queries into the batch that a model reads: `Histories` for a `NextPlaceModel`, else windows."""

    def __init__(self, config: Config, dataset: TrainView, model: Any) -> None:
        self.config, self.dataset, self.model = config, dataset, model
        self.flat = getattr(model, "reads_histories", False)
        self.timed = config["target_time"] and getattr(model, "uses_target_time", False)
        self.transform = construct_transform(config)
        self.scoring_size = max(1, min(config["eval_batch_size"], _SCORES_PER_BATCH // dataset.item_num))

    def __call__(self, queries: Queries, run: Tensor | None = None) -> Interaction:
        """A batch for training, where neighbours with the same `run` share a row, or without `run` for scoring."""
        if self.flat:
            new_row = starts(queries.begin if run is None else run)
            histories = Histories.gather(queries, new_row, self.model.history_cap, self.timed)
            return histories.as_interaction(queries.targets.place)
        batch = windows(queries, self.config["MAX_ITEM_LIST_LENGTH"])
        # RecBole's other transforms add random views, which only losses read.
        needed = run is not None or self.config["transform"] == "inverse_itemseq"
        return self.transform(self.dataset, batch) if needed else batch


class TrainLoader:
    """Each train target once an epoch, `train_batch_size` targets a batch, with negatives if the loss needs them."""

    def __init__(self, config: Config, dataset: TrainView, model: Any) -> None:
        self.dataset, self.batcher = dataset, Batcher(config, dataset, model)
        self.queries = dataset.task.queries("train")
        self.shuffle, self.batch_size = config["shuffle"], config["train_batch_size"]
        sampling = config["train_neg_sample_args"]
        self.negatives = 0 if sampling["distribution"] == "none" else sampling["sample_num"]
        if self.negatives:
            self.sampler = RepeatableSampler("train", dataset, sampling["distribution"], sampling["alpha"])

    def __len__(self) -> int:
        return -(-len(self.queries) // self.batch_size)

    def __iter__(self) -> Iterator[Interaction]:
        run = self._runs()
        if self.shuffle:
            run = take(torch.randperm(int(run[-1]) + 1), run)
        run, order = run.sort(stable=True)
        return map(self.batch, order.split(self.batch_size), run.split(self.batch_size))

    def batch(self, index: Tensor, run: Tensor) -> Interaction:
        """The train targets at `index`, of which neighbours with the same `run` share a row."""
        batch = self.batcher(self.queries[index], run)
        if self.negatives:
            drawn = self.sampler.sample_by_user_ids(batch[USER].numpy(), batch[PLACE].numpy(), self.negatives)
            batch = batch if self.batcher.flat else batch.repeat(self.negatives)
            batch[NEGATIVES] = drawn.view(self.negatives, -1).T if self.batcher.flat else drawn
        return batch

    def _runs(self) -> Tensor:
        """Number the runs of a user's consecutive targets that share a row. Their phase is new each epoch."""
        index = torch.arange(len(self.queries))
        if not self.batcher.flat:
            return index
        _, user, size = self.queries.begin.unique_consecutive(return_inverse=True, return_counts=True)
        stride = self.batcher.model.stride(size)
        phase = (torch.rand(len(size)) * stride).long()
        nth, stride = index - take(size.cumsum(0) - size, user) + 1, take(stride, user)
        cut = (nth == 1) | ((nth + take(phase, user)) % stride == 0)
        if self.batcher.model.runs_grow:
            cut |= (nth & (nth - 1) == 0) & (nth < 2 * stride)
        return cut.cumsum(0) - 1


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

    def __init__(self, config: Config, dataset: TrainView, model: Any, split: str) -> None:
        self._dataset, self.batcher = dataset, Batcher(config, dataset, model)
        self.queries = dataset.task.queries(split)
        mode, memo = config["eval_args"]["mode"][split], dataset.task.memo
        if mode != "full" and (split, mode) not in memo:
            memo[split, mode] = _draw_negatives(dataset, self.queries.targets.place, mode)
        self.negatives = memo.get((split, mode))

    def __len__(self) -> int:
        return -(-len(self.queries) // self.batcher.scoring_size)

    def __iter__(self) -> Iterator[tuple[Interaction, Answers]]:
        for index in torch.arange(len(self.queries)).split(self.batcher.scoring_size):
            queries = self.queries[index]
            negatives = None if self.negatives is None else self.negatives[index]
            yield self.batcher(queries), Answers(queries.targets.place, visited_places(queries), negatives)


def _draw_negatives(dataset: TrainView, target: Tensor, mode: str) -> Tensor:
    """Distinct negatives for each target, which depend on the data alone: every model and seed meets the same."""
    count = int(mode[3:])
    popularity = torch.bincount(dataset.inter_feat[PLACE], minlength=dataset.item_num).float()
    weight = popularity if mode.startswith("pop") else (torch.arange(dataset.item_num) > 0).float()
    if count >= (available := int(weight.count_nonzero())):
        raise InputError(f"Evaluation mode {mode} needs over {count} places, and there are {available}. Use mode full.")
    generator = torch.Generator().manual_seed(_NEGATIVES_SEED)
    # Filled in place: small tensors kept from each batch would pin its freed weights in the heap.
    negatives, size = target.new_empty(len(target), count), max(1, _SCORES_PER_BATCH // dataset.item_num)
    for part, drawn in zip(target.split(size), negatives.split(size), strict=True):
        others = weight.repeat(len(part), 1).scatter_(1, part[:, None], 0)
        drawn.copy_(torch.multinomial(others, count, generator=generator))
    return negatives
