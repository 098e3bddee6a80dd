"""Reading text files, workbooks, Parquet and DataFrames into tables of text that know their line numbers."""

import codecs
import csv
import io
import lzma
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_poi.conversion.delimited import read_delimited
from recbole_poi.conversion.json_lines import is_json, read_json_lines
from recbole_poi.conversion.layout import (
    HEAD_ROWS,
    NoData,
    SourceTable,
    check_unambiguous,
    noting_degrees,
    partial_header,
    recognise,
    unrecognised,
)
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.sources import Source, Sources, check_size, list_sources, open_source
from recbole_poi.conversion.text import TEXT
from recbole_poi.errors import InputError, NoRows
from recbole_poi.files import unescaped

_HEAD_BYTES = 1 << 17
_UNREADABLE = (OSError, EOFError, csv.Error, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def read_tables(sources: Sources, options: Options) -> tuple[list[SourceTable], list[str]]:
    """The tables in all sources, and a line for each that was skipped: an empty one, or a folder's other files."""
    tables: list[SourceTable] = []
    skipped: dict[str, InputError] = {}
    for source in list_sources(sources):
        try:
            tables += _read(source, options)
        except (NoRows, NoData) as error:
            if source.named and isinstance(error, NoData):
                raise
            skipped[source.name] = error
    check_size("The data", sum(len(table.cells) for table in tables))
    empty = [error for error in skipped.values() if isinstance(error, NoRows)]
    if not tables or (empty and not any(table.has_time for table in tables)):
        raise next(iter(empty or skipped.values()))
    return tables, [f"Skipped {name}, which holds no check-ins and no places." for name in skipped]


def _read(source: Source, options: Options) -> list[SourceTable]:
    """One table, except for a workbook with several sheets of data."""
    name, content = source.name, source.content
    try:
        if isinstance(content, pd.DataFrame):
            tables = [_from_frame(name, content, options)]
        elif content.suffix.lower() in (".parquet", ".pq"):
            check_size(name, pyarrow.parquet.read_metadata(content).num_rows)
            tables = [_from_frame(name, pd.read_parquet(content, dtype_backend="pyarrow"), options)]
        elif content.suffix.lower() in (".xlsx", ".xlsm"):
            tables = _from_workbook(content, options)
        else:
            tables = [_from_text(content, options)]
    except MemoryError:
        raise
    except UnicodeError as error:
        raise _wrong_encoding(name, str(error)) from None
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {name}: {error}. Check that the file is whole, or get it again.") from None
    for table in tables:
        check_unambiguous(table)
        _tidy(table)
        if source.export and source.export.layout == "getnext":
            table.cells = table.cells.apply(unescaped)
    if not (tables := [table for table in tables if len(table.cells) or table.broken]):
        raise NoRows(f"{name} has a header and no rows.")
    if not source.named and all(table.is_aside for table in tables):
        raise NoData(f"{name} holds no check-ins and no places. Its columns are: {', '.join(tables[0].layout.header)}.")
    return tables


def _wrong_encoding(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} is not text in the expected encoding ({reason}). Name its encoding, such as --encoding=cp1252 or "
        "--encoding=utf-16, or save it as UTF-8."
    )


def _tidy(table: SourceTable) -> None:
    """Trim the cells, and drop empty rows and repeats of the header."""
    cells = table.cells
    for column in cells:  # one by one, so that the text is never held twice
        cells[column] = _trimmed(cells[column])
        pa.default_memory_pool().release_unused()
    drop = _rows_of(cells, [""] * cells.shape[1])
    if table.layout.header:
        drop |= _rows_of(cells, [table.layout.header[column].strip() for column in cells])
    table.cells = cells[~drop] if drop.any() else cells


def _rows_of(cells: pd.DataFrame, texts: list[str]) -> np.ndarray:
    """Which rows hold just these texts. The first column rules out nearly all, so the others are hardly read."""
    found = np.array(cells.iloc[:, 0] == texts[0], bool)
    found[found] = (cells[found] == texts).all(axis=1)
    return found


