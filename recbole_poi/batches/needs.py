"""What a model needs of the loaders and the trainer. They read this, and never look at the model's class."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_poi.batches.plan import Labels, Plan
from recbole_poi.data.histories import Histories


@dataclass(frozen=True)
class Needs:
    """A model declares the first group as its `needs`. The second follows from its base class and the settings."""

    history_cap: int | None = None  # the check-ins that a target sees at most
    # How many consecutive targets share a training row at most, for users with so many targets.
    stride: Callable[[Tensor], Tensor] = torch.ones_like
    rows_grow: bool = False  # a training row holds no more targets than there are check-ins before them
    # In place of those two: histories are cut into blocks of this many check-ins. A row holds the targets whose latest
    # check-in is in one block, and begins for all of them `history_cap` check-ins before that block's end.
    block: int = 0
    target_time: bool = False  # it uses the target's time, where the settings give that
    coordinates: bool = False  # it cannot run on places without them
    pretrain_epochs: int = 0  # between calls of its `set_stage("pretrain")` and `set_stage("finetune")`
    replay: bool = False  # on a GPU, its training step may be recorded once and replayed

    windows: bool = False  # it reads RecBole's padded windows, not `Histories`
    lists: bool = False  # of times, categories and coordinates, beside the window of places
    plan: Callable[[Histories, Labels | None], Plan] | None = None
    negatives: int = 0  # for each train target
