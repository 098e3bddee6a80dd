"""From what the user asked for to all of a run's settings, checked against its model."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import Field, create_model

from recbole_poi.compat import RECBOLE_PROPERTIES
from recbole_poi.errors import InputError, unknown, validated
from recbole_poi.files import PROPERTIES
from recbole_poi.models import registry
from recbole_poi.settings.limits import check_limits
from recbole_poi.settings.merge import Settings, merge
from recbole_poi.settings.schema import RunSettings, Schema
from recbole_poi.settings.text import shipped_settings

DEFAULT_MODEL, DEFAULT_DATASET = "GSBPL", "demo"

logger = logging.getLogger(__name__)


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
