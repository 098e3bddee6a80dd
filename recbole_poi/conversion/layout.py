"""Recognising a file from its first rows: its format, where its data starts, and which column holds what."""

import re
from dataclasses import dataclass

from recbole_poi.conversion.formats import COLUMN_NAMES, FORMATS, TABLE, Format
from recbole_poi.conversion.options import Options
from recbole_poi.errors import InputError, unknown

HEAD_ROWS = 200

_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(r".*(\d:\d\d|\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d{4}).*|\d{9,}(\.\d+)?|\d{5}\.\d+")
_CELL_SHAPES = {"latitude": _NUMBER, "longitude": _NUMBER, "offset": _NUMBER, "time": _DATE}


@dataclass(frozen=True)
class Layout:
    format: Format
    first_row: int  # index of the first row of data
    width: int
    position: dict[str, int]  # role -> column
    header: list[str]  # empty if the file has none

    @property
    def utc(self) -> bool:
        """Whether the format or the time column's name says that times are UTC."""
        names = [self.header[self.position[role]] for role in ("time", "date") if self.header and role in self.position]
        return self.format.utc or any(re.search("utc|gmt", name, re.IGNORECASE) for name in names)


def plain(name: str) -> str:
    """A column's name without letter case, punctuation or RecBole's type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def recognise(rows: list[list[str]], options: Options) -> Layout | None:
    """The layout of a table that starts with `rows`, or None if they fit no format."""
    formats = [format for format in FORMATS if not options.format or format.name == options.format.lower()]
    for index, row in enumerate(rows):
        names = [plain(cell) for cell in row]
        signed = (format for format in formats if format.signature and set(format.signature.split()) <= set(names))
        format = next(signed, formats[0] if options.format else TABLE)
        position = _find_columns(names, format, options.columns)
        if len(position) >= 3 or ("place" in position and "point" in position):
            return Layout(format, index + 1, len(row), position, row)
    if options.columns and all(number.isdigit() for number in options.columns.values()):
        roles = {int(number): role for role, number in options.columns.items()}
        formats = [Format("table", positions=" ".join(roles.get(i + 1, "-") for i in range(max(roles))))]
    layouts = (_without_header(rows, format, exact=format.name != "table") for format in formats if format.positions)
    return next(filter(None, layouts), None)


def _find_columns(names: list[str], format: Format, mapped: dict[str, str]) -> dict[str, int]:
    position = {role: names.index(plain(name)) for role, name in mapped.items() if plain(name) in names}
    for role, usual in COLUMN_NAMES.items():
        wanted = [format.columns[role], *usual] if role in format.columns else usual
        if role == "place" and "user" not in position:
            wanted = [*wanted, "id"]  # only in a file of places: among check-ins, "id" numbers the rows
        free = (names.index(name) for name in wanted if name in names and names.index(name) not in position.values())
        if role not in position and (column := next(free, None)) is not None:
            position[role] = column
    return position


def _without_header(rows: list[list[str]], format: Format, exact: bool) -> Layout | None:
    roles = format.positions.split()
    shaped = [(column, _CELL_SHAPES[role]) for column, role in enumerate(roles) if role in _CELL_SHAPES]
    filled = [(index, row) for index, row in enumerate(rows) if sum(map(bool, row)) > 2]
    fitting = [
        row
        for _, row in filled
        if len(row) >= len(roles)
        and not (exact and any(row[len(roles) :]))
        and all(shape.fullmatch(row[column].strip()) for column, shape in shaped)
    ]
    if 2 * len(fitting) < max(len(filled), 1):
        return None
    # Rows above the first good one are data, to be rejected by name, if they hold a number; else they are a title.
    first = next(index for index, row in filled if row is fitting[0] or any(map(_NUMBER.fullmatch, row)))
    position = {role: column for column, role in enumerate(roles) if role != "-"}
    return Layout(format, first, len(fitting[0]), position, [])


def check_columns(name: str, layout: Layout, mapped: dict[str, str]) -> None:
    """Refuse a table that is neither check-ins nor places, or that has two columns under a name in use."""
    roles = set(layout.position)
    names = [plain(cell) for cell in layout.header]
    for column in layout.position.values():
        if names and names.count(names[column]) > 1:
            raise InputError(f"{name} has two columns named {layout.header[column]!r}. Rename or delete one.")
    if roles & {"user", "time", "date"}:
        missing = [role for role in ("user", "place") if role not in roles]
        missing += [] if roles & {"time", "date"} else ["time"]
    else:
        missing = [role for role in ("place", "latitude", "longitude") if role not in roles and "point" not in roles]
    for role in missing:
        if role in mapped:
            raise unknown(f"column of {name}", mapped[role], layout.header)
    if missing:
        raise InputError(
            f"{name} has no column for the {' or '.join(missing)}. Its columns are: {', '.join(layout.header)}. "
            f"Name the right one with --columns={','.join(role + '=NAME' for role in missing)}."
        )
