"""Reading text with a separator, such as CSV."""

import codecs
import csv
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_poi.conversion.layout import Layout, SourceTable, partial_header, recognise, unrecognised
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.sources import check_length, open_source
from recbole_poi.conversion.text import TEXT
from recbole_poi.errors import InputError, NoRows

_SEPARATORS = "\t,;|\x01 "


def read_delimited(path: Path, lines: list[str], marked_utf8: bool, options: Options) -> SourceTable:
    """`lines` are the file's first, and `marked_utf8` says whether it starts with UTF-8's byte order mark."""
    layout, separator = _recognise(str(path), lines, options)
    if len(lines) <= layout.first_row:
        raise NoRows(f"{path} has a header and no rows.")
    check_length(path)
    with open_source(path) as file:
        encoding = options.encoding or ("utf-8-sig" if marked_utf8 else layout.format.encoding)
        table = _parse(str(path), file, layout, separator, encoding)
    if not options.encoding and codecs.lookup(encoding).name == "iso8859-1":
        _mend_categories(table)
    return table


def _recognise(name: str, lines: list[str], options: Options) -> tuple[Layout, str]:
    split = {
        separator: [next(csv.reader([line], delimiter=separator), []) for line in lines]
        for separator in (options.separator or "") + _SEPARATORS
    }
    for find in (recognise, partial_header):
        for separator, rows in split.items():
            if layout := find(rows, options):
                return layout, separator
    widest = next((rows for rows in split.values() if len(rows[len(rows) // 2]) > 1), next(iter(split.values())))
    raise unrecognised(name, widest, options)


def _mend_categories(table: SourceTable) -> None:
    """TSMC2014 is Latin-1, and an editor saves it again as UTF-8. Read as Latin-1, its Café is then a CafÃ©."""
    if (column := table.layout.position.get("category")) is None:
        return
    text = table.cells[column]
    for garbled in text[text.str.contains("[Â-ô][\x80-¿]")].unique():
        with suppress(UnicodeError):
            text = text.mask(text == garbled, garbled.encode("latin-1").decode())
    table.cells[column] = text


def _parse(name: str, file: IO[bytes], layout: Layout, separator: str, encoding: str) -> SourceTable:
    odd: dict[int, str] = {}  # rows of another width, by their index among the rows of data

    def set_aside(row: Any) -> str:
        odd[row.number - layout.first_row - 1] = row.text
        return "skip"

    names = [str(column) for column in range(layout.width)]
    parsed = pyarrow.csv.read_csv(
        file,
        # Rows have numbers only when one thread reads.
        pyarrow.csv.ReadOptions(
            use_threads=False, skip_rows=layout.first_row, column_names=names, encoding=encoding, block_size=1 << 22
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    cells = parsed.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(layout.width), axis=1)
    even = np.delete(np.arange(len(cells) + len(odd)), list(odd))
    breaks = np.zeros(len(cells) + len(odd), np.int64)
    breaks[even] = sum(pc.count_substring(column, "\n").to_numpy() for column in parsed.columns)
    breaks[list(odd)] = [text.count("\n") for text in odd.values()]
    line = layout.first_row + 1 + np.arange(len(breaks)) + np.cumsum(breaks) - breaks
    cells.index = line[even]
    for index in np.flatnonzero(breaks).tolist():
        texts = [odd[index]] if index in odd else cells.loc[line[index]]
        if any(text.partition("\n")[2].count(separator) >= layout.width - 1 for text in texts):
            raise InputError(f"{name}, line {line[index]}: a quotation mark is not closed, and swallows later rows.")

    table = SourceTable(name, layout, cells)
    needed = 1 + max(column for role, column in layout.position.items() if role not in ("category", "name"))
    mended = {}
    for index, text in odd.items():
        row = next(csv.reader([text], delimiter=separator), [])
        if not "".join(row).strip():
            continue
        number = int(line[index])
        if any(cell.strip() for cell in row[layout.width :]):
            table.broken.append((number, "too many fields", text))
        elif len(row) < layout.width and index == len(line) - 1:
            table.broken.append((number, "cut-off last line", text))
        elif len(row) < needed:
            table.broken.append((number, "too few fields", text))
        else:
            mended[number] = (row + [""] * layout.width)[: layout.width]
    if mended:
        table.cells = pd.concat([cells, pd.DataFrame.from_dict(mended, orient="index").astype(TEXT)]).sort_index()
    return table
