"""Named tensors and plain values in one NumPy archive. Reading it unpickles nothing."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_poi.errors import InputError
from recbole_poi.files import whole_file

_VALUES = "values.json"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], values: Any = None) -> None:
    arrays: dict[str, Any] = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    arrays[_VALUES] = np.frombuffer(json.dumps(values).encode(), np.uint8)
    with whole_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            tensors = {name: torch.from_numpy(archive[name]) for name in archive.files if name != _VALUES}
            return tensors, json.loads(archive[_VALUES].tobytes())
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        reason = "it is not an archive of plain arrays" if isinstance(error, ValueError | TypeError) else error
        raise InputError(f"{path} is damaged ({reason}). Restore it, or run again with --overwrite.") from None
