"""`paper.tex`: one table with the tasks side by side, sized for a two-column page."""

from dataclasses import dataclass

import numpy as np

from recbole_poi.report.comparison import Comparison, TaskRows
from recbole_poi.report.latex import escape, line
from recbole_poi.report.measures import Measure
from recbole_poi.report.rows import Row, RowName

_STARS = (0.05, 0.01, 0.001)
_DECIMALS = 4
# In points, for LaTeX's `article` with `twocolumn`, whose page is narrower than most conferences'.
_COLUMN, _PAGE, _HEIGHT, _GAP = 229, 469, 470, 2.5
_SIZES = {r"\small": 9, r"\footnotesize": 8, r"\scriptsize": 7}
_EM_PER_SIGN, _EM_PER_STAR, _EM_PER_LINE = 0.56, 0.45, 1.22


@dataclass(frozen=True)
class _Column:
    measure: Measure
    figures: dict[str, str]  # by the row's label
    marks: dict[str, str]
    improvement: tuple[str, str]  # with its mark

    @property
    def stars(self) -> int:
        """The room that its marks take."""
        return max(mark.count("*") + mark.count("dagger") for mark in ["", *self.marks.values()])


def paper_table(comparison: Comparison) -> str:
    tasks = [task for task in comparison.tasks if task.finished]
    measures = comparison.wishes.table_metrics
    columns = [_column(task, measure) for task in tasks for measure in measures]
    names = list({row.label: row.name for task in tasks for row in task.finished}.values())
    improved = any(column.improvement[0] for column in columns)

    body = [
        _row(_label(name), [(each.figures.get(str(name), ""), each.marks.get(str(name), "")) for each in columns])
        for name in names
    ]
    if improved:
        body += [r"\midrule", _row("Improvement", [column.improvement for column in columns])]
    span = 2 * len(measures)
    head = [
        line(["", *(rf"\multicolumn{{{span}}}{{c}}{{{escape(title)}}}" for title in _titles(tasks))]),
        " ".join(rf"\cmidrule(lr){{{2 + span * n}-{1 + span * (n + 1)}}}" for n in range(len(tasks))),
        line(["Model", *(rf"\multicolumn{{2}}{{c}}{{{column.measure.title}}}" for column in columns)]),
    ]
    tabular = [rf"\begin{{tabular}}{{@{{}}l{'r@{}l' * len(columns)}@{{}}}}", r"\toprule", *head, r"\midrule", *body]
    return _fitted([*tabular, r"\bottomrule", r"\end{tabular}"], _caption(tasks, columns, improved), names, columns)


def _row(label: str, figures: list[tuple[str, str]]) -> str:
    """Each figure's mark has a column of its own, so that the figures line up."""
    return line([label, *(f"{figure or '--'} & {mark and f'$^{{{mark}}}$'}" for figure, mark in figures)])


def _column(task: TaskRows, measure: Measure) -> _Column:
    rows, means = task.finished, {row: row.gains(measure.key).mean() for row in task.finished}
    corrected = dict(zip(task.rows, task.tests(measure)["p_holm"], strict=True))
    shown = sorted({round(mean, _DECIMALS) for mean in means.values()}, reverse=True)
    styles = dict(zip(shown, (r"\textbf{%s}", r"\underline{%s}"), strict=False)) if len(rows) > 1 else {}
    figures = {
        row.label: styles.get(round(mean, _DECIMALS), "%s") % f"{mean:.{_DECIMALS}f}" for row, mean in means.items()
    }

    def stars(row: Row) -> str:
        return "*" * sum(corrected[row] < level for level in _STARS)

    marks = {row.label: r"\dagger" if row.is_cut(measure) else stars(row) for row in rows}
    other = max((row for row in rows if row is not task.reference), key=means.__getitem__, default=None)
    improvement = "", ""
    if task.reference and other and means[other]:
        gain = 100 * (means[task.reference] / means[other] - 1)
        cut = other.is_cut(measure) or task.reference.is_cut(measure)
        improvement = rf"${gain:+.1f}\%$", r"\dagger" if cut else stars(other)
    return _Column(measure, figures, marks, improvement)


