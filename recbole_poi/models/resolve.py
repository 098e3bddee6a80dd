"""From what the user asked for to all of a run's settings, checked against its model."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import Field, create_model

from recbole_poi.errors import InputError, unknown, validated
from recbole_poi.files import PROPERTIES
from recbole_poi.models import registry
from recbole_poi.settings.limits import check_limits
from recbole_poi.settings.merge import INCIDENTAL, Settings, merge
from recbole_poi.settings.recbole_keys import (
    FOR_THE_MODEL,
    RECBOLE_KEYS,
    TRANSFORM_KEYS,
    refusal,
    say_what_had_no_effect,
)
from recbole_poi.settings.schema import RunSettings, Schema
from recbole_poi.settings.text import shipped_settings
from recbole_poi.settings.tuned import OF_THE_TASK

DEFAULT_MODEL, DEFAULT_DATASET = "GSBPL", "demo"

logger = logging.getLogger(__name__)


def resolve(
    asked: Mapping[str, Any], warn_unused: bool = True, stored: bool = False, started: bool = False
) -> Settings:
    """All settings of one run as plain values, with `model` and `dataset`. Resolving them again changes nothing.

    All that is wrong with them is refused in one message. The limits on sizes do not apply to what a run has `stored`.
    Only a model that is `started` from other weights may have no epochs.
    """
    asked = dict(asked)
    model = registry.find(asked.pop("model", DEFAULT_MODEL))
    dataset = str(asked.pop("dataset", DEFAULT_DATASET))
    own = {key: value for key, value in model.defaults.items() if key not in RunSettings.model_fields}
    others = {key: asked.pop(key) for key in list(asked) if key not in RunSettings.model_fields and key not in own}
    read = {key: others.pop(key) for key in list(others) if _reads(model, key)}
    faults = list(filter(None, (_fault(key, value, model) for key, value in others.items())))

    # The dataset YAML fills the filter and protocol later, once the data shows whether it brings its own split.
    values = merge(shipped_settings(PROPERTIES / "overall.yaml"), model.defaults, asked)
    schema = getattr(model.cls, "Settings", None) or _schema_like(own, sizes=model.built_in)
    declared = {key: read.pop(key) for key in list(read) if key in schema.model_fields}
    settings: Settings = {"model": model.name, "dataset": dataset}
    for part, given in (
        (RunSettings, {key: value for key, value in values.items() if key not in own}),
        (schema, {key: values[key] for key in own} | declared),
    ):
        try:
            settings |= validated(part, given).model_dump()
        except InputError as error:
            faults.append(str(error))
    if settings.get("epochs") == 0 and not (stored or started):
        faults.append("--epochs=0 is not allowed. It trains nothing, so it needs the weights of `run --init_from`.")
    if faults:
        raise InputError("\n".join(faults))
    if not stored:
        check_limits(settings, own if model.built_in else ())
    if warn_unused:
        _warn_of_unused(others, model)
    return settings | read


def uses(model: registry.Model, key: str, asked: Mapping[str, Any]) -> bool:
    """Whether a setting that is `asked` for can change this model's figures."""
    if key not in resolve(asked, warn_unused=False) or key in getattr(model.cls, "unused_settings", ()):
        return False
    return model.trains or key in OF_THE_TASK


def changed_settings(settings: Settings, model: registry.Model) -> Settings:
    """Those that differ from the model's defaults, and that can change its figures."""
    defaults = resolve({"model": model, "dataset": settings["dataset"]}, warn_unused=False)
    changed = {key: value for key, value in settings.items() if value != defaults.get(key)}
    shown = (
        key for key in changed if key not in (*INCIDENTAL, "seed") and uses(model, key, settings | {"model": model})
    )
    return {key: _difference(changed[key], defaults.get(key)) for key in shown}


def _difference(value: Any, default: Any) -> Any:
    if isinstance(value, dict) and isinstance(default, dict):
        return {key: part for key, part in value.items() if part != default.get(key)}
    return value


def _reads(model: registry.Model, key: str) -> bool:
    """A RecBole model has no list of its settings. Those of a user's are the ones that its code names."""
    if model.built_in or key in RECBOLE_KEYS.difference(FOR_THE_MODEL):
        return False
    return key in model.names_in_code or key in TRANSFORM_KEYS


def _fault(key: str, value: Any, model: registry.Model) -> str | None:
    """What is wrong with a setting that this model does not have."""
    if key in RECBOLE_KEYS:
        return refusal(key, value)
    of_models = registry.setting_names()
    if key in of_models:
        return None
    known = {*RunSettings.model_fields, *model.defaults, *of_models, *RECBOLE_KEYS, *model.names_in_code}
    return str(unknown("setting", key, {*known, "model", "dataset", "source", "output"}))


def _warn_of_unused(unused: Settings, model: registry.Model) -> None:
    say_what_had_no_effect(unused)
    if of_others := [f"--{key}" for key in unused if key not in RECBOLE_KEYS]:
        kind = "settings" if of_others[1:] else "a setting"
        logger.warning("%s does not use %s, %s of other models.", model.name, ", ".join(of_others), kind)


def _schema_like(defaults: Settings, sizes: bool) -> type[Schema]:
    """For a model without a schema: each setting has the type of its default. With `sizes`, a count stays positive."""
    kinds: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str, list: list}
    fields: dict[str, Any] = {
        key: (kinds.get(type(value), Any), Field(gt=0) if sizes and type(value) is int and value > 0 else ...)
        for key, value in defaults.items()
    }
    return create_model("Settings", __base__=Schema, **fields)
