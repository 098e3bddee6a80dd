"""Text and the report's tables in LaTeX, with only the signs that its basic outline fonts have."""

from collections.abc import Sequence

from recbole_poi.printing import printable
from recbole_poi.report.tables import ReportTable, Section, spelled

_SIGNS = {"\\": r"$\backslash$", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$", "×": r"$\times$", "²": "$^2$", "$": r"$\$$"}
_SIGNS |= {sign: f"${sign}$" for sign in "<>|"} | {sign: rf"$\{sign}$" for sign in "{}"}
_SIGNS |= {sign: "\\" + sign for sign in "&%#_"} | {sign: f"{{{sign}}}" for sign in "[*"}
_LAST_LATIN = "\u017e"


def escape(text: str) -> str:
    """pdfLaTeX stops at a character that it lacks, so any beyond the Latin ones is spelled as its number."""
    signs = " ".join(printable(text).split())
    return "".join(_SIGNS.get(sign) or (sign if sign <= _LAST_LATIN else f"U+{ord(sign):04X}") for sign in signs)


def line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def as_latex(found: Sequence[Section]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for section in found:
        for table in section.tables:
            lines += _table(table, escape(" ".join([f"{table.title}: {section.task}.", *section.notes])))
    return "\n".join(lines)


def _table(table: ReportTable, caption: str) -> list[str]:
    header, *body = map(line, spelled(table, escape, r"\textbf{%s}"))
    columns = r"lp{0.6\linewidth}" if table.of_words else "l" + "r" * (len(table.header) - 1)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    return [*opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
