"""A comparison's summary as tables for the terminal, Markdown and HTML."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from recbole.evaluator import smaller_metrics

from recbole_poi.printing import one_line, printable
from recbole_poi.report.breakdowns import BREAKDOWNS

_TITLES = {
    "test": "Test",
    "test_revisit": "Test, revisits",
    "test_new": "Test, new places, ranked among those that the user has not visited",
    "valid": "Valid",
}
_FLAGS = {
    "hit_epoch_limit": "Hit the epoch limit",
    "ignores_target_time": "Cannot use the target's time",
}
LEGEND = (
    "Mean ± standard deviation over seeds. p: a paired test with users as the unit. Holm: that p, corrected for the "
    "number of rows. History: the check-ins that a model sees at most. Ranking: all test targets. Peak GB: the main "
    "memory of the whole process."
)


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    of_words: bool = False  # and not of figures

    @classmethod
    def of(cls, title: str, columns: dict[str, list[Cell]], of_words: bool = False) -> ReportTable:
        return cls(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], of_words)


@dataclass(frozen=True)
class Section:
    task: str
    tables: list[ReportTable]
    notes: list[str]


def sections(summary: pd.DataFrame, test_metric: str) -> Iterator[Section]:
    for task, rows in summary.groupby("task", sort=False):
        rows = rows.assign(model=rows["model"].map(one_line))
        notes = [f"{row.model} failed: {printable(row.error)}" for row in rows.itertuples() if row.error]
        rows = rows[rows["seeds"] > 0].dropna(axis=1, how="all")
        tables = [_metric_table(rows, kind) for kind in _TITLES if f"{kind} mrr" in rows]
        if "parameters" in rows:
            tables.append(_efficiency_table(rows[rows["parameters"].notna()]))
        if len(rows) and len(changed := rows[rows["settings"] != ""]):
            columns = {"model": _cells(changed["model"]), "settings": _cells(changed["settings"].map(one_line))}
            tables.append(ReportTable.of("Settings that differ from the defaults", columns, of_words=True))
        yield Section(task, tables, notes + _notes(rows, test_metric))


def _notes(rows: pd.DataFrame, test_metric: str) -> list[str]:
    notes = []
    if len(rows) > 1:
        reference = rows["model"][rows["reference"]].tolist()
        tested = f"p tests {test_metric} against {reference[0]}." if reference else ""
        notes.append(tested or "The reference has no result here, so nothing is tested.")
    for flag, note in _FLAGS.items():
        if flag in rows and (flagged := rows["model"][rows[flag].eq(True)]).size:
            notes.append(f"{note}: {'; '.join(flagged)}.")
    if "predictions" in rows:
        notes += map(one_line, rows["predictions"].dropna())
        if (rows["cut"].fillna("") != "").any():
            notes.append("(cut): the lists are too short for this metric, so the figure is a lower bound.")
    if "shared_machine" in rows and rows["shared_machine"].eq(True).any():
        notes.append(
            "Runs that shared the machine with others may have been slower than alone. --jobs=1 times them alone."
        )
    return notes


def _cells(values: Any, form: str = "{}") -> list[Cell]:
    return [Cell("" if pd.isna(value) else form.format(value)) for value in values]


def _p_cells(values: Any) -> list[Cell]:
    return [Cell("" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}") for p in values]


def _metric_table(rows: pd.DataFrame, kind: str) -> ReportTable:
    rows = rows[rows[f"{kind} mrr"].notna()]
    blank = pd.Series(float("nan"), rows.index)
    cut = [text.split("; ") if isinstance(text, str) else [] for text in rows.get("cut", blank)]
    columns = {"model": _cells(rows["model"])}
    for name in (name for name in rows if re.fullmatch(rf"{kind} \S+", name)):
        metric = name.split()[1]
        best = rows[name].min() if metric.split("@")[0] in smaller_metrics else rows[name].max()
        columns[metric] = [
            Cell(
                "" if pd.isna(mean) else f"{mean:.4f}" + f" ± {std:.4f}" * pd.notna(std) + " (cut)" * (name in short),
                mean == best and len(rows) > 1,
            )
            for mean, std, short in zip(rows[name], rows.get(f"{name} std", blank), cut, strict=True)
        ]
    if kind == "test":
        columns |= {"p": _p_cells(rows.get("p_value", blank)), "Holm": _p_cells(rows.get("p_holm", blank))}
        columns |= {"history": _cells(rows.get("history_cap", blank).map(_whole)), "seeds": _cells(rows["seeds"])}
    return ReportTable.of(_TITLES[kind], columns)


def _whole(value: Any) -> Any:
    """A blank beside them has made whole numbers floats."""
    return f"{value:.0f}" if isinstance(value, float) and pd.notna(value) else value


def _efficiency_table(rows: pd.DataFrame) -> ReportTable:
    limits = zip(rows["epochs"], rows["hit_epoch_limit"], strict=True)
    columns = {
        "model": _cells(rows["model"]),
        "parameters": _cells(rows["parameters"], "{:,.0f}"),
        "epochs": [Cell(f"{epochs:.3g}" + " (limit)" * bool(limit)) for epochs, limit in limits],
        "s an epoch": _cells(rows.get("epoch_seconds", [None] * len(rows)), "{:.2f}"),
        "training s": _cells(rows["train_seconds"], "{:.1f}"),
        "ranking s": _cells(rows["ranking_seconds"], "{:.2f}"),
        "peak GB": _cells(rows["peak_gigabytes"], "{:.2f}"),
        "ran on": _cells(rows["device"] + rows["shared_machine"].map({True: ", shared", False: ""})),
    }
    return ReportTable.of("Efficiency", columns)


def breakdown_tables(breakdown: pd.DataFrame, metric: str, title: str) -> Iterator[ReportTable]:
    """Of one task and metric: each figure with its standard error."""
    for name, table in breakdown[breakdown["metric"] == metric].groupby("breakdown", sort=False):
        columns = {"model": _cells(map(one_line, table["model"].unique()))}
        for (group, targets), rows in table.groupby(["group", "targets"], sort=False):
            columns[f"{group} (n={targets:,})"] = [
                Cell(
                    f"{row.value:.3f}"
                    + f" ± {row.standard_error:.3f}" * pd.notna(row.standard_error)
                    + " (cut)" * row.cut,
                    row.value == rows["value"].max() and len(rows) > 1,
                )
                for row in rows.itertuples()
            ]
        yield ReportTable.of(f"{title} by {BREAKDOWNS[name][1]}", columns)


def spelled(table: ReportTable, escape: Callable[[str], str], best: str) -> list[list[str]]:
    body = [[(best if cell.best else "%s") % escape(cell.text) for cell in row] for row in table.rows]
    return [[escape(name) for name in table.header], *body]


def as_text(found: Sequence[Section]) -> str:
    lines = []
    for section in found:
        lines += [section.task, "=" * len(section.task)]
        for table in section.tables:
            rows, align = spelled(table, str, "*%s"), str.ljust if table.of_words else str.rjust
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            aligned = ([row[0].ljust(widths[0]), *map(align, row[1:], widths[1:], strict=True)] for row in rows)
            lines += [table.title, *("  ".join(row).rstrip() for row in aligned), ""]
        lines += [*section.notes, ""] if section.notes else []
    return "\n".join([*lines, f"* marks the best. {LEGEND}"])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]|&]|<(?!\d)|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def markdown_table(table: ReportTable) -> str:
    header, *body = spelled(table, _markdown_text, "**%s**")
    rule = ["---", *["---" if table.of_words else "---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def as_markdown(found: Sequence[Section]) -> str:
    blocks = []
    for section in found:
        blocks.append(f"## {_markdown_text(section.task)}")
        blocks += [f"{table.title}\n\n{markdown_table(table)}" for table in section.tables]
        blocks += map(_markdown_text, section.notes)
    return "\n\n".join([*blocks, LEGEND]) + "\n"
