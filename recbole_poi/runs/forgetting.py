"""A run's own files without some users."""

import hashlib
from collections.abc import Collection

import pandas as pd
import torch

from recbole_poi.conversion.atomic import City
from recbole_poi.data.later import joined_places, pinned
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, PUBLIC, USER
from recbole_poi.files import unescaped, write_csv
from recbole_poi.runs.folder import RANKS, SEEN, RunFolder
from recbole_poi.runs.seen import marks_of
from recbole_poi.tensor_file import load_tensors, save_tensors


def user_hash(user: str) -> str:
    """What is kept of a forgotten user, so that they stay out."""
    return hashlib.sha256(f"recbole-poi user {user}".encode(errors="replace")).hexdigest()[:32]


def forgotten_among(users: Collection[str], hashes: Collection[str]) -> set[str]:
    return {user for user in users if user_hash(user) in hashes} if hashes else set()


def task_without(task: Task, users: set[str], theirs_alone: Collection[str]) -> Task:
    """A place where only they have been may be their home. It goes with them, unless it is public."""
    city = pinned(task)
    checkins = city.checkins[~city.checkins[USER].isin(users)].reset_index(drop=True)
    if checkins.empty:
        raise InputError("That would forget every user that the run was trained on. Delete its folder instead.")
    checkins = checkins.astype({USER: str, PLACE: str})  # a column of categories would keep their ids
    # What an update has said of a place goes before what the run started with.
    described = joined_places(city.places, city.more_places)
    gone = described[PLACE][
        described[PLACE].isin(theirs_alone) & ~described.get(PUBLIC, pd.Series(False, described.index))
    ]
    places, more = (
        None if table is None else table[~table[PLACE].isin(gone)].reset_index(drop=True)
        for table in (city.places, city.more_places)
    )
    return Task(City(checkins, places, city.record, more), task.history_scope)


def copy_ranks(folder: RunFolder, draft: RunFolder, users: set[str]) -> None:
    table = pd.read_csv(folder.checked(RANKS), dtype=str, keep_default_na=False)
    theirs = table[USER].isin(users) | unescaped(table[USER]).isin(users)
    write_csv(draft / RANKS, table[~theirs])


def copy_marks(folder: RunFolder, draft: RunFolder, everything: Task, users: set[str]) -> None:
    """`everything` has all their check-ins."""
    tensors, about = load_tensors(folder.checked(SEEN))
    theirs = marks_of(everything, torch.tensor(everything.city.checkins[USER].isin(users).to_numpy()))
    kept = ~(torch.isin(tensors["marks"][0], theirs[0]) | torch.isin(tensors["marks"][1], theirs[1]))
    save_tensors(draft / SEEN, {"marks": tensors["marks"][:, kept]}, about)
