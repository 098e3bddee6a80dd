"""Replacing the files of a folder all at once, so that a kill at any moment leaves the old ones or the new.

The new files are made in a draft inside the folder. Renaming the draft commits them, and they then move up one by one.
The folder itself is never renamed: it may be a link, a mount or the working folder, and may hold the user's own files.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from recbole_poi.files import private_folder

DRAFT, COMMITTED = ".recbole-poi-draft", ".recbole-poi-committed"


def new_draft(folder: Path) -> Path:
    """An empty draft, in place of any that a killed process left."""
    private_folder(folder)
    remove(folder / DRAFT)
    return private_folder(folder / DRAFT)


def commit(folder: Path, names: Sequence[str]) -> None:
    """Replace `names` by the draft's. The draft must hold the first, and those that it lacks are deleted."""
    settle(folder, names)
    (folder / DRAFT).rename(folder / COMMITTED)
    settle(folder, names)


def settle(folder: Path, names: Sequence[str]) -> None:
    """Move committed files into place, also after a kill. The caller holds the folder's lock."""
    committed = folder / COMMITTED
    if not committed.is_dir():
        return
    if (committed / names[0]).exists():  # nothing has moved yet, so the draft still shows what is obsolete
        for name in names:
            if not (committed / name).is_file():
                remove(folder / name)
    for name in names:
        if (committed / name).exists():
            (committed / name).replace(folder / name)
    remove(committed)


def latest(folder: Path, name: str) -> Path:
    """Where a reader finds a file, whether or not it has moved into place."""
    committed = folder / COMMITTED / name
    return committed if committed.exists() else folder / name


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
