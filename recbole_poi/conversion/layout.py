"""Recognising a file from its first rows: its format, where its data starts, and which column holds what."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd

from recbole_poi.conversion.formats import COLUMN_NAMES, FORMATS, TABLE, Format
from recbole_poi.conversion.options import Options
from recbole_poi.errors import InputError

HEAD_ROWS = 200

_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(
    r".*(\d:\d\d|\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d{4}).*|\d{9,}([.,]\d+)?|\d{5}[.,]\d+|\d[.,]\d+E\+(09|1\d)"
)
_CELL_SHAPES = {"latitude": _NUMBER, "longitude": _NUMBER, "offset": _NUMBER, "time": _DATE}
# Without a time to go by, any table of counts or ids would pass for places.
_PLACE_SHAPES = dict.fromkeys(("latitude", "longitude"), re.compile(r"[-+−]?\d{0,3}[.,]\d+(e[-+]\d+)?", re.IGNORECASE))
_DEGREES = re.compile(r"\s*[-+−]?1?\d?\d[.,]\d+\s*")
_NO_PRICE = re.compile(r"[-−]|[.,]\d{3}")  # nor a rating
_SCIENTIFIC = re.compile(r"\d[.,](\d+)E\+(\d\d)")
_SURELY_A_TIME = re.compile(r".*(\d:\d\d|\d[-/.]\d+[-/.]\d).*|\d{9,}(\.\d+)?")


@dataclass(frozen=True)
class Layout:
    format: Format
    first_row: int  # index of the first row of data
    width: int
    position: dict[str, int]  # role -> column
    header: list[str]  # empty if the file has none
    unnamed_degrees: bool = False  # two columns without a role, side by side, look like coordinates

    @property
    def utc(self) -> bool:
        """Whether the format or the time column's name says that times are UTC."""
        names = [self.header[self.position[role]] for role in ("time", "date") if self.header and role in self.position]
        return self.format.utc or any(re.search("utc|gmt", name, re.IGNORECASE) for name in names)

    def is_at(self, role: str, name: str) -> bool:
        """Whether the role went to the column of this name, or of this number from 1."""
        column = self.position.get(role)
        return column is not None and plain(name) in (str(column + 1), *map(plain, self.header[column : column + 1]))


@dataclass(eq=False)
class SourceTable:
    name: str
    layout: Layout
    cells: pd.DataFrame  # text, "" where empty, indexed by line number
    broken: list[tuple[int, str, str]] = field(default_factory=list)  # line, cause, text

    @property
    def has_time(self) -> bool:
        return bool(self.layout.position.keys() & {"time", "date"})

    @property
    def is_aside(self) -> bool:
        """Whether it is about something else, such as users or their friends."""
        roles = self.layout.position.keys()
        about_places = "place" in roles and roles & {"user", "latitude", "longitude", "point"}
        atomic_places = roles >= {"place", "category"} and ":token" in "".join(self.layout.header)
        return not (
            about_places or atomic_places or self.has_time or _has_times(self.cells.head(HEAD_ROWS).to_numpy().tolist())
        )

    def column(self, role: str) -> pd.Series:
        return self.cells[self.layout.position[role]]

    def by_role(self) -> pd.DataFrame:
        return pd.DataFrame({role: self.column(role) for role in self.layout.position})


class Unrecognised(InputError):
    """A file whose columns are not known."""


class NoData(Unrecognised):
    """A file that shows no sign of holding check-ins or places."""


