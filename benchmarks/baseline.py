"""The yardstick: a training epoch of unmodified RecBole. This module imports nothing of ours."""

from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from time import perf_counter
from typing import Any


class _Some:
    """The next batches of a loader, as `Trainer._train_epoch` takes them."""

    def __init__(self, batches: Iterator[Any], count: int) -> None:
        self.batches, self.count = batches, count

    def __iter__(self) -> Iterator[Any]:
        return islice(self.batches, self.count)


def stock_epoch(model: str, dataset: str, data_path: str, targets: int, **settings: Any) -> dict[str, float]:
    """Seconds for an epoch of `targets` with RecBole's defaults, loader and trainer.

    Importing RecBole's models turns autograd's anomaly detection on, and it is turned off again.
    """
    import numpy as np
    import torch

    np.__dict__.update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)  # or it does not start
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer

    model_class = getattr(import_module("recbole.model.sequential_recommender"), model)
    torch.autograd.set_detect_anomaly(False)
    columns = {"inter": ["user_id", "item_id", "timestamp"]}
    needed = {"data_path": data_path, "load_col": columns, "train_neg_sample_args": None}
    config = Config(model_class, dataset, config_dict=needed | settings)
    loader = data_preparation(config, create_dataset(config))[0]
    trainer = Trainer(config, model_class(config, loader.dataset).to(config["device"]))
    batches = (batch for _ in range(100) for batch in loader if len(batch) == loader.step or len(loader) == 1)
    count = max(1, round(targets / loader.step))
    trainer._train_epoch(_Some(batches, 1), 0)
    started = perf_counter()
    trainer._train_epoch(_Some(batches, count), 0)
    return {"epoch": perf_counter() - started}
