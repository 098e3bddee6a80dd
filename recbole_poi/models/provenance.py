"""Hashes of the code behind a result, so that no result outlives the code that made it."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import recbole_poi

_PACKAGE = Path(recbole_poi.__file__).resolve().parent


def package_hash() -> str:
    return f"{recbole_poi.__version__}+{_package_files_hash()}"


@cache
def _package_files_hash() -> str:
    return files_hash(sorted(_PACKAGE.rglob("*.py")))


def files_hash(paths: Iterable[Path]) -> str:
    """Of their contents alone, so that a project may move."""
    return _hash(path.read_bytes() if path.is_file() else None for path in paths)


def source_files(model_class: type) -> list[Path]:
    """The file of a user's class, and those of the user's that it imports, directly or not. Libraries are left out."""
    own_package = model_class.__module__.partition(".")[0]
    found: list[Path] = []
    waiting = [model_class.__module__]
    while waiting:
        name = waiting.pop()
        file = _file_of(name)
        if file and file not in found and (name.partition(".")[0] == own_package or not _in_library(file)):
            found.append(file)
            waiting += _imports(file, name if file.stem == "__init__" else name.rpartition(".")[0])
            held = vars(sys.modules[name]).values() if name in sys.modules else ()
            waiting += [value.__name__ for value in held if isinstance(value, ModuleType)]  # by `import_module`
    return found


def _imports(path: Path, package: str | None) -> Iterator[str]:
    """Every module that a file's `import` statements may mean, with the packages above it."""
    with suppress(SyntaxError, ImportError):  # a file that is broken now is hashed all the same
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{name}" for name in names]
            for parts in (name.split(".") for name in names):
                yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _file_of(name: str) -> Path | None:
    """A module's source, found without importing anything."""
    origin = getattr(sys.modules.get(name), "__file__", None)
    if origin is None and name not in sys.modules:
        parent, _, last = name.rpartition(".")
        if not parent:
            origin = getattr(importlib.util.find_spec(name), "origin", None)
        elif (above := _file_of(parent)) and above.stem == "__init__":
            options = (above.with_name(f"{last}.py"), above.with_name(last) / "__init__.py")
            origin = next(filter(Path.is_file, options), None)
    return Path(origin).resolve() if origin and Path(origin).suffix == ".py" and Path(origin).is_file() else None


def _in_library(file: Path) -> bool:
    roots: list[Any] = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), _PACKAGE]
    return any(file.is_relative_to(Path(root).resolve()) for root in roots)


def loaded_code_hash(model_class: type) -> str:
    """Of the class as it is in memory. A notebook has no file, and a file may have changed since it was imported."""
    return _hash(_describe(model_class, set()))


def names_in_code(model_class: type) -> frozenset[str]:
    """The texts in a user's class, and in their code that it names, that could be the key of a setting."""
    return frozenset(part for part in _describe(model_class, set()) if isinstance(part, str) and part.isidentifier())


def _describe(value: Any, seen: set[Any]) -> Iterator[Any]:
    """The constants and instructions of a value, and of the user's functions and classes that it names."""
    if isinstance(value, int | float | str | bytes | slice | None):
        yield value
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple):
        for part in value:
            yield from _describe(part, seen)
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, staticmethod | classmethod | property):
        yield from _describe(value.fget if isinstance(value, property) else value.__func__, seen)
    elif isinstance(value, type | FunctionType) and value not in seen and _is_the_users(value.__module__):
        seen.add(value)
        if isinstance(value, type):
            members = [member for name, member in vars(value).items() if callable(member) or name[:2] != "__"]
            yield from _describe((*value.__bases__, *members), seen)
        else:
            names = value.__code__.co_names
            named = [getattr(value, "__wrapped__", None), *map(value.__globals__.get, names)]
            modules = [each for each in named if isinstance(each, ModuleType) and _is_the_users(each.__name__)]
            named += [vars(module).get(name) for module in modules for name in names]
            yield from _describe((value.__code__, value.__defaults__, *named), seen)


def _is_the_users(module: str) -> bool:
    file = _file_of(module) if module in sys.modules else None
    # A notebook's module has no spec, and one that is built in or compiled has no source.
    return not _in_library(file) if file else getattr(sys.modules.get(module), "__spec__", None) is None


def _hash(parts: Iterable[Any]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]
