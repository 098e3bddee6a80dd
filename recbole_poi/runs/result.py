"""What a run measured, and how it is shown."""

from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from recbole_poi import __version__
from recbole_poi.data.prepare import removed_by_filter
from recbole_poi.data.protocols import OUT_OF_ORDER
from recbole_poi.data.targets import about_test_targets
from recbole_poi.data.task import Task
from recbole_poi.fields import RANK, USER
from recbole_poi.models.build import build_model
from recbole_poi.models.resolve import resolve
from recbole_poi.settings.merge import Settings
from recbole_poi.settings.schema import STANDARD_METRICS
from recbole_poi.training.ranking import Ranks
from recbole_poi.training.significance import per_target, standard_errors
from recbole_poi.training.trainer import POITrainer

BASELINES = ("UserFrequency", "UserMarkov")
TEST_TABLES = ("test", "test_revisit", "test_new")
_MEASURING = ("metrics", "topk", "tail_ratio", "eval_args", "use_gpu", "gpu_id")

_baselines: WeakKeyDictionary[Task, dict[tuple[str, str], dict[str, Any]]] = WeakKeyDictionary()


class RunResult(dict[str, Any]):
    """The contents of `result.json`, and the run's `folder`. Printing it gives the results table."""

    def __init__(self, values: dict[str, Any], folder: Path) -> None:
        super().__init__(values)
        self.folder = folder

    def table(self) -> pd.DataFrame:
        """The metrics, with a row for each kind of target and each of the model and the baselines."""
        models = {self["model"]: self, **self["baselines"]}
        rows = {
            (split, name): tables[split]
            for split in ("valid", *TEST_TABLES)
            for name, tables in models.items()
            if tables.get(split)
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["targets", "model"])

    def __str__(self) -> str:
        counts, seconds = self["counts"], self["seconds"]
        sizes = {"valid": counts["valid"], "test": counts["test"], "test_revisit": self["test_revisits"]}
        sizes["test_new"] = counts["test"] - self["test_revisits"]
        table = self.table().rename(lambda split: f"{split} ({sizes[split]:,})", level=0).rename_axis([None, None])
        lines = [
            f"{self['model']}{_origin(self)} on {task_label(self)}",
            "{checkins:,} check-ins, {users:,} users, {places:,} places. ".format(**counts)
            + removed_by_filter(self["filter_removed"]),
            "Targets: {train:,} train, {valid:,} valid, {test:,} test. ".format(**counts)
            + "Test targets whose user is not in train: {user:,}; whose place is not: {place:,}.".format(
                **self["test_not_in_train"]
            ),
            "",
            table.to_string(float_format="{:.4f}".format),
            "",
            "test_new ranks each new place among those that its user has not visited.",
        ]
        if (error := self["test_standard_error"]["ndcg@10"]) is not None:
            lines[-1] += f" Standard error of test ndcg@10: {error:.4f}."
        if "predictions" in self:
            lines.append(about_predictions(self))
        if seconds["epochs"]:
            limit = " It reached the epoch limit, and may gain from more --epochs." if self["hit_epoch_limit"] else ""
            mean = sum(seconds["epochs"]) / len(seconds["epochs"])
            lines.append(f"Best epoch: {self['best_epoch']} of {len(seconds['epochs'])}, {mean:.1f} s each.{limit}")
        if self["target_time"] and not self["uses_target_time"]:
            lines.append(f"{self['model']} cannot use the target's time, and neither can the baselines.")
        elif self["target_time"]:
            lines.append("The baselines cannot use the target's time.")
        if OUT_OF_ORDER in self["protocol_detail"]:
            lines.append(
                "This split is not in time order. Train queries see train check-ins only, but the model has trained on "
                "check-ins that come after some of the same user's test targets."
            )
        if self["sampled_softmax"]:
            lines.append("Training used a sampled softmax, for a large catalogue.")
        if self["refit"]:
            lines.append("These figures are the held-out model's. `recommend` uses the one refitted on all check-ins.")
        return "\n".join([*lines, f"Run folder: {self.folder}"])


def _origin(result: dict[str, Any]) -> str:
    if not (start := result.get("init_from")):
        return ""
    how = "started from" if result["seconds"]["epochs"] else "untrained here, with"
    return f" ({how} the weights of a run on {start['dataset']})"


