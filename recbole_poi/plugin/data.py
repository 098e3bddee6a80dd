"""RecBole's `create_dataset` and `data_preparation`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch

from recbole_poi.batches.batcher import Batcher
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.data.prepare import Tasks
from recbole_poi.data.task import Task
from recbole_poi.data.train_view import TrainView
from recbole_poi.fields import SPLITS
from recbole_poi.models.base import check_dataset
from recbole_poi.models.build import BuiltModel, build_model, needs_of, set_batch_size
from recbole_poi.plugin.config import Config, checked

# Kept apart from the view, so that no model can reach a held-out check-in through it.
_tasks: WeakKeyDictionary[TrainView, Task] = WeakKeyDictionary()


def create_dataset(config: Config) -> TrainView:
    """The data set, filtered and split. It knows every user and place, and holds the train check-ins only."""
    task = Tasks({}).get(checked(config).settings)
    return known_as(TrainView(config, task), task)


def known_as(view: TrainView, task: Task) -> TrainView:
    _tasks[view] = task
    return view


def data_preparation(config: Config, dataset: TrainView) -> tuple[Split, Split, Split]:
    """The train, valid and test targets."""
    check_dataset(dataset)
    task = _tasks[dataset]
    task.check_trainable()
    set_batch_size(checked(config), task)
    train, valid, test = (Split(config, dataset, task, name) for name in SPLITS)
    return train, valid, test


class Split:
    """The targets of one split. A trainer batches them for its model. Iterating gives RecBole's usual batches."""

    def __init__(self, config: Config, dataset: TrainView, task: Task, name: str) -> None:
        self.config, self.task, self.name = config, task, name
        self.dataset = self._dataset = dataset

    def for_model(self, model: Any, config: Config | None = None) -> BuiltModel:
        return BuiltModel(config or self.config, model, self.dataset, self.task)

    def __len__(self) -> int:
        size = self.config["train_batch_size"] if self.name == "train" else self._batcher.scoring_size
        return -(-self.task.counts[self.name] // size)

    def __iter__(self) -> Iterator[Any]:
        if self.name == "train":
            yield from TrainLoader(self._batcher)
            return
        queries = self.task.queries(self.name)
        for index in torch.arange(len(queries)).split(self._batcher.scoring_size):
            yield (
                self._batcher.interaction(queries[index]),
                None,
                torch.arange(len(index)),
                queries.targets.place[index],
            )

    @cached_property
    def _batcher(self) -> Batcher:
        """Only a model knows its needs, and a loop of the user's own does not show us theirs. So we build another."""
        needs = needs_of(build_model(self.config.settings, self.task).model, self.config)
        return Batcher(self.config, self.dataset, replace(needs, plan=None))
