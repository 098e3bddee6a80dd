"""Settings as they are written in YAML files and on the command line. No text is ever evaluated."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from recbole_poi.errors import InputError


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-3` is a number, as it is in RecBole."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_value(text: str) -> Any:
    """The number, truth value, list or mapping that `text` spells; else the text itself."""
    if text in ("None", ""):
        return None if text else text
    try:
        return yaml.load(re.sub(r"(?<=[\w'\"]):(?=\S)", ": ", text) if text.startswith("{") else text, _Loader)
    except (yaml.YAMLError, ValueError):
        return text


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path} as YAML: {' '.join(str(error).split())}") from None


def read_settings(path: Path) -> dict[str, Any]:
    settings = read_yaml(path) or {}
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold lines of the form `setting: value`.")
    return settings


@cache
def shipped_settings(path: Path) -> dict[str, Any]:
    """The settings in one of our or RecBole's files, if there is such a file. Callers must not edit them."""
    return read_settings(path) if path.is_file() else {}


def as_list(value: Any) -> list[Any]:
    """A list from a list, one value, or text such as `a,b,c`."""
    if isinstance(value, str):
        return [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple | range) else [value]
