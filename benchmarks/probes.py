"""Single measurements of this package. `speed` runs each in a process of its own."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import recbole_poi
from recbole_poi.conversion.synthetic import synthetic_city

Figures = dict[str, float]
_ROUNDS = 9
_WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "unique_consecutive", "masked_select", "bincount"}


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return median(times)


def in_turn(*works: tuple[Callable[[], Any], int]) -> list[float]:
    """The median seconds of each (work, repeats). They take turns, so that a shared machine's slow spells meet all."""
    rounds = [[seconds(work, repeats) for work, repeats in works] for _ in range(_ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]


def _trainer(**asked: Any) -> tuple[Any, Any]:
    from recbole_poi.batches.train_loader import TrainLoader
    from recbole_poi.data.prepare import Tasks
    from recbole_poi.models.resolve import resolve
    from recbole_poi.runs.model_run import ModelRun

    settings = resolve({"show_progress": False} | asked)
    trainer = ModelRun(settings, Tasks({}).get(settings)).trainer
    return trainer, TrainLoader(trainer.built.batcher)


def generate(dataset: str, data_path: str, shapes: list[tuple[int, int, int]]) -> Figures:
    """A synthetic city with a group of users for each (users, places, check-ins)."""
    groups = [synthetic_city(*shape, seed=7) for shape in shapes]
    table = pd.concat(
        [group.assign(user=f"g{index}" + group["user"].astype(str)) for index, group in enumerate(groups)]
    )
    return {"checkins": recbole_poi.convert(table, dataset, data_path, overwrite=True).checkins}


def node2vec(**asked: Any) -> Figures:
    trainer, _ = _trainer(model="S2GRec", **asked)
    trainer.config["data_path"] = "nowhere/nothing"  # so no cache
    return {"seconds": seconds(lambda: trainer.model.prepare(trainer.built.view))}


def authors_epoch(model: str, **asked: Any) -> Figures:
    from recbole_poi.files import PROPERTIES
    from recbole_poi.host import torch_threads
    from recbole_poi.settings.text import shipped_settings

    theirs = shipped_settings(PROPERTIES / f"paper/{model}.yaml") | {"train_batch_size": 512}
    trainer, loader = _trainer(model=model, **theirs, **asked)
    with torch_threads(1):
        return {"seconds": seconds(lambda: trainer._pass(loader, "", False)), "targets": len(loader.queries)}


def operators(**asked: Any) -> Figures:
    """The operator calls of one step on a padded plan, and those at which a GPU makes the host wait."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    from recbole_poi.batches.cutting import Capacities

    calls: Counter[str] = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = function.overloadpacket.__name__, kwargs or {}
            masked = name in ("index", "index_put_") and any(i is not None and i.dtype == torch.bool for i in args[1])
            unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
            calls.update(calls=not function.is_view, waits=name in _WAITING or masked or unsized)
            return function(*args, **kwargs)

    trainer, loader = _trainer(**asked)
    loader.padding = Capacities()
    batch = next(iter(loader))
    trainer.step(batch)
    with Counting():
        trainer.step(batch)
    return {"calls": int(calls["calls"]), "waits": int(calls["waits"]), "steps": len(loader)}


def recommending(run_dir: str, **asked: Any) -> Figures:
    """Beside one `full_sort_predict` of one row by stock SASRec."""
    import torch

    trainer, _ = _trainer(model="SASRec", **asked)
    test = trainer.built.loader("test")
    row = test.batcher.for_scoring(test.queries[torch.tensor([0])]).to(trainer.device)
    recommender = recbole_poi.load(run_dir)
    users = iter(recommender.users * 200)
    sasrec, one, everyone = in_turn(
        (torch.no_grad()(lambda: trainer.model.eval().full_sort_predict(row).cpu()), 50),
        (lambda: recommender.recommend(next(users)), 20),
        (recommender.recommend, 1),
    )
    return {"sasrec": sasrec, "one": one, "all": everyone / len(recommender.users)}


def overhead(command: str, **asked: Any) -> Figures:
    """The time of `compare` or `tune`, and the part of it spent training and evaluating."""
    from recbole_poi.training.trainer import POITrainer

    function, spent = getattr(recbole_poi, command), []

    def timed(method: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            started = perf_counter()
            result = method(*args, **kwargs)
            spent.append(perf_counter() - started)
            return result

        return call

    POITrainer._pass, POITrainer._measure = timed(POITrainer._pass), timed(POITrainer._measure)
    return {"all": seconds(lambda: function(**asked, jobs=1, show_progress=False)), "runs": sum(spent)}


def snap_file(path: str, rows: int) -> Figures:
    """As many users and places per row as SNAP's Gowalla, spread over North America and Europe."""
    random = np.random.default_rng(0)
    place = (rows // 5 * random.random(rows) ** 2).astype(int)
    north, east = random.uniform(32, 48, rows // 5), random.uniform(-115, -82, rows // 5)
    east[::3], north[::3] = random.uniform(0, 30, len(east[::3])), random.uniform(45, 52, len(east[::3]))
    time = np.datetime_as_string(
        random.integers(1_235_000_000, 1_288_000_000, rows).astype("datetime64[s]"), timezone="UTC"
    )
    columns = [
        np.sort(random.integers(rows // 60, size=rows)),
        time,
        north.round(10)[place],
        east.round(10)[place],
        place,
    ]
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep="\t", header=False, index=False)
    return {"bytes": Path(path).stat().st_size}


def pandas_copy(path: str) -> Figures:
    return {"seconds": seconds(lambda: pd.read_csv(path, sep="\t", header=None).to_csv("copy", sep="\t", index=False))}


def converting(path: str) -> Figures:
    return {"seconds": seconds(lambda: recbole_poi.convert(path, "snap", "converted", overwrite=True))}
