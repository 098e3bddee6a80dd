"""The plots of a comparison."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recbole_poi.printing import one_line
from recbole_poi.report.comparison import DECIDING, Row

_HISTORY_GROUPS = 6  # of about equally many targets


def _style(index: int) -> dict[str, object]:
    return {"color": colormaps["tab10"](index % 10), "marker": "osD^v"[index // 10 % 5], "markersize": 5}


def _literal(text: str) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that starts with an underscore."""
    return " " * text.startswith("_") + one_line(text).replace("$", r"\$")


def _finish(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def task_figure(rows: list[Row]) -> Figure:
    """Accuracy against time, learning curves, and accuracy by history length."""
    figure = Figure(figsize=(13, 4 + 0.25 * (len(rows) // 5 + 1)), layout="constrained")
    by_time, curves, by_history = figure.subplots(1, 3)
    queries = rows[0].entries[0].task.queries("test")
    length = pd.Series((queries.end - queries.begin).numpy())
    group = (length.rank(method="min") - 1) * _HISTORY_GROUPS // len(length)
    for index, row in enumerate(rows):
        if not row.results:
            continue
        summary, style = row.summary(), _style(index)
        score, spread = summary[f"test {DECIDING}"], np.nan_to_num(summary[f"test {DECIDING} std"])
        by_time.errorbar(summary["train_seconds"], score, spread, **style | {"markersize": 8}, clip_on=False)
        for result in row.results:
            if result["curve"]:
                curves.plot(
                    *zip(*((point["epoch"], point[DECIDING]) for point in result["curve"]), strict=True), **style
                )
            else:
                curves.axhline(result["valid"][DECIDING], color=style["color"], linestyle=":")
        by_history.plot(row.gains.groupby(group).mean().to_numpy(), **style, label=_literal(row.label))
    by_time.set_xscale("symlog", linthresh=1)
    by_time.set_xlim(0, 1.5 * max(1, by_time.dataLim.x1))
    by_time.xaxis.set_major_formatter("{x:g}")
    curves.xaxis.set_major_locator(MaxNLocator(integer=True))
    ticks = [f"{lengths.min()}-{lengths.max()}\nn={len(lengths):,}" for _, lengths in length.groupby(group)]
    by_history.set_xticks(range(len(ticks)), ticks, fontsize=7)
    _finish(by_time, "Accuracy against time", "training seconds", f"test {DECIDING}")
    _finish(curves, "Learning curves (dotted: no training)", "epoch", f"valid {DECIDING}")
    _finish(by_history, "Accuracy by history length", "earlier check-ins of the user", f"test {DECIDING}")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def sweep_figure(runs: pd.DataFrame, key: str) -> Figure:
    """Valid and test against the swept setting, with a row of panels for each task."""
    tasks = runs.groupby("task", sort=False)
    figure = Figure(figsize=(9, 3.4 * len(tasks)), layout="constrained")
    values = list(dict.fromkeys(runs[key].astype(str)))
    for (task, table), panel in zip(tasks, figure.subfigures(len(tasks), squeeze=False)[:, 0], strict=True):
        panel.suptitle(textwrap.fill(_literal(task), 110), fontsize=10)
        for axes, metric in zip(panel.subplots(1, 2), ("recall@10", DECIDING), strict=True):
            for index, (model, rows) in enumerate(table[table["metric"] == metric].groupby("model", sort=False)):
                for split, line in (("valid", "-"), ("test", "--")):
                    chosen = rows[rows["targets"] == split]
                    by_value = chosen["value"].groupby(chosen[key].astype(str)).agg(["mean", "std"]).reindex(values)
                    label = _literal(f"{model}, {split}")
                    axes.errorbar(
                        range(len(values)),
                        by_value["mean"],
                        by_value["std"].fillna(0),
                        ls=line,
                        label=label,
                        **_style(index),
                    )
            axes.set_xticks(range(len(values)), map(_literal, values))
            _finish(axes, "", key, metric)
        axes.legend(frameon=False, fontsize=8)
    return figure
