"""Settings as they are written in YAML files and on the command line. No text is ever evaluated."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from recbole_poi.errors import InputError


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-3` is a number, as it is in RecBole."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


_MAX_BYTES, _MAX_VALUES, _MAX_DEPTH = 1 << 20, 100_000, 20


def _load(text: str, labels: bool = False) -> Any:
    """YAML of a bounded size, in which no key hides another. With `labels`, the outermost keys stay text."""
    loader = _Loader(text)
    try:
        root = loader.get_single_node()
    except RecursionError:
        raise InputError(f"it is nested over {_MAX_DEPTH} deep") from None
    waiting = [(root, 0)]
    for _ in range(_MAX_VALUES):  # an alias counts each time that it is used
        if not waiting:
            return root and loader.construct_document(root)
        node, depth = waiting.pop()
        if depth > _MAX_DEPTH:
            raise InputError(f"it is nested over {_MAX_DEPTH} deep")
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, as_text=labels and node is root)
            waiting += [(part, depth + 1) for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(part, depth + 1) for part in node.value]
    raise InputError(f"it holds over {_MAX_VALUES:,} values")


def _check_keys(mapping: yaml.MappingNode, as_text: bool) -> None:
    seen: dict[str, yaml.Node] = {}
    for key, value in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if seen.setdefault(key.value, value).value != value.value:
                raise InputError(f"line {key.start_mark.line + 1} gives {key.value!r} a second time. Give it once")
            if as_text:
                key.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG


def parse_value(text: str) -> Any:
    """The number, truth value, list or mapping that `text` spells; else the text itself."""
    if text in ("None", ""):
        return None if text else text
    try:
        return _load(re.sub(r"(?<=[\w'\"]):(?=\S)", ": ", text) if text.startswith("{") else text)
    except InputError as error:
        raise InputError(f"Cannot read the value {text[:60]!r}: {error}.") from None
    except yaml.YAMLError, ValueError:
        return text


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"it is larger than {_MAX_BYTES >> 20} MB")
        return _load(path.read_text(encoding="utf-8-sig"), labels=True)  # the label `No` is not False
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path} as YAML: {' '.join(str(error).split())}.") from None


def read_settings(path: Path) -> dict[str, Any]:
    settings = read_yaml(path) or {}
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold lines of the form `setting: value`.")
    return settings


@cache
def shipped_settings(path: Path) -> dict[str, Any]:
    """The settings in one of our or RecBole's files, if there is such a file. Callers must not edit them."""
    return read_settings(path) if path.is_file() else {}


def as_list(value: Any) -> list[Any]:
    """A list from a list, one value, or text such as `a,b,c`."""
    if isinstance(value, str):
        return [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple | range) else [value]
