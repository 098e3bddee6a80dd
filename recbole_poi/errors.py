"""Mistakes that the user can mend."""

import traceback
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel


class InputError(ValueError):
    """A mistake in a file, a setting or a command. The message names the cause and the mend."""


class NoRows(InputError):
    """The sources hold no check-in: a mistake for a data set, and none for a history."""


def out_of_memory(error: BaseException) -> bool:
    """Torch has no exception of its own for a CPU's memory."""
    signs = ("can't allocate memory", "bad_alloc", "out of memory", "size calculation overflowed")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(s in str(error) for s in signs))


def in_words(error: BaseException) -> str | None:
    """What to tell the user of a failure that is no fault in the code; else None."""
    if out_of_memory(error):
        detail = str(error).partition("\n")[0].rpartition("memory: ")[2]
        return (
            f"Ran out of memory{f' ({detail})' if detail else ''}. "
            "Free some, or use a larger machine, less data, or a smaller model or batch."
        )
    return str(error) if isinstance(error, InputError | OSError) else None


def without_its_message(error: BaseException) -> str:
    """For a server's log: the kind of failure and where it was. A message may quote a request."""
    return f"{type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"


def unknown(kind: str, name: object, known: Iterable[str], mend: str = "") -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    spelling = {option.lower(): option for option in known}
    nearest = get_close_matches(str(name).lower(), spelling, n=1)
    if nearest:
        hint = f"Did you mean {spelling[nearest[0]]!r}?"
    else:
        hint = f"Choose from: {', '.join(sorted(spelling.values()))}." if 0 < len(spelling) <= 40 else ""
    return InputError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", hint, mend])))


def needs_coordinates(what: str, dataset: str) -> InputError:
    return InputError(
        f"{what} needs the places' coordinates, and {dataset} has none. Convert it with latitude and longitude. "
        "RecBole's own models and the counting baselines run without them."
    )


def validated[Schema: BaseModel](schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Check `values` against a pydantic schema, and word the first fault of each key for the user."""
    from pydantic import ValidationError

    try:
        return schema.model_validate(values)
    except ValidationError as error:
        by_key = {fault["loc"][:1]: fault for fault in reversed(error.errors())}
        raise InputError("\n".join(_worded(fault, schema, values) for fault in reversed(by_key.values()))) from None


def _worded(fault: Mapping[str, Any], schema: type[BaseModel], values: Mapping[str, Any]) -> str:
    message = fault["msg"].removeprefix("Value error, ").replace("Field required", "A part is missing")
    if not fault["loc"]:
        return message
    key = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
        return str(unknown("option", key, schema.model_fields))
    where = "".join(f"{part}: " for part in fault["loc"][1:] if isinstance(part, str) and part.isidentifier())
    return f"--{key}={values.get(key)} is not allowed. {where}{message}."