def about_predictions(result: dict[str, Any], with_cut: bool = True) -> str:
    found = result["predictions"]
    words = f"{found['file']} lists up to {found['list_length']:,} places."
    words += f" Targets without a list, which count as misses: {found['missing_targets']:,}."
    cut = "; ".join(f"{kind} {', '.join(names)}" for kind, names in found["cut"].items() if names)
    if cut and with_cut:
        words += f" These are cut at the lists' end, so they are lower bounds: {cut}."
    return words


def task_label(result: dict[str, Any]) -> str:
    """The data set and everything that decides which figures are comparable."""
    parts = [result["dataset"] + (" (synthetic data)" if result["synthetic"] else "")]
    parts.append(f"protocol {result['protocol_detail']}")
    if result["history_scope"] != "all":
        parts.append(f"history_scope {result['history_scope']}")
    if result["target_time"]:
        parts.append("target_time: the target's time is given")
    if sampled := {split: mode for split, mode in result["ranking"].items() if mode != "full"}:
        parts.append("sampled evaluation (" + ", ".join(f"{split} {mode}" for split, mode in sampled.items()) + ")")
    return ", ".join(parts)


def describe_task(settings: Settings, task: Task) -> dict[str, Any]:
    return {
        "dataset": settings["dataset"],
        "synthetic": task.city.record.get("synthetic", False),
        "protocol": task.protocol.name,
        "protocol_detail": str(task.protocol),
        "target_time": settings["target_time"],
        "history_scope": settings["history_scope"],
        "ranking": settings["eval_args"]["mode"],
        "fingerprint": task.fingerprint,
        "counts": task.counts,
        "filter_removed": task.city.record["filter_removed"],
    }


def measure_test(trainer: POITrainer, settings: Settings) -> tuple[dict[str, Any], pd.DataFrame]:
    """Rank the test targets. Returns all of a result that does not depend on how training went, and the ranks."""
    task, model, started = trainer.built.task, trainer.model, perf_counter()
    tables = trainer.measure("test")
    seconds = perf_counter() - started
    ranks = ranks_table(task, trainer.eval_collector.ranks)
    return describe_test(settings | {"threads": trainer.threads}, task, tables, ranks) | {
        "history_cap": trainer.needs.history_cap,
        "parameters": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
        "uses_target_time": trainer.needs.target_time,
        "sampled_softmax": trainer.trains and getattr(model, "sampled_softmax", False),
        "device": trainer.device.type,
        "seconds": {"ranking": seconds},
    }, ranks


def describe_test(settings: Settings, task: Task, tables: dict[str, Any], ranks: pd.DataFrame) -> dict[str, Any]:
    """The part of a result that is the same for a model and for a file of predictions."""
    shares = pd.DataFrame({name: per_target(ranks[RANK], name) for name in STANDARD_METRICS})
    errors = standard_errors(shares, ranks[USER])
    return {
        "model": settings["model"],
        **describe_task(settings, task),
        "seed": settings["seed"],
        "refit": settings["refit"],
        "versions": {"recbole_poi": __version__}
        | {name: version(name) for name in ("recbole", "torch", "numpy", "pandas")},
        "test_revisits": int(ranks["revisit"].sum()),
        "test_not_in_train": task.not_in_train("test"),
        **tables,
        "test_standard_error": {name: None if pd.isna(error) else error for name, error in errors.items()},
        "baselines": {name: _baseline(name, settings, task) for name in BASELINES if name != settings["model"]},
    }


def ranks_table(task: Task, ranks: Ranks) -> pd.DataFrame:
    table = about_test_targets(task)
    table.insert(3, RANK, ranks["rank"].numpy())
    table.insert(4, "revisit", ranks["revisit"].numpy().astype(int))
    return table


def counting_trainer(name: str, settings: Settings, task: Task) -> POITrainer:
    """That of a counting baseline, which measures as these settings say."""
    resolved = resolve({"model": name} | {key: settings[key] for key in (*_MEASURING, "threads")}, stored=True)
    return POITrainer.of(build_model(resolved, task, blank=True))


def _baseline(name: str, settings: Settings, task: Task) -> dict[str, Any]:
    key, measured = (name, str([settings[key] for key in _MEASURING])), _baselines.setdefault(task, {})
    if key not in measured:
        measured[key] = counting_trainer(name, settings, task).measure("test")
    return measured[key]
