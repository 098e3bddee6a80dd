"""A comparison's summary as tables for the terminal, Markdown, LaTeX and HTML."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd
from recbole.evaluator import smaller_metrics

from recbole_poi.printing import one_line, printable

_TITLES = {
    "test": "Test",
    "test_revisit": "Test, revisits",
    "test_new": "Test, new places, ranked among those that the user has not visited",
    "valid": "Valid",
}
LEGEND = (
    "Mean ± standard deviation over seeds. p: paired test of test ndcg@10 against the best model, with users as the "
    "unit. History: the check-ins that a model sees at most."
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


@dataclass(frozen=True)
class Section:
    task: str
    tables: list[ReportTable]
    notes: list[str]


def sections(summary: pd.DataFrame) -> Iterator[Section]:
    for task, rows in summary.groupby("task", sort=False):
        rows = rows.assign(model=rows["model"].map(one_line))
        notes = [f"{row.model} failed: {printable(row.error)}" for row in rows.itertuples() if row.error]
        rows = rows[rows["seeds"] > 0].dropna(axis=1, how="all")
        for flag, note in (
            ("hit_epoch_limit", "Hit the epoch limit"),
            ("ignores_target_time", "Cannot use the target's time"),
        ):
            if len(rows) and (flagged := rows["model"][rows[flag].astype(bool)]).size:
                notes.append(f"{note}: {'; '.join(flagged)}.")
        yield Section(task, [metric_table(rows, kind) for kind in _TITLES if f"{kind} mrr" in rows], notes)


def metric_table(rows: pd.DataFrame, kind: str, details: bool = True) -> ReportTable:
    columns = {"model": [Cell(label) for label in rows["model"]]}
    for name in (name for name in rows if re.fullmatch(rf"{kind} \S+", name)):
        metric, spread = name.split()[1], rows.get(f"{name} std", rows[name] * float("nan"))
        best = rows[name].min() if metric.split("@")[0] in smaller_metrics else rows[name].max()
        columns[metric] = [
            Cell(f"{mean:.4f}" + (f" ± {std:.4f}" if pd.notna(std) else ""), mean == best and len(rows) > 1)
            for mean, std in zip(rows[name], spread, strict=True)
        ]
    if kind == "test":
        p_values = rows.get("p_value", [float("nan")] * len(rows))
        columns["p"] = [Cell("" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}") for p in p_values]
        columns["history"] = [Cell(str(cap)) for cap in rows["history_cap"]]
        columns["seeds"] = [Cell(str(seeds)) for seeds in rows["seeds"]]
        columns["epochs"] = [
            Cell(f"{epochs:.3g}" + " (limit)" * bool(limit))
            for epochs, limit in zip(rows["epochs"], rows["hit_epoch_limit"], strict=True)
        ]
        if details:
            columns["training s"] = [Cell(f"{seconds:.1f}") for seconds in rows["train_seconds"]]
    return ReportTable(_TITLES[kind], list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _spelled(table: ReportTable, escape: Callable[[str], str], best: str) -> list[list[str]]:
    body = [[(best if cell.best else "%s") % escape(cell.text) for cell in row] for row in table.rows]
    return [[escape(name) for name in table.header], *body]


def as_text(summary: pd.DataFrame) -> str:
    lines = []
    for section in sections(summary):
        lines += [section.task, "=" * len(section.task)]
        for table in section.tables:
            rows = _spelled(table, str, "*%s")
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            aligned = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
            lines += [table.title, *aligned, ""]
        lines += [*section.notes, ""] if section.notes else []
    return "\n".join([*lines, f"* marks the best. {LEGEND}"])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]|&]|<(?!\d)|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def markdown_table(table: ReportTable) -> str:
    header, *body = _spelled(table, _markdown_text, "**%s**")
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def as_markdown(summary: pd.DataFrame) -> str:
    blocks = []
    for section in sections(summary):
        blocks.append(f"## {_markdown_text(section.task)}")
        blocks += [f"{table.title}\n\n{markdown_table(table)}" for table in section.tables]
        blocks += map(_markdown_text, section.notes)
    return "\n\n".join([*blocks, LEGEND]) + "\n"


_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "<": "$<$"}
_LATEX |= {">": "$>$", "²": "$^2$", "|": "$|$", "[": "{[}"} | {sign: "\\" + sign for sign in "&%$#_{}"}


def as_latex(summary: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))

    lines = [r"% Needs \usepackage{booktabs}."]
    for section in sections(summary):
        for table in section.tables:
            header, *body = (" & ".join(row) + r" \\" for row in _spelled(table, escape, r"\textbf{%s}"))
            caption = escape(" ".join([f"{table.title}: {section.task}.", *section.notes]))
            lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
            lines += [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\toprule", header, r"\midrule"]
            lines += [*body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
