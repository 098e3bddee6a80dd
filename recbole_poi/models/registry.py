"""The one place where a model's name leads to its class and its default settings."""

import importlib
import importlib.util
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import SequentialRecommender

from recbole_poi.compat import RECBOLE_PROPERTIES
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PROPERTIES, PathLike, sha256
from recbole_poi.models import stock
from recbole_poi.settings.text import read_settings, shipped_settings

OURS = {
    "GSBPL": "gsbpl.model",
    "S2GRec": "s2grec.model",
    "HabitRec": "habitrec.model",
    "Popular": "counting",
    "UserFrequency": "counting",
    "UserMarkov": "counting",
}
BUILT_IN = (*OURS, *stock.RUNNABLE)


@dataclass(frozen=True)
class Model:
    name: str
    cls: type
    defaults: dict[str, Any]


_registered: dict[str, Model] = {}


def register(model_class: type, settings_file: PathLike | None = None) -> None:
    """Make a model of your own known by its class name.

    Its default settings are in `settings_file`, or else in `ClassName.yaml` beside the class's source file.
    """
    name = model_class.__name__
    if not issubclass(model_class, SequentialRecommender):
        raise InputError(f"{name} must subclass recbole_poi.NextPlaceModel or RecBole's SequentialRecommender.")
    if name.lower() in map(str.lower, BUILT_IN):
        raise InputError(f"{name} is the name of a built-in model. Give your class another name.")
    source = getattr(inspect.getmodule(model_class), "__file__", None) or "notebook"
    path = Path(settings_file) if settings_file else Path(source).with_name(f"{name}.yaml")
    add(Model(name, model_class, read_settings(path) if settings_file or path.exists() else {}))


def add(model: Model) -> None:
    _registered[model.name] = model


def find(name: str) -> Model:
    """The model called `name` in any letter case, or the class that `file.py:Class` names."""
    if ":" in name:
        file, _, name = name.rpartition(":")
        if name not in _registered or Path(inspect.getfile(_registered[name].cls)) != Path(file).resolve():
            register(_import_class(Path(file), name))
    names = {known.lower(): known for known in (*BUILT_IN, *stock.UNSUPPORTED, *_registered)}
    if (found := names.get(name.lower().replace("²", "2"))) is None:
        raise unknown("model", name, [*BUILT_IN, *_registered], "For a model of your own, give --model=FILE.py:Class.")
    if found in stock.UNSUPPORTED:
        raise InputError(f"{found} cannot run here: {stock.UNSUPPORTED[found]}. Choose another model.")
    if found in _registered:
        return _registered[found]
    module = importlib.import_module(f"recbole_poi.models.{OURS[found]}") if found in OURS else None
    return Model(found, getattr(module, found) if module else stock.model_class(found), _defaults(found))


def source_hash(name: str) -> str | None:
    """For a model of the user's own, a hash of its file: a run of older code is not a run of this model."""
    source = getattr(inspect.getmodule(_registered[name].cls), "__file__", None) if name in _registered else None
    return sha256(Path(source)) if source else None


def setting_names() -> set[str]:
    """The settings of all models."""
    return set().union(*map(_defaults, BUILT_IN), *(model.defaults for model in _registered.values()))


def _defaults(name: str) -> dict[str, Any]:
    file = Path("model", f"{name}.yaml")
    settings = shipped_settings(RECBOLE_PROPERTIES / file) | shipped_settings(PROPERTIES / file)
    return {key: value for key, value in settings.items() if key not in stock.IGNORED.get(name, ())}


def _import_class(path: Path, name: str) -> type:
    spec = importlib.util.spec_from_file_location(f"recbole_poi_user_{path.stem}", path.resolve())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file. Give --model=FILE.py:Class.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not inspect.isclass(getattr(module, name, None)):
        raise unknown(f"class of {path}", name, dict(inspect.getmembers(module, inspect.isclass)))
    return getattr(module, name)
