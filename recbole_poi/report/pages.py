"""Writing a comparison's files."""

import base64
import io
from pathlib import Path

from matplotlib.figure import Figure

from recbole_poi.files import as_csv
from recbole_poi.ownership import MarkedFolder
from recbole_poi.report.comparison import Comparison
from recbole_poi.report.plots import sweep_figure, task_figure
from recbole_poi.report.tables import LEGEND, as_latex, as_markdown, sections
from recbole_poi.templates import render


def report_files(swept: bool) -> list[str]:
    return ["comparison.csv", "comparison.md", "comparison.tex", "report.html", *["sweep.csv", "sweep.pdf"] * swept]


def write_report(comparison: Comparison, folder: MarkedFolder) -> None:
    summary = comparison.summary
    folder.write("comparison.csv", as_csv(summary))
    folder.write("comparison.md", as_markdown(summary).encode())
    folder.write("comparison.tex", as_latex(summary).encode())
    swept = None
    if comparison.sweep and len(comparison.runs):
        folder.write("sweep.csv", as_csv(comparison.runs))
        figure = sweep_figure(comparison.runs, comparison.sweep)
        folder.write("sweep.pdf", _drawn(figure, "pdf"))
        swept = _embedded(figure)
    plots = {
        task: _embedded(task_figure(rows))
        for task, rows in comparison.tasks.items()
        if any(row.results for row in rows)
    }
    page = render(
        Path(__file__).with_name("report.html"), sections=sections(summary), plots=plots, sweep=swept, legend=LEGEND
    )
    folder.write("report.html", page.encode())


def _drawn(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind)
    return image.getvalue()


def _embedded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(_drawn(figure, "svg")).decode()
