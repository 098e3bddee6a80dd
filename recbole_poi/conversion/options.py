"""What a user can say about how to read and select check-ins."""

from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from recbole_poi.conversion.formats import COLUMN_NAMES, FORMATS
from recbole_poi.errors import unknown

_MAX_COLUMNS = 1000
_PLACE_ROLES = ("place", "latitude", "longitude", "point", "category", "name", "public")
_SEPARATOR_NAMES = {"tab": "\t", "space": " ", "^a": "\x01", "ctrl-a": "\x01"}

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
CommaSeparated = BeforeValidator(lambda value: value.strip("[]()").split(",") if isinstance(value, str) else value)


class Options(BaseModel):
    """The options of `convert`. Each is described in the command's help."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: str | None = None
    columns: dict[str, str] = {}
    place_columns: dict[str, str] = {}
    separator: str | None = None
    one_user: bool = False
    timezone: str | None = None
    shift_hours: float | None = Field(default=None, ge=-24, le=24)
    time_format: str | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    encoding: str | None = None
    bbox: Annotated[tuple[Latitude, Longitude, Latitude, Longitude] | None, CommaSeparated] = None
    center: Annotated[tuple[Latitude, Longitude] | None, CommaSeparated] = None
    radius_km: float | None = Field(default=None, gt=0)
    since: date | None = None
    until: date | None = None
    merge_repeats: float | None = Field(default=None, ge=0)
    keep_duplicates: bool = False
    max_bad_share: float | None = Field(default=None, ge=0, le=1)

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @field_validator("columns", "place_columns", mode="before")
    @classmethod
    def _parse_columns(cls, value: Any) -> Any:
        if isinstance(value, str):
            if not all("=" in pair for pair in value.split(",")):
                raise ValueError("Write it as user=A,place=B,time=C")
            pairs = [pair.split("=", 1) for pair in value.split(",")]
        else:
            pairs = [list(pair) for pair in (value or {}).items()]
        columns: dict[str, str] = {}
        for role, name in ((role.strip().lower(), str(name).strip()) for role, name in pairs):
            if columns.setdefault(role, name) != name:
                raise ValueError(f"It names two columns for the {role}")
        numbers = [int(name) for name in columns.values() if name.isdecimal()]
        if len(set(numbers)) < len(numbers) or not all(0 < number <= _MAX_COLUMNS for number in numbers):
            raise ValueError(f"Give each role a column of its own, numbered from 1 to {_MAX_COLUMNS}")
        return columns

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if text is None:
            return None
        character = _SEPARATOR_NAMES.get(text.lower(), text)
        if character.startswith("\\") and len(character) > 1:
            character = character.encode().decode("unicode_escape")
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise ValueError("Give one character, or an escape such as \\t or \\x01")
        return character

    @model_validator(mode="after")
    def _check(self) -> Options:
        for role in self.columns.keys() - COLUMN_NAMES.keys():
            raise unknown("role in --columns", role, COLUMN_NAMES)
        for role in self.place_columns.keys() - set(_PLACE_ROLES):
            raise unknown("role in --place_columns", role, _PLACE_ROLES)
        if self.format and self.format.lower() not in (names := {format.name for format in FORMATS}):
            raise unknown("format", self.format, names)
        if self.timezone:
            try:
                ZoneInfo(self.timezone)
            except KeyError, ValueError, OSError:
                raise unknown("time zone", self.timezone, available_timezones(), "Give a name such as UTC.") from None
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise unknown("encoding", self.encoding, ["utf-8", "utf-16", "latin-1", "cp1252", "shift_jis"]) from None
        if (self.center is None) != (self.radius_km is None):
            raise ValueError("--center and --radius_km go together: give both.")
        if self.bbox and self.bbox[0] > self.bbox[2]:
            raise ValueError("--bbox is SOUTH,WEST,NORTH,EAST, and its south lies north of its north.")
        return self


def take_options(asked: dict[str, Any]) -> dict[str, Any]:
    """Remove the options of `convert` from `asked`, and return them."""
    return {key: asked.pop(key) for key in list(asked) if key in Options.model_fields}
