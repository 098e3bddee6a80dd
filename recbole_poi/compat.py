"""Ways to mend RecBole 1.2.0's functions without changing them for anybody else."""

from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any

import numpy as np


def rebound(function: Callable[..., Any], **names: Any) -> Callable[..., Any]:
    """A copy of one of RecBole's functions that sees `names` in place of its module's. Nobody else sees a change."""
    copy = FunctionType(
        function.__code__, function.__globals__ | names, None, function.__defaults__, function.__closure__
    )
    return update_wrapper(copy, function)


def subclass_with(cls: type, method: str, **names: Any) -> Any:
    """A subclass whose `method` is `rebound`."""
    return type(cls.__name__, (cls,), {method: rebound(getattr(cls, method), **names)})


class _OldNumpy:
    """RecBole's metrics and plot use `np.float` and `np.str`, which numpy has removed."""

    def __getattr__(self, name: str) -> Any:
        return {"float": float, "str": str}.get(name) or getattr(np, name)


OLD_NUMPY = _OldNumpy()
