"""Next-POI recommendation for RecBole.

Names are imported on first use, so that `recbole-poi --help` and conversion never wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_poi.errors import InputError as InputError

if TYPE_CHECKING:
    from recbole_poi.batches.needs import Needs as Needs
    from recbole_poi.batches.plan import Along as Along
    from recbole_poi.batches.plan import Plan as Plan
    from recbole_poi.commands.compare import compare as compare
    from recbole_poi.commands.evaluate import evaluate as evaluate
    from recbole_poi.commands.hyper_tuning import HyperTuning as HyperTuning
    from recbole_poi.commands.hyper_tuning import objective_function as objective_function
    from recbole_poi.commands.run import run as run
    from recbole_poi.commands.stats import stats as stats
    from recbole_poi.commands.tune import tune as tune
    from recbole_poi.conversion.convert import convert as convert
    from recbole_poi.models.base import NextPlaceModel as NextPlaceModel
    from recbole_poi.models.base import PlannedModel as PlannedModel
    from recbole_poi.models.registry import register as register
    from recbole_poi.serving.recommender import load as load

__version__ = "0.1.0"

_MODULES = {
    "convert": "conversion.convert",
    "stats": "commands.stats",
    "run": "commands.run",
    "evaluate": "commands.evaluate",
    "compare": "commands.compare",
    "tune": "commands.tune",
    "HyperTuning": "commands.hyper_tuning",
    "objective_function": "commands.hyper_tuning",
    "load": "serving.recommender",
    "register": "models.registry",
    "NextPlaceModel": "models.base",
    "PlannedModel": "models.base",
    "Needs": "batches.needs",
    "Plan": "batches.plan",
    "Along": "batches.plan",
}
__all__ = ["InputError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
