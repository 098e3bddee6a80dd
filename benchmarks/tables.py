"""The docs' tables and plot, from the results of `compare`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import yaml
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.inspections import valid_gains
from recbole_poi.models import registry
from recbole_poi.report.comparison import TaskRows
from recbole_poi.report.rows import Row
from recbole_poi.report.tables import Cell, ReportTable, markdown_table
from recbole_poi.training.significance import standard_error

PUBLISHED = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
METRICS = {"R@1": "recall@1", "R@5": "recall@5", "R@10": "recall@10", "NDCG@10": "ndcg@10", "MRR": "mrr"}
COLOURS = {"ours": "#1764ab", "rivals": "#5aa469", "stock": "#c2500a", "counting": "#8b95a5"}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return markdown_table(ReportTable("", header, [list(map(Cell, row)) for row in rows]))


def group_of(row: Row) -> str:
    return next(group for group in COLOURS if row.results[0]["model"] in registry.members(group))


def best_first(task: TaskRows) -> list[Row]:
    return sorted(task.rows, key=lambda row: -row.summary()["test ndcg@10"])


def figures(row: Row) -> list[str]:
    found = row.summary()
    cells = {title: f"{found['test ' + metric]:.3f}" for title, metric in METRICS.items()}
    cells["NDCG@10"] += f" ± {row.results[0]['test_standard_error']['ndcg@10']:.3f}"
    return [*cells.values(), f"{found['test_new recall@10']:.3f}"]


def test_table(rows: dict[str, Row]) -> str:
    return table(["model", *METRICS, "new R@10"], ([label, *figures(row)] for label, row in rows.items()))


def with_published(name: str, header: list[str], lines: list[list[str]]) -> str:
    """Each line starts with its label."""
    if published := PUBLISHED.get(name):
        header = [*header, f"published {published['columns']}"]
        lines = [[*line, published.get(line[0], "")] for line in lines]
    return table(header, lines)


def leaderboard(name: str, task: TaskRows) -> str:
    lines = []
    for row in best_first(task):
        epochs = f"{row.summary()['epochs']:.0f}" + " (limit)" * row.summary()["hit_epoch_limit"]
        lines.append([row.label, group_of(row), *figures(row), epochs])
    board = with_published(name, ["model", "group", *METRICS, "new R@10", "epochs"], lines)
    p = task.summary()["p_holm"].max()
    return f"{board}\n\nThe largest `p` against {task.reference.label}: {'under 0.001' if p < 0.001 else f'{p:.3f}'}."


def leaderboard_plot(task: TaskRows, path: Path) -> None:
    rows, figure = best_first(task)[::-1], Figure(figsize=(9, 5.6), layout="constrained")
    labels, colours = [row.label for row in rows], [COLOURS[group_of(row)] for row in rows]
    panels = {"test ndcg@10": "All targets: NDCG@10", "test_new recall@10": "New places: Recall@10"}
    for axes, (column, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        bars = axes.barh(labels, [row.summary()[column] for row in rows], color=colours)
        axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
        axes.set(title=title, xticks=[], xmargin=0.15, ymargin=0.01)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    handles = [Patch(color=colour, label=group) for group, colour in COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def difference(row: Row, after: pd.Series, before: pd.Series, split: str) -> str:
    """The paired difference of two rows' gains, with its standard error over users."""
    user = pd.Series(row.entries[0].task.queries(split).targets.user.numpy())
    return f"{after.mean() - before.mean():+.4f} ± {standard_error(after - before, user):.4f}"


def ablation(name: str, cities: dict[str, TaskRows]) -> str:
    """Test figures, and each variant's NDCG@10 against the first's."""
    header, lines = ["variant"], {}
    for city, task in cities.items():
        header += [f"{city}: R@10", "NDCG@10", "change"]
        for row in task.rows:
            gains, full = row.gains("ndcg@10"), task.rows[0].gains("ndcg@10")
            change = "" if row is task.rows[0] else difference(row, gains, full, "test")
            cells = [f"{row.summary()['test recall@10']:.3f}", f"{gains.mean():.3f}", change]
            lines.setdefault(row.label, [row.label]).extend(cells)
    return with_published(name, header, list(lines.values()))


def sweeps(tasks: dict[str, TaskRows]) -> str:
    """A line for each swept setting, with valid NDCG@10 at each of its values."""
    lines = []
    for label, task in tasks.items():
        points = [(*row.name.swept.values(), row.summary()["valid ndcg@10"]) for row in task.rows]
        lines.append([label, *(f"{value:g}: {score:.3f}" for value, score in points)])
    width = max(map(len, lines))
    return table(
        ["setting", "value: NDCG@10", *[""] * (width - 2)], (line + [""] * (width - len(line)) for line in lines)
    )


def changes(pairs: dict[str, Sequence[Row]]) -> str:
    """Valid NDCG@10 by default and with one change."""
    lines = []
    for label, (default, changed) in pairs.items():
        before, after = valid_gains(default), valid_gains(changed)
        change = difference(default, after, before, "valid")
        lines.append([label, f"{before.mean():.4f}", f"{after.mean():.4f}", change, str(len(default.entries))])
    return table(["change", "default", "changed", "difference", "seeds"], lines)
