"""What a category's name says about a place: whether people live there, and whether it is fit to suggest."""

import re
from fnmatch import translate
from functools import cache, lru_cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt

from recbole_poi.errors import InputError, validated
from recbole_poi.files import PROPERTIES
from recbole_poi.settings.merge import shipped_or_own
from recbole_poi.settings.text import read_yaml

# Where people live, as Foursquare, Gowalla and Weeplaces name it. Not "Furniture / Home Store" or "Funeral Home".
_DWELLING = (
    r"homes?|houses?|housing( development)?|residences?|residential( building| area)?|apartments?( building| complex)?"
    r"|flat|condo(minium)?s?|duplex|townhouse|dorm(itory)?|(college )?residence hall|(fraternity|sorority) house"
    r"|trailer park|assisted living|(nursing|retirement|care|mobile) homes?"
)
_FOURSQUARE_IDS = "4bf58dd8d48988d103941735|5032891291d4c4b30a586d68|4d954b06a243a5684965b473|4f2a210c4b9023bd5841ed28"
_PRIVATE_HOME = re.compile(
    rf"(my |private |friend'?s |family )?({_DWELLING})( ?(/|or|&) ?({_DWELLING}))*( ?\(.*\))?"
    rf"|.*\(private\)|{_FOURSQUARE_IDS}",
    re.IGNORECASE,
)


@lru_cache(1 << 16)
def _fits(pattern: re.Pattern[str], category: str) -> bool:
    """A category may be a list of several, or a path whose last part is the most exact."""
    names = (re.split("[:>]", path)[-1] for path in re.split("[,;|]", category.replace("_", " ")))
    return any(pattern.fullmatch(" ".join(name.split())) for name in (category, *names))


def is_private_home(category: str) -> bool:
    return _fits(_PRIVATE_HOME, category)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    per_category: PositiveInt
    leave_out: dict[str, list[str] | None] | list[str] | None


class Suggestions:
    """The rules of `--suggest`."""

    def __init__(self, path: Path) -> None:
        try:
            rules = validated(_File, read_yaml(path))
        except InputError as error:
            raise InputError(f"{path} must be laid out as properties/suggest.yaml is. {str(error)[:300]}") from None
        groups = rules.leave_out.values() if isinstance(rules.leave_out, dict) else [rules.leave_out]
        patterns = [translate(" ".join(name.split())) for group in groups for name in group or ()]
        self.per_category, self._left_out = rules.per_category, re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def leaves_out(self, category: str) -> bool:
        return is_private_home(category) or _fits(self._left_out, category)


def suggestions(file: Path | None) -> Suggestions:
    path = shipped_or_own(file) if file else PROPERTIES / "suggest.yaml"
    if not path.is_file():
        raise InputError(f"--suggest_file={file} does not exist. Check the path.")
    return _as_saved(path.resolve(), path.stat().st_mtime_ns)


@cache
def _as_saved(path: Path, saved: int) -> Suggestions:
    return Suggestions(path)
