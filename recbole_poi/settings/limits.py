"""The largest sizes that a new run takes. One far past them would fill any memory, or never end, before it failed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from recbole_poi.errors import InputError
from recbole_poi.settings.text import as_list

_MODEL_SIZE, _MODEL_DEPTH = 8192, 128
_SHARED = {"topk": 10_000, "sample_num": 10_000, "softmax_samples": 1_000_000}
_BOUNDED_BY_THE_DATA = ("graph_stride", "contrastive_batch_size")


def check_limits(settings: Mapping[str, Any], model_settings: Iterable[str] = ()) -> None:
    """`model_settings` names those of a built-in model, whose whole numbers are all sizes or depths."""
    limits = _SHARED | {
        key: _MODEL_DEPTH if re.search("layer|head|block|hops", key) else _MODEL_SIZE
        for key in model_settings
        if key not in _BOUNDED_BY_THE_DATA
    }
    for key, value in settings.items():
        if isinstance(value, dict):
            check_limits(value)
        elif key in limits and any(type(part) is int and part > limits[key] for part in as_list(value)):
            raise InputError(f"{key}={value} is not allowed: the limit is {limits[key]:,}.")
