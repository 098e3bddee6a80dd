"""A run whose model is a file of predictions: it has figures and ranks, and no weights."""

from time import perf_counter
from typing import Any

import torch

from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.files import write_csv, write_json
from recbole_poi.models import registry
from recbole_poi.runs import folder as names
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.lists import MISSED, Lists
from recbole_poi.runs.result import counting_trainer, describe_test, ranks_table
from recbole_poi.settings.merge import Settings
from recbole_poi.training.ranking import Metrics, Ranks


class PredictionsRun:
    """Constructing it checks the file. It writes nothing until it is executed."""

    def __init__(self, settings: Settings, task: Task, started: float | None, model: registry.Model) -> None:
        self.started = started or perf_counter()
        self.settings, self.task, self.model = settings, task, model
        task.check_trainable()
        (file,) = model.files
        if settings["refit"]:
            raise InputError(f"--refit trains a model again, and {file.name} holds predictions. Leave it out.")
        if (mode := settings["eval_args"]["mode"]["test"]) != "full":
            raise InputError(f"{file.name} holds lists, which cannot rank the negatives of {mode}. Use mode full.")
        self.trainer = counting_trainer("Popular", settings, task)  # for its evaluator
        if self.trainer.eval_collector.register.need("rec.items") or "gauc" in settings["metrics"]:
            raise InputError(f"{file.name} gives only metrics of the target's rank, such as Recall. Change --metrics.")
        self.lists = Lists.read(file, task)

    def execute(self, folder: RunFolder, restart: bool = True, test: bool = True) -> dict[str, Any]:
        ranks, evaluator, data = (
            self.lists.ranks(self.task),
            self.trainer.evaluator,
            self.trainer.eval_collector.data_struct,
        )
        data.set("ranks", ranks)
        tables: dict[str, Metrics | None] = {"test": evaluator.evaluate(data)}
        tables |= {f"test_{kind}": table for kind, table in evaluator.by_kind(data).items()}
        table, longest = ranks_table(self.task, ranks), int(self.lists.rank.max())
        table["rank"] = table["rank"].astype("Int64").mask(table["rank"] == MISSED)
        result: dict[str, Any] = describe_test(self.settings, self.task, tables, table) | {
            "model": self.model.label,
            "predictions": {
                "file": self.model.files[0].name,
                "missing_targets": int((ranks["listed"] == 0).sum()),
                "list_length": longest,
                "cut": _cut(tables, ranks, longest),
            },
            **dict.fromkeys(("valid", "history_cap", "parameters", "device", "best_epoch", "peak_gigabytes")),
            **dict.fromkeys(("sampled_softmax", "hit_epoch_limit", "cuda_graphs"), False),
            "uses_target_time": self.settings["target_time"],
            "curve": [],
            "seconds": {"epochs": [], "total": perf_counter() - self.started},
        }
        folder.settle()
        folder.start(self.settings, self.task, self.model.code)
        write_csv(folder.newest / names.RANKS, table)
        write_json(folder.newest / names.RESULT, result)
        folder.finish()
        return result


def _cut(tables: dict[str, Metrics | None], ranks: Ranks, longest: int) -> dict[str, list[str]]:
    """In each table, the metrics that look further down than the lists reach, and so are only lower bounds.

    Among unvisited places a list reaches less far.
    """
    missed_new = ~ranks["revisit"] & (ranks["rank"] == MISSED) & (ranks["listed"] > 0)
    reach_new = torch.cat([ranks["new_listed"][missed_new], torch.tensor([longest])]).min()
    places = int(ranks["candidates"][0])
    return {
        kind: [
            name
            for name in table or ()
            if longest < places
            and float(name.partition("@")[2] or "inf") > (reach_new if kind == "test_new" else longest)
        ]
        for kind, table in tables.items()
    }
