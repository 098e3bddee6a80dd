"""Which files a user means, and opening them, packed or not."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd

from recbole_poi.conversion.exported import ExportRecord, export_in
from recbole_poi.conversion.formats import PLACE_FILES
from recbole_poi.errors import InputError, NoRows
from recbole_poi.files import PathLike, sha256, table_hash

type Sources = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]

MAX_ROWS = 34_000_000  # Foursquare's global set, the largest that we know, has 33.3 million
MAX_BYTES = 16 << 30

# What publishers put beside their data, and what we put beside ours.
_NOT_DATA = re.compile(
    r"\.|~\$|.*(read_?me|licen[cs]e)|(config|source)\.json$|rejects\.csv$|unvisited\.item$"
    r"|.*\.(md|pdf|html?|rtf|docx?|png|jpe?g|py|ipynb|ya?ml|ini|db|usr|rel|ext|user)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    content: Path | pd.DataFrame
    named: bool = True  # by the user, and not just found in their folder
    export: ExportRecord | None = None  # of its folder, if `export` wrote it

    @property
    def name(self) -> str:
        return "the DataFrame" if isinstance(self.content, pd.DataFrame) else str(self.content)


def list_sources(sources: Sources) -> list[Source]:
    """The DataFrames and files meant: a folder stands for its files, and a `.inter` file brings its `.item`."""
    found: list[Source] = []
    listed: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
    if listed and all(isinstance(row, Mapping) for row in listed):  # check-ins, as `observe` takes them
        listed = [pd.DataFrame(listed)]
    for source in listed:
        if isinstance(source, pd.DataFrame):
            found.append(Source(source))
            continue
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        export = export_in(path if path.is_dir() else path.parent)
        if path.is_dir() and export:
            paths = [path / name for name in export.data]
        elif path.is_dir():
            paths = sorted(file for file in path.iterdir() if file.is_file() and not _NOT_DATA.match(file.name))
            if not paths:
                raise InputError(f"There is no file to read in {path}.")
        else:
            beside = path.with_suffix(PLACE_FILES.get(path.suffix, path.suffix))
            paths = [path, beside] if beside.exists() else [path]
        for file in paths:
            if not any(isinstance(other.content, Path) and other.content.samefile(file) for other in found):
                found.append(Source(file, not path.is_dir(), export if export and file.name in export.data else None))
    if not found:
        raise NoRows("There is no file to read.")
    # Where times tie, the order of an export's files is that of their check-ins.
    return sorted(found, key=lambda each: each.export.data.index(Path(each.name).name) if each.export else -1)


def source_files(sources: Sources) -> list[Path]:
    return [source.content for source in list_sources(sources) if isinstance(source.content, Path)]


def source_hashes(sources: Sources) -> list[str]:
    contents = (source.content for source in list_sources(sources))
    return sorted(table_hash(each.astype(str)) if isinstance(each, pd.DataFrame) else sha256(each) for each in contents)


def _open_zipped(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in files if not _NOT_DATA.match(Path(name).name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files of data. Unpack it, and name the ones to convert.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def open_source(path: Path) -> IO[bytes]:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def check_length(path: Path) -> None:
    """Count a text file's lines before any is kept: a small archive can unpack to more than any memory holds."""
    if path.suffix.lower() not in _OPENERS and path.stat().st_size < 6 * MAX_ROWS:  # the shortest row has six bytes
        return
    lines = size = 0
    with open_source(path) as file:
        while block := file.read(1 << 22):
            lines, size = lines + (block.count(b"\n") or block.count(b"\r")), size + len(block)
            check_size(str(path), lines, size)


def check_size(name: str, rows: int, size: int = 0) -> None:
    if rows > MAX_ROWS or size > MAX_BYTES:
        excess = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES >> 30} GB of text"
        raise InputError(f"{name} has over {excess}, which is the limit. Cut it down to one area or period first.")
