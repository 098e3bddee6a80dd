"""Merging every source of settings into one checked mapping."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from recbole_poi.compat import RECBOLE_PROPERTIES
from recbole_poi.errors import InputError, unknown, validated
from recbole_poi.files import PROPERTIES, PathLike
from recbole_poi.models import registry
from recbole_poi.settings.limits import check_limits
from recbole_poi.settings.schema import RunSettings, Schema
from recbole_poi.settings.text import parse_value, read_settings, shipped_settings

Settings = dict[str, Any]
ConfigFiles = PathLike | Sequence[PathLike] | None

DEFAULT_MODEL, DEFAULT_DATASET = "GSBPL", "demo"
# These change neither the data nor the figures of a run.
INCIDENTAL = ("data_path", "show_progress", "use_gpu", "gpu_id")
_VERBATIM = ("model", "dataset", "data_path", "gpu_id", "separator")

logger = logging.getLogger(__name__)


def user_settings(config_files: ConfigFiles, overrides: Mapping[str, Any]) -> Settings:
    """What the user asked for: the config files in order, then `overrides`, where text is read as YAML."""
    parsed = {
        key: str(value) if key in _VERBATIM else parse_value(value) if isinstance(value, str) else value
        for key, value in overrides.items()
        if not (key in _VERBATIM and value is None)
    }
    return merge(*map(read_settings, listed_files(config_files)), parsed)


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


def resolve(asked: Mapping[str, Any], warn_unused: bool = True, stored: bool = False) -> Settings:
    """All settings of one run as plain values, with `model` and `dataset`. Resolving them again changes nothing.

    The limits on sizes do not apply to settings that a run has `stored`.
    """
    asked = dict(asked)
    model = registry.find(str(asked.pop("model", DEFAULT_MODEL)))
    dataset = str(asked.pop("dataset", DEFAULT_DATASET))
    own = {key: value for key, value in model.defaults.items() if key not in RunSettings.model_fields}
    for key in [key for key in asked if key not in RunSettings.model_fields and key not in own]:
        _check_known(key, own)
        del asked[key]
        if warn_unused:
            logger.warning("%s does not use --%s, a setting of other models.", model.name, key)
    # The dataset YAML fills the filter and protocol later, once the data shows whether it brings its own split.
    values = merge(shipped_settings(PROPERTIES / "overall.yaml"), model.defaults, asked)
    shared = validated(RunSettings, {key: value for key, value in values.items() if key not in own})
    schema = getattr(model.cls, "Settings", None) or _schema_like(own, sizes=model.name in registry.BUILT_IN)
    particular = validated(schema, {key: values[key] for key in own})
    settings = {"model": model.name, "dataset": dataset} | shared.model_dump() | particular.model_dump()
    if not stored:
        check_limits(settings, own if model.name in registry.BUILT_IN else ())
    return settings


def first_difference(one: Settings, other: Settings) -> str | None:
    """A setting that would give the two runs different figures."""
    return next((key for key in one | other if key not in INCIDENTAL and one.get(key) != other.get(key)), None)


def _check_known(key: str, own: Settings) -> None:
    of_models = registry.setting_names()
    if key in of_models:
        return
    for file in ("overall.yaml", "dataset/sample.yaml"):
        if key in shipped_settings(RECBOLE_PROPERTIES / file):
            mend = "Use --output for the run's folder." if key == "checkpoint_dir" else "Remove it."
            raise InputError(f"RecBole's setting {key!r} would have no effect on any model here. {mend}")
    raise unknown("setting", key, {*RunSettings.model_fields, *own, *of_models, "model", "dataset", "source", "output"})


def _schema_like(defaults: Settings, sizes: bool) -> type[Schema]:
    """For a model without a schema: each setting has the type of its default. With `sizes`, a count stays positive."""
    kinds: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str, list: list}
    fields: dict[str, Any] = {
        key: (kinds.get(type(value), Any), Field(gt=0) if sizes and type(value) is int and value > 0 else ...)
        for key, value in defaults.items()
    }
    return create_model("Settings", __base__=Schema, **fields)
