"""The runs of a comparison, summed up over seeds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.data.task import Task
from recbole_poi.report.tables import as_text
from recbole_poi.runs.folder import RANKS, RunFolder
from recbole_poi.training.significance import paired_p_value, per_target

DECIDING = "ndcg@10"  # the metric of the paired test and the plots
KINDS = ("valid", "test", "test_revisit", "test_new")


@dataclass(frozen=True)
class ComparedRun:
    """One run."""

    label: str
    value: Any  # of the swept setting
    task_label: str
    task: Task
    folder: RunFolder
    outcome: dict[str, Any] | Exception


@dataclass
class Row:
    """One model's runs on one task, a run for each seed."""

    label: str
    entries: list[ComparedRun]

    @property
    def results(self) -> list[dict[str, Any]]:
        return [entry.outcome for entry in self.entries if not isinstance(entry.outcome, Exception)]

    @cached_property
    def gains(self) -> pd.Series:
        """Each test target's share in the deciding metric, averaged over seeds."""
        finished = (entry for entry in self.entries if not isinstance(entry.outcome, Exception))
        ranks = [pd.read_csv(entry.folder.checked(RANKS), usecols=["rank"])["rank"] for entry in finished]
        return pd.concat([per_target(rank, DECIDING) for rank in ranks], axis=1).mean(axis=1)

    def summary(self) -> dict[str, Any]:
        results = self.results
        errors = dict.fromkeys(str(entry.outcome) for entry in self.entries if isinstance(entry.outcome, Exception))
        row: dict[str, Any] = {"model": self.label, "seeds": len(results), "error": "; ".join(errors)}
        if not results:
            return row
        for kind in KINDS:
            for metric in results[0][kind] or ():
                values = pd.Series([result[kind][metric] for result in results])
                row[f"{kind} {metric}"], row[f"{kind} {metric} std"] = values.mean(), values.std()
        return row | {
            "history_cap": results[0]["history_cap"] or "all",
            "epochs": np.mean([len(result["seconds"]["epochs"]) for result in results]),
            "train_seconds": np.mean([sum(result["seconds"]["epochs"]) for result in results]),
            "hit_epoch_limit": any(result["hit_epoch_limit"] for result in results),
            "ignores_target_time": results[0]["target_time"] and not results[0]["uses_target_time"],
        }


class Comparison:
    """`summary` has a row for each task and model, and `runs` one for each run, kind of target and metric."""

    def __init__(self, entries: list[ComparedRun], sweep: str | None, folder: Path) -> None:
        self.entries, self.sweep, self.folder = entries, sweep, folder
        grouped: dict[tuple[str, str], dict[str, Row]] = {}
        for entry in entries:
            label = f"{entry.label}, {sweep}={entry.value}" if sweep else entry.label
            rows = grouped.setdefault((entry.task_label, entry.task.fingerprint), {})
            rows.setdefault(label, Row(label, [])).entries.append(entry)
        # Rows are compared only on the same targets, which a swept or varied filter changes.
        labels = [label for label, _ in grouped]
        self.tasks = {
            label if labels.count(label) == 1 else f"{label}, data {fingerprint[:6]}": list(rows.values())
            for (label, fingerprint), rows in grouped.items()
        }
        self.summary = pd.concat([_summarise(label, rows) for label, rows in self.tasks.items()], ignore_index=True)

    @property
    def failures(self) -> list[ComparedRun]:
        return [entry for entry in self.entries if isinstance(entry.outcome, Exception)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        rows = [
            {"dataset": result["dataset"], "model": entry.label, "seed": result["seed"]}
            | ({self.sweep: entry.value} if self.sweep else {})
            | {"targets": kind, "metric": metric, "value": value, "task": entry.task_label}
            for entry in self.entries
            if not isinstance(result := entry.outcome, Exception)
            for kind in KINDS
            for metric, value in (result[kind] or {}).items()
        ]
        return pd.DataFrame(rows)

    def __str__(self) -> str:
        return f"{as_text(self.summary)}\nReport: {self.folder / 'report.html'}"


def _summarise(task_label: str, rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame([{"task": task_label} | row.summary() for row in rows])
    if (column := f"test {DECIDING}") in table:
        best = rows[table[column].idxmax()]
        user = pd.Series(best.entries[0].task.queries("test").targets.user.numpy())
        table["best"] = [row is best for row in rows]
        table["p_value"] = [
            paired_p_value(row.gains, best.gains, user) if row.results and row is not best else np.nan for row in rows
        ]
    return table
