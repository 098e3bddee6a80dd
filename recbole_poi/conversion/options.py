"""What a user can say about how to read and select check-ins."""

from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from recbole_poi.conversion.formats import COLUMN_NAMES, FORMATS
from recbole_poi.errors import unknown

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
CommaSeparated = BeforeValidator(lambda value: value.strip("[]()").split(",") if isinstance(value, str) else value)


class Options(BaseModel):
    """The options of `convert`. Each is described in the command's help."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: str | None = None
    columns: dict[str, str] = {}
    timezone: str | None = None
    time_format: str | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    encoding: str | None = None
    bbox: Annotated[tuple[Latitude, Longitude, Latitude, Longitude] | None, CommaSeparated] = None
    center: Annotated[tuple[Latitude, Longitude] | None, CommaSeparated] = None
    radius_km: float | None = Field(default=None, gt=0)
    since: date | None = None
    until: date | None = None
    merge_repeats: float | None = Field(default=None, ge=0)
    max_bad_share: float | None = Field(default=None, ge=0, le=1)

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @field_validator("columns", mode="before")
    @classmethod
    def _parse_columns(cls, value: Any) -> Any:
        if isinstance(value, str):
            if not all("=" in pair for pair in value.split(",")):
                raise ValueError("Write it as user=A,place=B,time=C")
            value = dict(pair.split("=", 1) for pair in value.split(","))
        return {role.strip().lower(): str(name).strip() for role, name in (value or {}).items()}

    @model_validator(mode="after")
    def _check(self) -> "Options":
        for role in self.columns.keys() - COLUMN_NAMES.keys():
            raise unknown("role in --columns", role, COLUMN_NAMES)
        if self.format and self.format.lower() not in (names := {format.name for format in FORMATS}):
            raise unknown("format", self.format, names)
        if self.timezone:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError):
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
