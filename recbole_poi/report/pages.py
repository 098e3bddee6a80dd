"""Writing a comparison's files."""

import base64
import io
from pathlib import Path

from matplotlib.figure import Figure

from recbole_poi.files import whole_file, write_csv, write_text
from recbole_poi.report.comparison import Comparison
from recbole_poi.report.plots import sweep_figure, task_figure
from recbole_poi.report.tables import LEGEND, as_latex, as_markdown, sections
from recbole_poi.templates import render


def write_report(comparison: Comparison) -> None:
    folder, summary = comparison.folder, comparison.summary
    write_csv(folder / "comparison.csv", summary)
    write_text(folder / "comparison.md", as_markdown(summary))
    write_text(folder / "comparison.tex", as_latex(summary))
    swept = None
    if comparison.sweep and len(comparison.runs):
        write_csv(folder / "sweep.csv", comparison.runs)
        figure = sweep_figure(comparison.runs, comparison.sweep)
        with whole_file(folder / "sweep.pdf") as scratch:
            figure.savefig(scratch)
        swept = _embedded(figure)
    plots = {
        task: _embedded(task_figure(rows))
        for task, rows in comparison.tasks.items()
        if any(row.results for row in rows)
    }
    page = render(
        Path(__file__).with_name("report.html"), sections=sections(summary), plots=plots, sweep=swept, legend=LEGEND
    )
    write_text(folder / "report.html", page)


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
