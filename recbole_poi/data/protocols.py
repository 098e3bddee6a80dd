"""Which split each check-in belongs to, and which check-ins are targets. See docs/protocols.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.errors import InputError
from recbole_poi.fields import SPLIT, SPLITS, TIME, TRAJECTORY

TRAIN, VALID, TEST = range(3)
_RATIOS = {"per_user": (81, 9, 10), "temporal": (8, 1, 1), "trajectory": (8, 1, 1)}
_TRAJECTORY_GAP_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Protocol:
    name: str
    ratios: list[float] | None = None  # train, valid, test, where they are not the protocol's own
    files_split: bool = False

    def __str__(self) -> str:
        notes = ["the files' split"] if self.files_split else ["our split"] if self.name == "trajectory" else []
        notes += ["ratios " + ":".join(f"{ratio:g}" for ratio in self.ratios)] if self.ratios else []
        return f"{self.name} ({', '.join(notes)})" if notes else self.name


def choose_protocol(settings: Mapping[str, Any], columns: pd.Index, default: str) -> Protocol:
    """The protocol that `protocol`, RecBole's `eval_args` and `benchmark_filename`, or else the data ask for."""
    name, split = settings["protocol"], settings["eval_args"]["split"]
    if split:
        by_user = settings["eval_args"]["group_by"] == "user"
        meant = "leave_one_out" if "LS" in split else "per_user" if by_user else "temporal"
        if settings["benchmark_filename"]:
            raise InputError("--benchmark_filename gives the split, and so does --eval_args. Give one of them.")
        if name not in (None, meant) and not (name == "trajectory" and "RS" in split):
            raise InputError(f"--eval_args describes the {meant} protocol, and --protocol is {name}. Give one of them.")
        return Protocol(name or meant, split.get("RS"))
    if settings["benchmark_filename"]:
        if name not in (None, "given", "trajectory"):
            raise InputError(f"--benchmark_filename gives the split, which --protocol={name} would ignore.")
        name = name or ("trajectory" if TRAJECTORY in columns else "given")
    name = name or ("trajectory" if SPLIT in columns else default)
    if name == "given" and SPLIT not in columns:
        raise InputError("--protocol=given needs data with its own split. Choose another protocol.")
    return Protocol(name, files_split=name in ("given", "trajectory") and SPLIT in columns)


def assign_splits(checkins: pd.DataFrame, user: np.ndarray, protocol: Protocol) -> np.ndarray:
    """TRAIN, VALID or TEST for each check-in of a table that is ordered by user and time."""
    if protocol.files_split:
        return pd.Categorical(checkins[SPLIT], SPLITS).codes
    if protocol.name in ("per_user", "leave_one_out"):
        size = np.bincount(user)[user]
        position = np.arange(len(user)) - np.searchsorted(user, user)
    else:
        size = np.array(len(user))
        position = np.empty(len(user), np.int64)
        position[np.argsort(checkins[TIME].to_numpy(), kind="stable")] = np.arange(len(user))
    if protocol.name == "leave_one_out":
        test_from, valid_from = size - 1, size - 2
    else:
        # Fractions, since floor(0.9 * n) in floats is one short for some n.
        train, valid, test = (Fraction(r).limit_denominator(10**4) for r in protocol.ratios or _RATIOS[protocol.name])
        test_from = _floor_share(size, (train + valid) / (train + valid + test))
        if protocol.name == "per_user":
            valid_from = _floor_share(test_from, train / (train + valid))
        else:
            valid_from = _floor_share(size, train / (train + valid + test))
    return (position >= valid_from).astype(np.int8) + (position >= test_from)


def _floor_share(count: np.ndarray, share: Fraction) -> np.ndarray:
    return count * share.numerator // share.denominator


def number_trajectories(checkins: pd.DataFrame, user: np.ndarray, split: np.ndarray) -> np.ndarray:
    """Number the stretches of one user's check-ins that share a split and a trajectory."""
    if TRAJECTORY in checkins:
        cut = np.diff(pd.factorize(checkins[TRAJECTORY])[0]) != 0
    else:
        cut = np.diff(checkins[TIME].to_numpy()) > _TRAJECTORY_GAP_SECONDS
    return np.concatenate([[0], np.cumsum(cut | (np.diff(user) != 0) | (np.diff(split) != 0))])


def find_targets(user: np.ndarray, place: np.ndarray, split: np.ndarray, trajectory: np.ndarray | None) -> np.ndarray:
    """Whether each check-in is a target of its split."""
    if trajectory is None:
        return np.diff(user, prepend=-1) == 0
    follows = np.diff(trajectory, prepend=-1) == 0
    ends = np.diff(trajectory, append=-1) != 0
    train = split == TRAIN
    return follows & (train | (ends & np.isin(user, user[train]) & np.isin(place, place[train])))
