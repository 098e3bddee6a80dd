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
OUT_OF_ORDER = "not in time order"
_RATIOS = {"per_user": (81, 9, 10), "temporal": (8, 1, 1), "trajectory": (8, 1, 1)}
TRAJECTORY_GAP_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Protocol:
    name: str
    ratios: list[float] | None = None  # train, valid, test, where they are not the protocol's own
    files_split: bool = False
    valid_from_train: bool = False  # the files have no valid
    out_of_order: bool = False  # in the files, a user has a check-in of an earlier split after one of a later split

    def __str__(self) -> str:
        notes = ["the files' split"] if self.files_split else ["our split"] if self.name == "trajectory" else []
        notes += ["valid is the last tenth of each user's train rows"] * self.valid_from_train
        notes += [OUT_OF_ORDER] * self.out_of_order
        notes += ["ratios " + ":".join(f"{ratio:g}" for ratio in self.ratios)] if self.ratios else []
        return f"{self.name} ({', '.join(notes)})" if notes else self.name


def choose_protocol(
    settings: Mapping[str, Any], checkins: pd.DataFrame, default: str, exported: str | None
) -> Protocol:
    """The protocol that `protocol`, RecBole's `eval_args` and `benchmark_filename`, or else the data ask for.

    Data that `export` wrote says under which it has the same targets.
    """
    name, split = settings["protocol"], settings["eval_args"]["split"]
    if split:
        by_user = settings["eval_args"]["group_by"] == "user"
        meant = "leave_one_out" if "LS" in split else "per_user" if by_user else "temporal"
        if settings["benchmark_filename"]:
            raise InputError("--benchmark_filename gives the split, and so does --eval_args. Give one of them.")
        if name not in (None, meant) and not (name == "trajectory" and "RS" in split):
            raise InputError(f"--eval_args describes the {meant} protocol, and --protocol is {name}. Give one of them.")
        return Protocol(name or meant, split.get("RS"))
    name = name or exported
    if settings["benchmark_filename"]:
        if name not in (None, "given", "trajectory"):
            raise InputError(f"--benchmark_filename gives the split, which --protocol={name} would ignore.")
        name = name or ("trajectory" if TRAJECTORY in checkins else "given")
    name = name or ("trajectory" if SPLIT in checkins else default)
    if name == "given" and SPLIT not in checkins:
        raise InputError("--protocol=given needs data with its own split. Choose another protocol.")
    if name in ("given", "trajectory") and SPLIT in checkins:
        return Protocol(name, files_split=True, valid_from_train=set(checkins[SPLIT].unique()) == {"train", "test"})
    return Protocol(name)


def assign_splits(checkins: pd.DataFrame, user: np.ndarray, protocol: Protocol) -> np.ndarray:
    """TRAIN, VALID or TEST for each check-in of a table that is ordered by user and time."""
    if protocol.files_split:
        split = pd.Categorical(checkins[SPLIT], SPLITS).codes.copy()
        if protocol.valid_from_train:
            rows = np.flatnonzero(split == TRAIN)
            position, size = _position_in_user(user[rows])
            split[rows[position >= np.maximum(size * 9 // 10, 1)]] = VALID
        return split
    if protocol.name in ("per_user", "leave_one_out"):
        position, size = _position_in_user(user)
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


def _position_in_user(user: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of some sorted users' rows, its position among its user's, and their number."""
    return np.arange(len(user)) - np.searchsorted(user, user), np.bincount(user)[user]


def is_out_of_order(user: np.ndarray, split: np.ndarray) -> bool:
    return bool(((np.diff(split) < 0) & (np.diff(user) == 0)).any())


def _floor_share(count: np.ndarray, share: Fraction) -> np.ndarray:
    return count * share.numerator // share.denominator


def number_trajectories(checkins: pd.DataFrame, user: np.ndarray, split: np.ndarray) -> np.ndarray:
    """Number the stretches of one user's check-ins that share a split and a trajectory."""
    if TRAJECTORY in checkins:
        cut = np.diff(pd.factorize(checkins[TRAJECTORY])[0]) != 0
    else:
        cut = np.diff(checkins[TIME].to_numpy()) > TRAJECTORY_GAP_SECONDS
    return np.concatenate([[0], np.cumsum(cut | (np.diff(user) != 0) | (np.diff(split) != 0))])


def find_targets(user: np.ndarray, place: np.ndarray, split: np.ndarray, trajectory: np.ndarray | None) -> np.ndarray:
    """Whether each check-in is a target of its split."""
    train = split == TRAIN
    if trajectory is None:
        follows = np.diff(user, prepend=-1) == 0
        follows[train] = np.diff(user[train], prepend=-1) == 0  # a train target sees train check-ins only
        return follows
    follows = np.diff(trajectory, prepend=-1) == 0
    ends = np.diff(trajectory, append=-1) != 0
    return follows & (train | (ends & np.isin(user, user[train]) & np.isin(place, place[train])))
