"""Reading a JSON object a line, as Yelp publishes its data."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_poi.conversion.layout import NoData, SourceTable, partial_header, recognise, unrecognised
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.sources import check_length, open_source
from recbole_poi.conversion.text import TEXT

_ROWS_PER_BLOCK = 1 << 16
_decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)  # numbers stay as written


def is_json(lines: list[str]) -> bool:
    return any(re.match(r'\s*(\[\s*)?(\{\s*("|$)|\[\s*$)', line) for line in lines[:3])


def read_json_lines(path: Path, lines: list[str], options: Options) -> SourceTable:
    """Only the keys that take a role are kept: the others may hold whole reviews."""
    records = list(filter(None, map(_record, lines)))
    if not records:
        raise NoData(
            f"{path} is not JSON Lines, which has one whole object on each line. Save it so, as pandas' "
            "`to_json(orient='records', lines=True)` does."
        )
    keys = list(dict.fromkeys(key for record in records for key in record))
    layout = recognise([keys], options) or partial_header([keys], options)
    if layout is None or not layout.header:
        raise unrecognised(str(path), [keys, *(list(map(_text, record.values())) for record in records)], options)
    check_length(path)
    used, table = sorted(layout.position.values()), SourceTable(str(path), layout, pd.DataFrame())

    def rows(file: Iterable[str]) -> Iterator[list[Any]]:
        for number, line in enumerate(file, 1):
            if (record := _record(line)) is not None:
                yield [number, *(_text(record.get(keys[column])) for column in used)]
            elif line.strip(" \t\r\n[]"):  # the brackets of an array with an object on each line
                table.broken.append((number, "not a JSON object", line.strip()))

    with io.TextIOWrapper(open_source(path), options.encoding or "utf-8-sig") as file:
        waiting = rows(file)
        blocks = iter(lambda: list(islice(waiting, _ROWS_PER_BLOCK)), [])
        table.cells = pd.concat(pd.DataFrame(block, columns=[-1, *used]).set_index(-1).astype(TEXT) for block in blocks)
    return table


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = _decoder.decode(line.strip().rstrip(","))
    except ValueError, RecursionError:
        return None
    return record if isinstance(record, dict) else None


def _text(value: Any) -> str:
    return "" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
