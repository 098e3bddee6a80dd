"""Merging every source of settings into one mapping."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_poi.files import PROPERTIES, PathLike
from recbole_poi.settings.text import parse_value
from recbole_poi.settings.tuned import ConfigFile, applied, warn_of_unused

Settings = dict[str, Any]
ConfigFiles = PathLike | Sequence[PathLike] | None

# These change neither the data of a run nor, beyond rounding and the draws of dropout, its figures.
INCIDENTAL = ("data_path", "show_progress", "use_gpu", "gpu_id", "cuda_graphs", "threads")
_VERBATIM = ("model", "dataset", "data_path", "gpu_id", "separator", "field_separator", "seq_separator")


def user_settings(config_files: ConfigFiles, overrides: Mapping[str, Any]) -> Settings:
    """What the user asked for: the config files in order, then `overrides`, where text is read as YAML."""
    parsed = {key: _parsed(key, value) for key, value in overrides.items() if key not in _VERBATIM or value is not None}
    files = read_config_files(config_files)
    named = merge(*(file.settings for file in files), parsed)
    warn_of_unused(files, [named.get("model")])
    return merge(*applied(files, named.get("model"), named.get("dataset")), parsed)


def read_config_files(config_files: ConfigFiles) -> list[ConfigFile]:
    return list(map(ConfigFile.read, listed_files(config_files)))


def _parsed(key: str, value: Any) -> Any:
    if key in _VERBATIM:
        return value if isinstance(value, type) else str(value)  # a model may be a class
    return parse_value(value) if isinstance(value, str) else value


def listed_files(config_files: ConfigFiles) -> list[Path]:
    """The files meant. A text that is no file's name may name several, between spaces or commas."""
    files: list[PathLike] = []
    for given in [config_files] if isinstance(config_files, str | os.PathLike) else config_files or []:
        several = isinstance(given, str) and not shipped_or_own(given).is_file()
        files += str(given).replace(",", " ").split() if several else [given]
    return list(map(shipped_or_own, files))


def shipped_or_own(file: PathLike) -> Path:
    """The user's file, or else the shipped one that `properties/...` names from any folder."""
    own, shipped = Path(file).expanduser(), PROPERTIES / Path(file).as_posix().removeprefix("properties/")
    return shipped if shipped.is_file() and not own.exists() else own


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. Nested settings are merged, except `split`, whose kinds exclude each other."""
    merged: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, dict) and isinstance(merged.get(key), dict) and key != "split"
            merged[key] = merge(merged[key], value) if nested else value
    return merged


def first_difference(one: Settings, other: Settings) -> str | None:
    """A setting that would give the two runs different figures."""
    return next((key for key in one | other if key not in INCIDENTAL and one.get(key) != other.get(key)), None)