def _trimmed(column: pd.Series) -> pd.Series:
    if column.head(HEAD_ROWS).str.startswith(' "').any():  # after a space, the parser takes quotation marks for text
        column = column.str.replace(r'^ +"(.*)" *$', r"\1", regex=True)
    return column.str.strip()


def _from_frame(name: str, frame: pd.DataFrame, options: Options) -> SourceTable:
    if not len(frame):
        raise NoRows(f"{name} has no rows.")
    frame = frame.reset_index(drop=not any(frame.index.names) or any(name in frame for name in frame.index.names))
    header = [[str(column) for column in frame.columns]]
    rows = frame.head(HEAD_ROWS).astype(str).fillna("").to_numpy().tolist()
    layout = recognise(header, options) or partial_header(header, options)
    if layout is None:
        raise unrecognised(name, header + rows, options)
    layout = noting_degrees(layout, rows)
    columns = [_plain_values(frame.iloc[:, index]) for index in range(frame.shape[1])]
    for role in layout.position.keys() & {"user", "place", "trajectory"}:
        ids = columns[layout.position[role]]
        if ids.dtype.kind == "f" and ids.abs().max() >= 2 ** (np.finfo(ids.dtype).nmant + 1):
            raise InputError(
                f"The {role} ids of {name} are {ids.dtype} numbers too long to be exact, so several may have become "
                "one. Load that column from its origin as text or as integers."
            )
    cells = pd.DataFrame(dict(enumerate(map(_as_text, columns))))
    return SourceTable(name, layout, cells.set_axis(cells.index + 1))


def _plain_values(column: pd.Series) -> pd.Series:
    """Floats as numpy's, also out of categories and objects, with NaN for all that is no finite number."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "f":
        column = column.astype(column.cat.categories.dtype)
    column = column.infer_objects() if column.dtype == object and isinstance(column.iloc[0], float) else column
    if column.dtype.kind != "f":
        return column
    values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=np.nan)
    return pd.Series(np.where(np.isfinite(values), values, values.dtype.type("nan")), column.index)


def _from_workbook(path: Path, options: Options) -> list[SourceTable]:
    sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    cells = {
        title: pd.DataFrame({column: _as_text(sheet[column]) for column in sheet}) for title, sheet in sheets.items()
    }
    heads = {title: table.head(HEAD_ROWS).to_numpy().tolist() for title, table in cells.items()}
    for find in (recognise, partial_header):
        tables = [
            SourceTable(f"{path} (sheet {title})", layout, table.set_axis(table.index + 1).iloc[layout.first_row :])
            for title, table in cells.items()
            if (layout := find(heads[title], options))
        ]
        if tables:
            return tables
    raise unrecognised(str(path), max(heads.values(), key=len), options)


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna().astype(float) % 1 == 0).all() and column.abs().max() < 2**63:
        column = column.astype("Int64")  # one missing value turns whole-number ids into floats
    if column.dtype.kind not in "iufM":
        column = column.astype("string")
    return pd.Series(pa.array(column).cast(pa.string()).fill_null(""), index=column.index, dtype=TEXT)


def _from_text(path: Path, options: Options) -> SourceTable:
    with open_source(path) as file:
        start = file.read(_HEAD_BYTES)
    head = start.decode(options.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    if "\0" in head:
        raise _wrong_encoding(str(path), "it holds zero bytes")
    lines = io.StringIO(head, newline="").readlines()
    lines = (lines[:-1] if len(start) == _HEAD_BYTES and len(lines) > 1 else lines)[:HEAD_ROWS]
    if not "".join(lines).strip():
        if head.strip() or len(start) == _HEAD_BYTES:
            raise InputError(f"{path} starts with over {HEAD_ROWS} empty lines. Delete them.")
        raise NoRows(f"{path} is empty.")
    if is_json(lines):
        return read_json_lines(path, lines, options)
    return read_delimited(path, lines, start.startswith(codecs.BOM_UTF8), options)
