"""The one place where a model's name leads to its class and its default settings."""

import importlib
import inspect
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import SequentialRecommender

from recbole_poi.conversion.predictions import is_predictions
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PROPERTIES, PathLike, sha256
from recbole_poi.models import importing, provenance, stock
from recbole_poi.settings.config import RECBOLE_PROPERTIES
from recbole_poi.settings.merge import merge
from recbole_poi.settings.text import read_settings, shipped_settings

OURS = ("GSBPL", "S2GRec", "HabitRec")
COUNTING = ("Popular", "UserFrequency", "UserMarkov")
RIVALS = (
    *("LSTM", "FPMCLR", "STRNN", "STGN", "ATSTLSTM", "DeepMove", "LSTPM", "Flashback", "PLSPL"),
    *("STAN", "GeoSAN", "ASGNN", "SGRec", "GETNext", "STHGCN"),
)
BUILT_IN = (*OURS, *COUNTING, *RIVALS, *stock.RUNNABLE)
GROUPS = {"ours": OURS, "counting": COUNTING, "rivals": RIVALS, "stock": stock.RUNNABLE, "all": BUILT_IN}
REPLAYED = (*OURS, *RIVALS, *stock.REPLAYABLE)

_MODULES = {name: f"{name.lower()}.model" for name in OURS} | dict.fromkeys(COUNTING, "counting")
_MODULES |= {name: f"rivals.{name.lower()}" for name in RIVALS}


class Predictions:
    """Stands for the class of a model that is a file of predictions."""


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
    def built_in(self) -> bool:
        return not self.files

    @property
    def is_file(self) -> bool:
        return self.cls is Predictions

    @property
    def trains(self) -> bool:
        return not self.is_file and self.name not in COUNTING

    @property
    def label(self) -> str:
        return self.files[0].stem if self.is_file else self.name

    def check_is_no_file(self, done: str) -> None:
        if self.is_file:
            raise InputError(f"{self.files[0].name} holds predictions, which cannot be {done}. Use `run` or `compare`.")

    def differs_from(self, recorded: dict[str, str]) -> bool:
        """Whether a run that has `recorded` its code had other code of this model. Format 1 recorded none."""
        return "model" in recorded and recorded["model"] != self.code["model"]


_registered: dict[str, Model] = {}  # the user's, by name: the latest of each
_imported: dict[tuple[Path, str], Model] = {}  # by file and name
# A model of the user's may have a rival's name. The bare name then stays the rival's, unless `register` has claimed it.
_claimed: set[str] = set()
_found: dict[str, Model] = {}  # by name: what `find` last gave


def register(model_class: type, settings_file: PathLike | None = None) -> None:
    """Make a model of your own known by its class name.

    Its default settings are in `settings_file`, or else in `ClassName.yaml` beside the class's source file, over those
    of any built-in model that it subclasses.
    """
    _registered[model_class.__name__] = _own_model(model_class, settings_file)
    _claimed.add(model_class.__name__)


def _own_model(model_class: type, settings_file: PathLike | None = None) -> Model:
    name = model_class.__name__
    if not issubclass(model_class, SequentialRecommender):
        raise InputError(f"{name} must subclass recbole_poi.NextPlaceModel or RecBole's SequentialRecommender.")
    if name.lower() in map(str.lower, set(BUILT_IN) - set(RIVALS)):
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


def find(name: PathLike | type | Model) -> Model:
    """The model of a class, of a name in any letter case, or of `file.py:Class` or predictions as the file is now."""
    if isinstance(name, Model):
        model = name
    elif isinstance(name, type):
        model = built_in(name.__name__) if is_built_in(name) else _of_class(name)
    elif is_predictions(name := str(name)):
        model = _of_predictions(Path(name).expanduser())
    elif ":" in name:
        file, _, name = name.rpartition(":")
        model = _from_file(Path(file).expanduser(), name)
    else:
        model = _by_name(name)
    if not model.built_in:
        _registered[model.name] = model
    _found[model.name] = model
    return model


def resolved(name: str) -> Model:
    """The model of settings that have just been resolved, and hold only its name."""
    return _found.get(name) or find(name)


def of_run(name: str, code: dict[str, str], given: str | type | None) -> Model:
    """The model of a run folder that has recorded this `name` and `code`. Format 1 has no code, and no rivals."""
    rival = name in RIVALS and code.get("model") == ""
    if given is not None:
        model = find(given)
    elif rival:
        model = find(built_in(name))
    else:
        model = find(_registered.get(name, name))
    if model.name == name and name in RIVALS and model.built_in != rival:
        own = f"a model of your own, not of the built-in {name}. Give --model=FILE.py:{name}"
        raise InputError(f"This run is of {f'the built-in {name}. Leave out --model' if rival else own}.")
    return model


def members(name: str | type) -> tuple[str | type, ...]:
    """The models of a group, or else the one that is named."""
    return GROUPS.get(name.lower(), (name,)) if isinstance(name, str) and name not in _claimed else (name,)


def _by_name(name: str) -> Model:
    names = {known.lower(): known for known in (*_registered, *BUILT_IN, *stock.UNSUPPORTED, *_claimed)}
    if (found := names.get(name.lower().replace("²", "2").replace("-", ""))) is None:
        raise unknown("model", name, [*BUILT_IN, *_registered], "For a model of your own, give --model=FILE.py:Class.")
    if found in stock.UNSUPPORTED:
        raise InputError(f"{found} cannot run here: {stock.UNSUPPORTED[found]}. Choose another model.")
    return built_in(found) if found in BUILT_IN and found not in _claimed else _registered[found]


def built_in(name: str) -> Model:
    module = importlib.import_module(f"recbole_poi.models.{_MODULES[name]}") if name in _MODULES else None
    return Model(name, getattr(module, name) if module else stock.model_class(name), _defaults(name))


def _of_predictions(path: Path) -> Model:
    """Its name is an identifier, as a run folder needs."""
    if not path.is_file():
        raise InputError(f"There is no file of predictions {path}. Check the path.")
    name = re.sub(r"\W|^(?=\d)", "_", path.name, flags=re.ASCII)
    return Model(name, Predictions, {}, (path.resolve(),), sha256(path)[:16])


def _of_class(model_class: type) -> Model:
    known = _registered.get(model_class.__name__)
    return known if known and known.cls is model_class else _own_model(model_class)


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
