"""What the server takes and gives, as OpenAPI describes it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from recbole_poi.fields import USER
from recbole_poi.serving.checkins import Checkin, Id, Text
from recbole_poi.serving.offers import Filters
from recbole_poi.serving.recommender import Near

MAX_TOP, MAX_USERS = 100, 100

Names = Annotated[list[Text], Field(max_length=10_000)]


class Options(BaseModel):
    """Those of `recommend`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    top: int = Field(default=10, ge=1, le=MAX_TOP)
    at: Text | None = Field(default=None, description="For a model with target_time: a date and time, 20:00 or now")
    new_only: bool = False
    within_km: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    category: Names = []
    exclude_category: Names = []
    private_category: Names = []
    exclude: Names = Field(default=[], description="Ids of places")
    min_visitors: int = Field(default=3, ge=0)
    suggest: bool = False
    why: bool = False

    def filters(self) -> dict[str, object]:
        return {name: value for name, value in self if name in Filters.model_fields and value != []}


class InQuery(Options):
    near: Text | None = Field(default=None, description="LAT,LON")
    key: str | None = Field(default=None, description="Of the link that `serve` prints, in place of the token")


class ById(InQuery):
    user: Id


class ForMap(InQuery):
    user: Text = ""


class OwnCheckin(Checkin):
    user: Id = Field(default="", validation_alias=AliasChoices("user", USER), description="By default the request's")


class WithHistory(Options):
    user: Id | None = None
    near: Near = Field(default=None, description="[LAT, LON]")
    history: list[OwnCheckin] | None = None
    history_mode: Literal["add", "replace"] | None = None


class Row(BaseModel):
    user: str
    rank: int
    place: str
    score: float
    name: str
    category: str
    latitude: float | None
    longitude: float | None
    distance_km: float | None
    visited_before: bool
    popular_fallback: bool
    why: str | None = None
    target_time: datetime | str | None = None
