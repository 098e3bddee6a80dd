"""The one place where a model's name leads to its class and its default settings."""

import importlib
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import SequentialRecommender

from recbole_poi.compat import RECBOLE_PROPERTIES
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PROPERTIES, PathLike
from recbole_poi.models import importing, provenance, stock
from recbole_poi.settings.merge import merge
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
REPLAYED = ("GSBPL", "S2GRec", "HabitRec", *stock.REPLAYABLE)


@dataclass(frozen=True)
class Model:
    name: str
    cls: type
    defaults: dict[str, Any]
    # Of a model of the user's own, as it was registered:
    files: tuple[Path, ...] = ()
    files_hash: str = ""
    loaded_hash: str = ""
    names_in_code: frozenset[str] = frozenset()  # which may be settings that it reads

    @property
    def code(self) -> dict[str, str]:
        """What a run's figures depend on besides its settings and data."""
        return {"package": provenance.package_hash(), "model": self.files_hash + self.loaded_hash}

    @property
    def only_counts(self) -> bool:
        return OURS.get(self.name) == "counting"

    def differs_from(self, recorded: dict[str, str]) -> bool:
        """Whether a run that has `recorded` its code had other code of this model. Format 1 recorded none."""
        return "model" in recorded and recorded["model"] != self.code["model"]


_registered: dict[str, Model] = {}  # by name: the latest of each
_imported: dict[tuple[Path, str], Model] = {}  # by file and name


def register(model_class: type, settings_file: PathLike | None = None) -> None:
    """Make a model of your own known by its class name.

    Its default settings are in `settings_file`, or else in `ClassName.yaml` beside the class's source file, over those
    of any built-in model that it subclasses.
    """
    _registered[model_class.__name__] = _own_model(model_class, settings_file)


def _own_model(model_class: type, settings_file: PathLike | None = None) -> Model:
    name = model_class.__name__
    if not issubclass(model_class, SequentialRecommender):
        raise InputError(f"{name} must subclass recbole_poi.NextPlaceModel or RecBole's SequentialRecommender.")
    if name.lower() in map(str.lower, BUILT_IN):
        raise InputError(f"{name} is the name of a built-in model. Give your class another name.")
    source = getattr(inspect.getmodule(model_class), "__file__", None) or "notebook"
    path = Path(settings_file).expanduser() if settings_file else Path(source).with_name(f"{name}.yaml")
    inherited = [_defaults(base.__name__) for base in reversed(model_class.__mro__) if is_built_in(base)]
    defaults = merge(*inherited, read_settings(path) if settings_file or path.exists() else {})
    files = (*provenance.source_files(model_class), path.resolve())
    hashes = provenance.files_hash(files), provenance.loaded_code_hash(model_class)
    names = provenance.names_in_code(model_class) | set(
        getattr(getattr(model_class, "Settings", None), "model_fields", ())
    )
    return Model(name, model_class, defaults, files, *hashes, names)


def is_built_in(model_class: type) -> bool:
    return model_class.__name__ in BUILT_IN and model_class.__module__.partition(".")[0] in ("recbole", "recbole_poi")


def find(name: str | type) -> Model:
    """The model of a class, that called `name` in any letter case, or that of `file.py:Class` as the file is now."""
    if isinstance(name, type):
        known = _registered.get(name.__name__)
        if not is_built_in(name) and not (known and known.cls is name):
            register(name)
        name = name.__name__
    name = str(name)
    if ":" in name:
        file, _, name = name.rpartition(":")
        model = _from_file(Path(file).expanduser(), name)
        _registered[model.name] = model
        return model
    names = {known.lower(): known for known in (*BUILT_IN, *stock.UNSUPPORTED, *_registered)}
    if (found := names.get(name.lower().replace("²", "2"))) is None:
        raise unknown("model", name, [*BUILT_IN, *_registered], "For a model of your own, give --model=FILE.py:Class.")
    if found in stock.UNSUPPORTED:
        raise InputError(f"{found} cannot run here: {stock.UNSUPPORTED[found]}. Choose another model.")
    if found in _registered:
        return _registered[found]
    module = importlib.import_module(f"recbole_poi.models.{OURS[found]}") if found in OURS else None
    return Model(found, getattr(module, found) if module else stock.model_class(found), _defaults(found))


def setting_names() -> set[str]:
    """The settings of all models."""
    return set().union(*map(_defaults, BUILT_IN), *(model.defaults for model in _registered.values()))


def _defaults(name: str) -> dict[str, Any]:
    file = Path("model", f"{name}.yaml")
    settings = shipped_settings(RECBOLE_PROPERTIES / file) | shipped_settings(PROPERTIES / file)
    return {key: value for key, value in settings.items() if key not in stock.IGNORED.get(name, ())}


def _from_file(path: Path, name: str) -> Model:
    key = path.resolve(), name
    registered = _registered.get(name)
    model = registered if registered and registered.files[0] == key[0] else _imported.get(key)
    if model is None or provenance.files_hash(model.files) != model.files_hash:
        importing.forget_modules(model.files[1:] if model else ())
        with importing.beside(path):
            model = _own_model(importing.import_class(path, name))
        importing.remember_neighbours(model.files)
    _imported[key] = model
    return model
