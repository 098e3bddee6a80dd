"""Writing a comparison's files."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from recbole_poi.files import as_csv
from recbole_poi.ownership import MarkedFolder
from recbole_poi.report.comparison import Comparison
from recbole_poi.report.latex import as_latex
from recbole_poi.report.paper import paper_table
from recbole_poi.report.plots import breakdown_figure, row_groups, sweep_figures, training_figure
from recbole_poi.report.tables import LEGEND, as_markdown, breakdown_tables
from recbole_poi.templates import render

_TRUETYPE = 42  # publishers refuse matplotlib's default, Type 3


def report_files(swept: bool) -> list[str]:
    tables = ["comparison.csv", "comparison.md", "comparison.tex", "paper.tex", "breakdown.csv"]
    return [*tables, "breakdown.pdf", "report.html", *["sweep.csv", "sweep.pdf"] * swept]


def write_report(comparison: Comparison, folder: MarkedFolder) -> None:
    sections, measure, breakdown = comparison.sections(), comparison.wishes.test_metric, comparison.breakdown
    folder.write("comparison.csv", as_csv(comparison.summary))
    folder.write("comparison.md", as_markdown(sections).encode())
    folder.write("comparison.tex", as_latex(sections).encode())
    folder.write("paper.tex", paper_table(comparison).encode())
    folder.write("breakdown.csv", as_csv(breakdown))
    if comparison.swept:
        folder.write("sweep.csv", as_csv(comparison.runs))
    parts, breakdowns, sweeps = [], [], []
    for task, section in zip(comparison.tasks, sections, strict=True):
        groups = row_groups(task)
        broken_down = [breakdown_figure(task.label, rows, breakdown, measure) for rows in groups]
        swept = [figure for key in comparison.swept for figure in sweep_figures(task, key, measure)]
        parts.append(
            {
                "section": section,
                "sweeps": _embedded(swept),
                "training": _embedded(filter(None, (training_figure(rows, measure) for rows in groups))),
                "breakdowns": _embedded(broken_down),
                "breakdown_tables": breakdown_tables(
                    breakdown[breakdown["task"] == task.label], measure.key, measure.title
                ),
            }
        )
        breakdowns += broken_down
        sweeps += swept
    folder.write("breakdown.pdf", _as_pdf(breakdowns))
    if sweeps:
        folder.write("sweep.pdf", _as_pdf(sweeps))
    folder.write("report.html", render(Path(__file__).with_name("report.html"), parts=parts, legend=LEGEND).encode())


def _as_pdf(figures: Iterable[Figure]) -> bytes:
    """A page for each."""
    document = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": _TRUETYPE}), PdfPages(document) as pages:
        for figure in figures:
            pages.savefig(figure)
    return document.getvalue()


def _embedded(figures: Iterable[Figure]) -> list[str]:
    images = []
    for figure in figures:
        image = io.BytesIO()
        figure.savefig(image, format="svg")
        figure.set_layout_engine("none")  # the PDF takes this layout, which is half of the work
        images.append("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
    return images
