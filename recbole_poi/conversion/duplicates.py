"""Rows that repeat another's user, place and time. A target whose twin is in its history is no prediction."""

import numpy as np
import pandas as pd

from recbole_poi.fields import PLACE, SPLIT, SPLITS, TIME, USER


def doubled(checkins: pd.DataFrame, file: np.ndarray, may_repeat: np.ndarray) -> np.ndarray:
    """Which rows to drop from check-ins that are ordered by user and time.

    Of equal rows the first stays, or the first of the earliest split, with those of its file that `may_repeat`.
    """
    user, time = checkins[USER].cat.codes.to_numpy(), checkins[TIME].to_numpy()
    as_next = np.flatnonzero((user[1:] == user[:-1]) & (time[1:] == time[:-1]))
    suspects = np.union1d(as_next, as_next + 1)
    rows = checkins.take(suspects).set_axis(suspects).assign(file=file[suspects])
    if SPLIT in rows:
        rows = rows.assign(**{SPLIT: pd.Categorical(rows[SPLIT], SPLITS)}).sort_values(SPLIT, kind="stable")
    equals = rows.groupby([USER, PLACE, TIME], observed=True)
    spared = may_repeat[rows.index] & (rows["file"] == equals["file"].transform("first"))
    drop = np.zeros(len(checkins), bool)
    drop[rows.index] = (equals.cumcount() > 0) & ~spared
    return drop
