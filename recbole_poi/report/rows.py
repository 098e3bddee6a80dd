"""The runs of a comparison, and a row's runs summed up over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.data.task import Task
from recbole_poi.errors import InputError, unknown
from recbole_poi.fields import RANK
from recbole_poi.report.measures import Measure
from recbole_poi.runs.folder import RANKS, RunFolder
from recbole_poi.runs.result import about_predictions
from recbole_poi.training.significance import per_target

KINDS = ("valid", "test", "test_revisit", "test_new")


@dataclass(frozen=True)
class RowName:
    label: str
    swept: dict[str, Any] = field(default_factory=dict)  # the swept settings that its model uses
    latex: str | None = None

    @property
    def point(self) -> str:
        return "".join(f", {key}={value}" for key, value in self.swept.items())

    def __str__(self) -> str:
        return self.label + self.point


@dataclass(frozen=True)
class ComparedRun:
    name: RowName
    changed: dict[str, Any]  # its settings that differ from its model's defaults
    task_label: str
    task: Task
    folder: RunFolder
    outcome: dict[str, Any] | Exception

    @property
    def label(self) -> str:
        return self.name.label


def find_reference(names: Sequence[RowName], wanted: str) -> RowName | None:
    """The row that is called so, with or without its swept values, or else in another letter case."""
    for spelled in (str, str.lower):
        found = {str(name): name for name in names if spelled(wanted) in (spelled(str(name)), spelled(name.label))}
        if len(found) > 1 and wanted not in found:
            raise InputError(f"--reference={wanted} fits several rows. Give one of: {'; '.join(found)}.")
        if found:
            return found.get(wanted) or found.popitem()[1]
    return None


def check_reference(tasks: Sequence[Sequence[RowName]], wanted: str) -> None:
    found = [find_reference(names, wanted) for names in tasks]
    if not any(found):
        raise unknown("--reference", wanted, {str(name) for names in tasks for name in names})


@dataclass(eq=False)
class Row:
    """One model's runs on one task, a run for each seed."""

    name: RowName
    entries: list[ComparedRun]

    @property
    def label(self) -> str:
        return str(self.name)

    @property
    def results(self) -> list[dict[str, Any]]:
        return [entry.outcome for entry in self.entries if not isinstance(entry.outcome, Exception)]

    @cached_property
    def _ranks(self) -> list[pd.Series]:
        finished = (entry for entry in self.entries if not isinstance(entry.outcome, Exception))
        return [pd.read_csv(entry.folder.checked(RANKS), usecols=[RANK])[RANK] for entry in finished]

    def gains(self, metric: str) -> pd.Series:
        """Each test target's share in a metric, averaged over seeds."""
        return pd.Series(np.mean([per_target(rank, metric) for rank in self._ranks], axis=0))

    def is_cut(self, measure: Measure) -> bool:
        """Whether it is a file of lists that are too short to give all of this metric."""
        first = self.results[0]
        length = first.get("predictions", {}).get("list_length", np.inf)
        return length < min(measure.depth, first["counts"]["places"])

    def summary(self) -> dict[str, Any]:
        results = self.results
        errors = dict.fromkeys(str(entry.outcome) for entry in self.entries if isinstance(entry.outcome, Exception))
        row: dict[str, Any] = {"model": self.label, "seeds": len(results), "error": "; ".join(errors)}
        if not results:
            return row
        for kind in KINDS:
            for metric in results[0][kind] or ():
                values = [result[kind][metric] for result in results]
                row[f"{kind} {metric}"] = np.mean(values)
                row[f"{kind} {metric} std"] = np.std(values, ddof=1) if values[1:] else np.nan
        row["settings"] = ", ".join(f"{key}={value}" for key, value in self.entries[0].changed.items())
        row["hit_epoch_limit"] = any(result["hit_epoch_limit"] for result in results)
        row["ignores_target_time"] = results[0]["target_time"] and not results[0]["uses_target_time"]
        if listed := results[0].get("predictions"):
            cut = "; ".join(f"{kind} {name}" for kind, names in listed["cut"].items() for name in names)
            about = about_predictions(results[0], with_cut=False)
            return row | {"cut": cut, "missing_targets": listed["missing_targets"], "predictions": about}
        return row | self._costs()

    def _costs(self) -> dict[str, Any]:
        results = self.results
        epochs = [result["seconds"]["epochs"] for result in results]
        return {
            "history_cap": results[0]["history_cap"] or "all",
            "epochs": np.mean([len(each) for each in epochs]),
            "train_seconds": np.mean([sum(each) for each in epochs]),
            "parameters": results[0]["parameters"],
            "epoch_seconds": np.mean(np.concatenate(epochs)) if epochs[0] else np.nan,
            "ranking_seconds": np.mean([result["seconds"]["ranking"] for result in results]),
            "peak_gigabytes": max(result["peak_gigabytes"] for result in results),
            "device": "GPU" if results[0]["device"] == "cuda" else f"CPU × {results[0]['threads']}",
            "shared_machine": any(result["shared_machine"] for result in results),
        }
