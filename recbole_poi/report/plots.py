"""The plots of a comparison. A figure holds few rows, each with a colour and a marker of its own, and more get more."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from recbole_poi.printing import one_line
from recbole_poi.report.breakdowns import BREAKDOWNS
from recbole_poi.report.comparison import TaskRows
from recbole_poi.report.measures import Measure
from recbole_poi.report.rows import Row

# Okabe and Ito's colours, which colour-blind readers tell apart, without their yellow.
_COLOURS = ("#000000", "#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00", "#cc79a7")
_MARKERS = "osD^vPX"
_FALLBACK = Measure("ndcg@10", "NDCG@10")  # for valid, where the test's metric was not measured


def _in_parts[Item](items: Sequence[Item], most: int) -> list[list[Item]]:
    return [[items[index] for index in part] for part in np.array_split(range(len(items)), -(-len(items) // most) or 1)]


def row_groups(task: TaskRows) -> list[list[Row]]:
    """Each starts with the reference, or else the best."""
    first = task.reference or task.best
    others = [row for row in task.finished if row is not first]
    return [[first, *part] for part in _in_parts(others, len(_COLOURS) - 1)] if first else []


def _style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index], "marker": _MARKERS[index], "markersize": 5, "linewidth": 1.1}


def _literal(text: str) -> str:
    """Matplotlib reads $...$ as mathematics."""
    return one_line(text).replace("$", r"\$")


def _figure(width: float, height: float, labels: Sequence[str], title: str = "") -> Figure:
    """With a legend of `labels` below the panels."""
    texts = [textwrap.fill(_literal(label), 70) for label in labels]
    columns = max(1, min(len(texts), int(width * 12 // (min(max(map(len, texts)), 70) + 8))))
    figure = Figure(figsize=(width, height + 0.25 * -(-len(texts) // columns)), layout="constrained")
    handles = [Line2D([], [], **_style(index)) for index in range(len(texts))]
    figure.legend(handles, texts, loc="outside lower center", ncols=columns, frameon=False)
    if title:
        figure.suptitle(textwrap.fill(_literal(title), int(width * 12)), fontsize=10)
    return figure


def _finish(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _side_by_side(points: int, index: int, lines: int) -> np.ndarray:
    """Each line is shifted a little, so that equal figures do not hide each other."""
    return np.arange(points) + 0.08 * (index - (lines - 1) / 2)


def _on_valid(rows: Sequence[Row], measure: Measure) -> Measure:
    return measure if measure.key in rows[0].results[0]["test"] else _FALLBACK


def training_figure(rows: list[Row], measure: Measure) -> Figure | None:
    """Accuracy against time, and learning curves. Files of predictions have neither."""
    if not (rows := [row for row in rows if row.results[0]["valid"]]):
        return None
    figure, measure = _figure(12, 3.2, [row.label for row in rows]), _on_valid(rows, measure)
    by_time, curves = figure.subplots(1, 2)
    for index, row in enumerate(rows):
        summary, style = row.summary(), _style(index)
        score, spread = summary[f"test {measure.key}"], np.nan_to_num(summary[f"test {measure.key} std"])
        hollow = {"markersize": 9, "markerfacecolor": "none", "markeredgewidth": 1.5}
        by_time.errorbar(summary["train_seconds"], score, spread, **style | hollow, clip_on=False)
        points = pd.DataFrame([point for result in row.results for point in result["curve"]])
        if len(points):
            curves.plot(points.groupby("epoch")[measure.key].mean(), **style)
        else:
            curves.plot([0], summary[f"valid {measure.key}"], **style)
            curves.axhline(summary[f"valid {measure.key}"], color=style["color"], linestyle=":", linewidth=1)
    by_time.set_xscale("symlog", linthresh=1)
    by_time.set_xlim(0, 1.5 * max(1, by_time.dataLim.x1))
    by_time.xaxis.set_major_formatter("{x:g}")
    curves.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _finish(by_time, "Accuracy against time", "training seconds", f"test {measure.title}")
    _finish(curves, "Learning curves (dotted: no training)", "epoch", f"valid {measure.title}")
    return figure


def breakdown_figure(task: str, rows: list[Row], breakdown: pd.DataFrame, measure: Measure) -> Figure:
    """A panel for each breakdown. The bars are standard errors."""
    labels = [row.label + " (cut)" * row.is_cut(measure) for row in rows]
    figure = _figure(12, 6.2, labels, f"{task}. Test targets; the bars are one standard error over users.")
    tables = breakdown[(breakdown["task"] == task) & (breakdown["metric"] == measure.key)].groupby(
        "breakdown", sort=False
    )
    for number, (name, table) in enumerate(tables):
        axes = figure.add_subplot(2, 3, number + 1)
        for index, row in enumerate(rows):
            own = table[table["model"] == row.label]
            x = _side_by_side(len(own), index, len(rows))
            axes.errorbar(x, own["value"], own["standard_error"].fillna(0), elinewidth=0.8, **_style(index))
        axes.set_xticks(range(len(own)), [f"{each.group}\nn={each.targets:,}" for each in own.itertuples()], fontsize=8)
        _finish(axes, *BREAKDOWNS[name], "" if number % 3 else measure.title)
    return figure


def sweep_figures(task: TaskRows, key: str, measure: Measure) -> Iterator[Figure]:
    """Valid and test against one swept setting, with a line for each model and value of the others."""
    lines: dict[str, dict[str | None, Row]] = {}
    for row in task.finished:
        others = "".join(f", {name}={value}" for name, value in row.name.swept.items() if name != key)
        lines.setdefault(row.name.label + others, {})[str(row.name.swept[key]) if key in row.name.swept else None] = row
    values = list(dict.fromkeys(value for line in lines.values() for value in line if value is not None))
    for labels in _in_parts(list(lines), len(_COLOURS)) if values else ():
        figure, measure = _figure(9, 3.4, labels, task.label), _on_valid(task.finished, measure)
        for axes, split in zip(figure.subplots(1, 2), ("valid", "test"), strict=True):
            for index, label in enumerate(labels):
                line, column = lines[label], f"{split} {measure.key}"
                points = (line.get(value, line.get(None)) for value in values)
                found = [point.summary() if point else {} for point in points]
                mean, spread = ([each.get(name, np.nan) for each in found] for name in (column, f"{column} std"))
                x, unswept = _side_by_side(len(values), index, len(labels)), {"linestyle": ":"} if None in line else {}
                axes.errorbar(x, mean, np.nan_to_num(spread), **_style(index), **unswept)
            axes.set_xticks(range(len(values)), map(_literal, values))
            _finish(axes, "", key, f"{split} {measure.title}")
        yield figure