def plain(name: str) -> str:
    """A column's name without letter case, punctuation or RecBole's type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def recognise(rows: list[list[str]], options: Options) -> Layout | None:
    """The layout of a table that starts with `rows`, or None if they fit no format."""
    for index, row in enumerate(rows):
        layout = _with_header(index, row, options)
        if len(layout.position) >= 3 or layout.position.keys() >= {"place", "point"}:
            return noting_degrees(layout, rows[index + 1 :])
    of_checkins, of_places = _numbered(options.columns), _numbered(options.place_columns)
    formats = [*([of_checkins] if of_checkins else _formats(options)), *([of_places] if of_places else [])]
    layouts = (_without_header(rows, format, exact=format.name != "table") for format in formats if format.positions)
    return next(filter(None, layouts), None)


def partial_header(rows: list[list[str]], options: Options) -> Layout | None:
    """Where nothing is recognised: the header that names the most roles, so that the missing ones can be named."""
    layouts = [_with_header(index, row, options) for index, row in enumerate(rows) if sum(map(bool, row)) > 1]
    best = max(layouts, key=lambda layout: len(layout.position), default=None)
    return best if best and len(best.position) > 1 else None


def unrecognised(name: str, rows: list[list[str]], options: Options) -> InputError:
    width = max(map(len, rows), default=0)
    first = next((row for row in rows if len(row) == width), [])
    formats = ", ".join(dict.fromkeys(format.name for format in _formats(options)))
    return (Unrecognised if _has_times(rows) else NoData)(
        f"{name} fits no known format ({formats}). Its first row is: {', '.join(first)[:300]}. Name the columns with "
        "--columns=user=A,place=B,time=C,latitude=D,longitude=E, by their numbers if there is no header, and those of "
        "a file of places with --place_columns=place=A,latitude=B,longitude=C. If the row is not split into its "
        "columns, give --separator."
    )


def noting_degrees(layout: Layout, rows: list[list[str]]) -> Layout:
    whole = [row for row in rows if len(row) == layout.width]
    free = set(range(layout.width)) - set(layout.position.values())
    decimal = {
        column for column in free if 2 * sum(bool(_DEGREES.fullmatch(row[column])) for row in whole) > len(whole)
    }
    pairs = (row[column : column + 2] for column in decimal if column + 1 in decimal for row in whole)
    return replace(layout, unnamed_degrees=any(_NO_PRICE.search(cell) for pair in pairs for cell in pair))


def _has_times(rows: list[list[str]]) -> bool:
    timed = [row for row in rows if any(_SURELY_A_TIME.fullmatch(cell[:60].strip()) for cell in row)]
    return 2 * len(timed) >= max(len(rows), 1)


def _formats(options: Options) -> list[Format]:
    return [format for format in FORMATS if not options.format or format.name == options.format.lower()]


def _numbered(mapped: dict[str, str]) -> Format | None:
    if not mapped or not all(number.isdecimal() for number in mapped.values()):
        return None
    roles = {int(number): role for role, number in mapped.items()}
    return Format("table", positions=" ".join(roles.get(i + 1, "-") for i in range(max(roles))), benchmark=False)


def _with_header(index: int, row: list[str], options: Options) -> Layout:
    names, formats = [plain(cell) for cell in row], _formats(options)
    typed = any(re.search(":token|:float", cell) for cell in row)
    signed = (
        format
        for format in formats
        if format.signature and set(format.signature.split()) <= set(names) and (typed or format.name != "recbole")
    )
    format = next(signed, formats[0] if options.format else TABLE)
    position = _find_columns(names, format, options.columns)
    if "user" not in position and all(plain(name) in names for name in options.place_columns.values()):
        position = _find_columns(names, format, options.columns | options.place_columns)
    return Layout(format, index + 1, len(row), position, row)


def _find_columns(names: list[str], format: Format, mapped: dict[str, str]) -> dict[str, int]:
    position = {role: names.index(plain(name)) for role, name in mapped.items() if plain(name) in names}
    for role, usual in COLUMN_NAMES.items():
        wanted = [format.columns[role], *usual] if role in format.columns else usual
        if role == "place" and "user" not in position:
            wanted = [*wanted, "id"]  # only in a file of places: among check-ins, "id" numbers the rows
        if role == "public" and "user" in position:
            continue  # among check-ins, it says who may see one
        free = (names.index(name) for name in wanted if name in names and names.index(name) not in position.values())
        if role not in position and (column := next(free, None)) is not None:
            position[role] = column
    return position


def _without_header(rows: list[list[str]], format: Format, exact: bool) -> Layout | None:
    roles = format.positions.split()
    shapes = _CELL_SHAPES if "time" in roles else _PLACE_SHAPES
    shaped = [(column, shapes[role]) for column, role in enumerate(roles) if role in shapes]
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


def check_unambiguous(table: SourceTable) -> None:
    """Refuse a table that has two columns under a name in use, or ids or times that a spreadsheet has rounded."""
    for role in table.layout.position.keys() & {"user", "place", "time"}:
        rounded = list(filter(None, map(_SCIENTIFIC.fullmatch, table.column(role).head(HEAD_ROWS))))
        if rounded and min(int(match[2]) - len(match[1]) for match in rounded) >= 4:
            raise InputError(
                f"{table.name} has a {role} of {rounded[0][0]}: a spreadsheet has cut off its last digits. "
                "Export the data again, with that column as text."
            )
    header = table.layout.header
    names = [plain(cell) for cell in header]
    for column in table.layout.position.values():
        if names and names.count(names[column]) > 1:
            raise InputError(f"{table.name} has two columns named {header[column]!r}. Rename or delete one.")