def _label(name: RowName) -> str:
    return (name.latex or escape(name.label)) + escape(name.point)


def _titles(tasks: list[TaskRows]) -> list[str]:
    """The data sets' names, numbered where one has several tasks."""
    datasets = [task.finished[0].results[0]["dataset"] for task in tasks]
    return [name if datasets.count(name) == 1 else f"{name} ({n})" for n, name in enumerate(datasets, 1)]


def _caption(tasks: list[TaskRows], columns: list[_Column], improved: bool) -> str:
    titles = _titles(tasks)
    seeds = sorted({len(row.results) for task in tasks for row in task.finished if "predictions" not in row.results[0]})
    over = (
        f", as means over {' to '.join(map(str, sorted({seeds[0], seeds[-1]})))} seeds"
        if max(seeds, default=1) > 1
        else ""
    )
    protocols = [
        task.label.partition(", ")[2] + ", synthetic data" * task.finished[0].results[0]["synthetic"] for task in tasks
    ]
    words = [f"Test results{over} ({_for_each(titles, [*map(escape, protocols)])})."]
    if any(len(task.finished) > 1 for task in tasks):
        words.append("The best of each column is bold, and the second best underlined.")
    if improved:
        against = _for_each(titles, [_label(task.reference.name) if task.reference else "none" for task in tasks])
        words.append(f"Improvement is that of the reference ({against}) over the best other row.")
        words.append(
            "Stars mark a difference from the reference in a two-sided paired $t$-test over users, with Holm's "
            "correction within each column: $^{*}p<0.05$, $^{**}p<0.01$, $^{***}p<0.001$."
        )
    if any(r"\dagger" in column.marks.values() for column in columns):
        words.append(r"$^{\dagger}$Cut at the end of that model's lists, which gives a lower bound.")
    return " ".join(words)


def _for_each(titles: list[str], texts: list[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return "; ".join(f"{escape(title)}: {text}" for title, text in zip(titles, texts, strict=True))


def _fitted(tabular: list[str], caption: str, names: list[RowName], columns: list[_Column]) -> str:
    """In a column if it fits there, or else across the page in the largest type that fits, or else scaled down."""
    label = max(len(str(name)) for name in [*names, RowName("Improvement")]) * _EM_PER_SIGN
    figure = (_DECIMALS + 2) * _EM_PER_SIGN
    widths = [max(figure + c.stars * _EM_PER_STAR, (len(c.measure.title) + 1) * _EM_PER_SIGN * 1.1) for c in columns]
    ems, lines = label + np.sum(widths), len(names) + 5

    def sizes_within(width: int) -> list[str]:
        return [
            name
            for name, points in _SIZES.items()
            if ems * points + 2 * _GAP * len(columns) <= width and lines * _EM_PER_LINE * points <= _HEIGHT
        ]

    in_column = [size for size in sizes_within(_COLUMN) if size != r"\scriptsize"]
    kind, sizes, packages = "table" if in_column else "table*", in_column or sizes_within(_PAGE), "booktabs"
    if not sizes:
        too_wide = (ems + 2 * _GAP * len(columns) / 7) / _PAGE > lines * _EM_PER_LINE / _HEIGHT
        scale = r"\resizebox{\linewidth}{!}{%" if too_wide else r"\resizebox*{!}{0.85\textheight}{%"
        tabular, sizes, packages = [scale, *tabular, "}"], [r"\scriptsize"], "booktabs,graphicx"
    opening = [
        rf"% Needs \usepackage{{{packages}}}.",
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        rf"\caption{{{caption}}}",
    ]
    style = [r"\label{tab:comparison}", r"\smallskip", sizes[0], rf"\setlength{{\tabcolsep}}{{{_GAP}pt}}"]
    return "\n".join([*opening, *style, *tabular, rf"\end{{{kind}}}", ""])
