"""The rows of a comparison, task by task, each tested against its task's reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_poi.report.breakdowns import breakdown
from recbole_poi.report.measures import Measure
from recbole_poi.report.rows import KINDS, ComparedRun, Row, find_reference
from recbole_poi.report.tables import Section, as_text, sections
from recbole_poi.training.significance import holm, paired_p_value


@dataclass(frozen=True)
class Wishes:
    """What the user has chosen about the tables."""

    reference: str | None
    test_metric: Measure
    table_metrics: list[Measure]


@dataclass(eq=False)
class TaskRows:
    """Rows are compared only on the same targets, which a swept or varied filter changes."""

    label: str
    rows: list[Row]
    wishes: Wishes

    @cached_property
    def finished(self) -> list[Row]:
        return [row for row in self.rows if row.results]

    @cached_property
    def best(self) -> Row | None:
        return max(self.finished, key=lambda row: row.gains(self.wishes.test_metric.key).mean(), default=None)

    @cached_property
    def reference(self) -> Row | None:
        """None if the one that was asked for has no result on this task."""
        if self.wishes.reference is None:
            return self.best
        name = find_reference([row.name for row in self.rows], self.wishes.reference)
        return next((row for row in self.finished if row.name is name), None)

    def tests(self, measure: Measure) -> pd.DataFrame:
        """For each row, the `p_value` of its difference from the reference, and that after Holm's correction."""
        p_value = pd.Series(np.nan, range(len(self.rows)))
        if reference := self.reference:
            user, against = (
                pd.Series(reference.entries[0].task.queries("test").targets.user.numpy()),
                reference.gains(measure.key),
            )
            for index, row in enumerate(self.rows):
                # A lower bound says nothing about a difference.
                if row.results and row is not reference and not (row.is_cut(measure) or reference.is_cut(measure)):
                    p_value[index] = paired_p_value(row.gains(measure.key), against, user)
        return pd.DataFrame({"p_value": p_value, "p_holm": holm(p_value)})

    def summary(self) -> pd.DataFrame:
        table = pd.DataFrame([{"task": self.label} | row.summary() for row in self.rows])
        table["best"] = [row is self.best for row in self.rows]
        table["reference"] = [row is self.reference for row in self.rows]
        return table.join(self.tests(self.wishes.test_metric))


class Comparison:
    """`summary` has a row for each task and model, and `runs` one for each run, kind of target and metric."""

    def __init__(self, entries: list[ComparedRun], swept: Sequence[str], wishes: Wishes, folder: Path) -> None:
        self.entries, self.swept, self.wishes, self.folder = entries, swept, wishes, folder
        grouped: dict[tuple[str, str], dict[str, Row]] = {}
        for entry in entries:
            rows = grouped.setdefault((entry.task_label, entry.task.fingerprint), {})
            rows.setdefault(str(entry.name), Row(entry.name, [])).entries.append(entry)
        labels = [label for label, _ in grouped]
        self.tasks = [
            TaskRows(label if labels.count(label) == 1 else f"{label}, data {data[:6]}", list(rows.values()), wishes)
            for (label, data), rows in grouped.items()
        ]
        self.summary = pd.concat([task.summary() for task in self.tasks], ignore_index=True)

    @property
    def failures(self) -> list[ComparedRun]:
        return [entry for entry in self.entries if isinstance(entry.outcome, Exception)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        rows = [
            {"dataset": result["dataset"], "model": entry.label, "seed": result["seed"]}
            | {key: entry.name.swept.get(key) for key in self.swept}
            | {"targets": kind, "metric": metric, "value": value, "task": entry.task_label}
            for entry in self.entries
            if not isinstance(result := entry.outcome, Exception)
            for kind in KINDS
            for metric, value in (result[kind] or {}).items()
        ]
        table = pd.DataFrame(rows, dtype=object)  # or a blank would turn a setting's whole numbers into floats
        return table.astype({name: table[name].infer_objects().dtype for name in table if table[name].notna().all()})

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """A row for each task, model, group of test targets and metric."""
        measures = [self.wishes.test_metric, *self.wishes.table_metrics]
        parts = [breakdown(task.label, task.finished, measures) for task in self.tasks if task.finished]
        return pd.concat(parts, ignore_index=True)

    def sections(self) -> list[Section]:
        return list(sections(self.summary, self.wishes.test_metric.title))

    def __str__(self) -> str:
        return f"{as_text(self.sections())}\nReport: {self.folder / 'report.html'}"
