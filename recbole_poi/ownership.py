"""We replace only what we wrote, and never an input."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from recbole_poi.errors import InputError
from recbole_poi.files import sha256, whole_file, write_json

MARK = ".recbole-poi.json"


def not_ours(path: Path, flag: str = "--output") -> InputError:
    return InputError(
        f"{path} would be lost, and it is not as recbole-poi wrote it. Move it away, or choose another {flag}."
    )


def paths_among(*inputs: Any) -> list[Path]:
    """The paths among arguments that may also be None, DataFrames, mappings or lists."""
    listed = (each for given in inputs for each in (given if isinstance(given, list | tuple) else [given]))
    return [Path(each).expanduser() for each in listed if isinstance(each, str | os.PathLike)]


def check_not_inputs(outputs: Iterable[Path], inputs: Sequence[Path], flag: str = "--output") -> None:
    """Refuse to replace an input under any of its names, a file of an input folder, or a folder that holds an input."""
    for output in filter(Path.exists, outputs):
        for given in filter(Path.exists, inputs):
            holders = [given, *given.resolve().parents]
            if any(map(output.samefile, holders)) or given.samefile(output.resolve().parent):
                raise InputError(f"Writing {output} would replace an input ({given}). Choose another {flag}.")


class MarkedFolder:
    """A folder whose mark holds a hash of each file that we wrote there. A file with another hash is the user's."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def hashes(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):  # a damaged mark vouches for nothing
            return {name: list(known) for name, known in json.loads((self.path / MARK).read_bytes()).items()}
        return {}

    def check(self, names: Iterable[str]) -> None:
        hashes = self.hashes()
        for path in (self.path / name for name in names):
            if path.exists() and not (path.is_file() and sha256(path) in hashes.get(path.name, [])):
                raise not_ours(path)

    def adopt(self, name: str, file: Path) -> None:
        """Vouch for `file` under `name`, and still for the one before it, which a kill may leave in place."""
        versions = [sha256(each) for each in (self.path / name, file) if each.is_file()]
        write_json(self.path / MARK, self.hashes() | {name: versions})

    def write(self, name: str, content: bytes) -> None:
        self.check([name])
        with whole_file(self.path / name) as scratch:
            scratch.write_bytes(content)
            self.adopt(name, scratch)
