"""Reading text files, workbooks, Parquet and DataFrames into tables of text that know their line numbers."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_poi.conversion.formats import FORMATS
from recbole_poi.conversion.layout import HEAD_ROWS, Layout, check_columns, recognise
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.text import TEXT, substitute
from recbole_poi.errors import InputError

_SEPARATORS = "\t,;| "
_HEAD_BYTES = 1 << 17
_UNREADABLE = (OSError, EOFError, csv.Error, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


@dataclass
class Table:
    name: str
    layout: Layout
    cells: pd.DataFrame  # text, "" where empty, indexed by line number
    broken: list[tuple[int, str, str]] = field(default_factory=list)  # line, cause, text

    def by_role(self) -> pd.DataFrame:
        return pd.DataFrame({role: self.cells[column] for role, column in self.layout.position.items()})


def read_tables(source: Path | pd.DataFrame, options: Options) -> list[Table]:
    """The tables in one source: one, except for a workbook with several sheets of data."""
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        if isinstance(source, pd.DataFrame):
            tables = [_from_frame(name, source, options)]
        elif source.suffix.lower() in (".parquet", ".pq"):
            tables = [_from_frame(name, pd.read_parquet(source, dtype_backend="pyarrow"), options)]
        elif source.suffix.lower() in (".xlsx", ".xlsm"):
            sheets = pd.read_excel(source, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
            tables = [_from_sheet(f"{name} (sheet {title})", sheet, options) for title, sheet in sheets.items()]
        else:
            tables = [_from_text(source, options)]
    except UnicodeError as error:
        raise _wrong_encoding(name, str(error)) from None
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {name}: {error}. Check that the file is whole, or get it again.") from None
    found = [table for table in tables if table is not None]
    if not found:
        raise InputError(
            f"{name} is empty, or fits {'no known format' if not options.format else 'no layout of ' + options.format}"
            f" ({', '.join(dict.fromkeys(format.name for format in FORMATS))}). Name its columns with "
            "--columns=user=A,place=B,time=C,latitude=D,longitude=E, or number them if it has no header."
        )
    for table in found:
        check_columns(table.name, table.layout, options.columns)
        _tidy(table)
    return found


def _wrong_encoding(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} is not text in the expected encoding ({reason}). Name its encoding, such as --encoding=cp1252 or "
        "--encoding=utf-16, or save it as UTF-8."
    )


def _tidy(table: Table) -> None:
    """Trim the cells, and drop empty rows and repeats of the header."""
    cells = table.cells.apply(_trimmed) if len(table.cells) else table.cells
    keep = (cells != "").any(axis=1)
    if table.layout.header:
        keep &= (cells != [name.strip() for name in table.layout.header]).any(axis=1)
    table.cells = cells if keep.all() else cells[keep]


def _trimmed(column: pd.Series) -> pd.Series:
    if column.head(HEAD_ROWS).str.startswith(' "').any():  # after a space, the parser takes quotation marks for text
        column = substitute(column, r'^ +"(.*)" *$', r"\1")
    return column.str.strip()


def _from_frame(name: str, frame: pd.DataFrame, options: Options) -> Table | None:
    frame = frame.reset_index(drop=not any(frame.index.names) or any(name in frame for name in frame.index.names))
    layout = recognise([[str(column) for column in frame.columns]], options)
    if layout is None:
        return None
    for role in ("user", "place"):
        ids = frame.iloc[:, layout.position[role]] if role in layout.position else pd.Series([])
        if ids.dtype.kind == "f" and ids.abs().max() >= 2**53:
            raise InputError(f"The {role} ids of {name} are floats too long to be exact. Load that column as text.")
    cells = pd.DataFrame({index: _as_text(frame.iloc[:, index]) for index in range(frame.shape[1])})
    return Table(name, layout, cells.set_axis(cells.index + 1))


def _from_sheet(name: str, sheet: pd.DataFrame, options: Options) -> Table | None:
    cells = pd.DataFrame({column: _as_text(sheet[column]) for column in sheet})
    layout = recognise(cells.head(HEAD_ROWS).to_numpy().tolist(), options)
    return Table(name, layout, cells.set_axis(cells.index + 1).iloc[layout.first_row :]) if layout else None


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna().astype(float) % 1 == 0).all() and column.abs().max() < 2**63:
        column = column.astype("Int64")  # one missing value turns whole-number ids into floats
    if column.dtype.kind not in "iufM":
        column = column.astype("string")
    return pd.Series(pa.array(column).cast(pa.string()).fill_null(""), index=column.index, dtype=TEXT)


def _open_zipped(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the ones to convert.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def _from_text(path: Path, options: Options) -> Table | None:
    opener = _OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as file:
        start = file.read(_HEAD_BYTES)
    head = start.decode(options.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    if "\0" in head:
        raise _wrong_encoding(str(path), "it holds zero bytes")
    lines = io.StringIO(head, newline="").readlines()[: -1 if len(start) == _HEAD_BYTES else None][:HEAD_ROWS]
    for separator in _SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        if layout := recognise(rows, options):
            break
    else:
        return None
    encoding = options.encoding or ("utf-8-sig" if start.startswith(codecs.BOM_UTF8) else layout.format.encoding)
    if len(lines) <= layout.first_row:
        raise InputError(f"{path} has a header and no rows.")
    with opener(path, "rb") as file:
        return _parse(str(path), file, layout, separator, encoding)


def _parse(name: str, file: IO[bytes], layout: Layout, separator: str, encoding: str) -> Table:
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

    table = Table(name, layout, cells)
    needed = 1 + max(column for role, column in layout.position.items() if role not in ("category", "name"))
    mended = {}
    for index, text in odd.items():
        row = next(csv.reader([text], delimiter=separator), [])
        if not "".join(row).strip():
            continue
        if any(cell.strip() for cell in row[layout.width :]):
            table.broken.append((line[index], "too many fields", text))
        elif len(row) < layout.width and index == len(line) - 1:
            table.broken.append((line[index], "cut-off last line", text))
        elif len(row) < needed:
            table.broken.append((line[index], "too few fields", text))
        else:
            mended[line[index]] = (row + [""] * layout.width)[: layout.width]
    if mended:
        table.cells = pd.concat([cells, pd.DataFrame.from_dict(mended, orient="index").astype(TEXT)]).sort_index()
    return table
