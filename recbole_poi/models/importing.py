"""Importing a model's file from anywhere, so that it finds the modules beside it, as a script would."""

import importlib.util
import inspect
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from recbole_poi.errors import InputError, unknown

_neighbours: dict[str, Path] = {}  # the folder of each top-level module that a model's file imports from beside it


class _Neighbours:
    """The last place that Python looks: for an import inside a function, long after the file was loaded."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_neighbours[name])]) if name in _neighbours else None


def remember_neighbours(files: Iterable[Path]) -> None:
    """Let these be the modules that their names mean. `files` are a model's own, and then those that it imports."""
    own, *imported = files
    for file in imported:
        if file.suffix == ".py" and file.is_relative_to(own.parent):
            name = file.relative_to(own.parent).parts[0].removesuffix(".py")
            _make_way(name, own.parent)
            _neighbours[name] = own.parent
    if _neighbours and _Neighbours not in sys.meta_path:
        sys.meta_path.append(_Neighbours)


def _make_way(name: str, folder: Path) -> None:
    """Forget another model's neighbour of this name. That model keeps what it has imported from there."""
    if _neighbours.get(name, folder) != folder:
        del _neighbours[name]
        for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
            del sys.modules[loaded]


@contextmanager
def beside(path: Path) -> Iterator[None]:
    """Let imports look in this file's folder first."""
    folder = path.resolve().parent
    for name in [name for name in _neighbours if PathFinder.find_spec(name, [str(folder)])]:
        _make_way(name, folder)
    importlib.invalidate_caches()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def import_class(path: Path, name: str) -> type:
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"{path} is not a Python file. Give --model=FILE.py:Class.")
    file = path.resolve()
    package = ModuleType(f"recbole_poi_user_{zlib.crc32(os.fsencode(file.parent)):x}")  # for relative imports
    package.__path__ = [str(file.parent)]
    sys.modules.setdefault(package.__name__, package)
    module = ModuleType(f"{package.__name__}.{file.stem.replace('.', '_')}")
    module.__file__, module.__package__, sys.modules[module.__name__] = str(file), package.__name__, module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    if not inspect.isclass(getattr(module, name, None)):
        raise unknown(f"class of {path}", name, dict(inspect.getmembers(module, inspect.isclass)))
    return getattr(module, name)


def forget_modules(files: tuple[Path, ...]) -> None:
    """So that importing reads these files again. Python's own cache misses an edit within the same second."""
    stems = {file.parent.name if file.stem == "__init__" else file.stem for file in files}
    for name in [name for name in list(sys.modules) if name.rpartition(".")[2] in stems]:
        if (file := getattr(sys.modules[name], "__file__", None)) and Path(file).resolve() in files:
            del sys.modules[name]
            Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
