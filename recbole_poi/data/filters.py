"""Keeping users and places by their number of check-ins."""

import numpy as np
import pandas as pd

from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, USER
from recbole_poi.settings.intervals import parse_intervals


def filter_by_counts(checkins: pd.DataFrame, per_user: str | None, per_place: str | None) -> pd.DataFrame:
    """Drop users and places whose check-ins number outside their interval, until none does."""
    rules = [
        (pd.factorize(checkins[column])[0], parse_intervals(intervals))
        for column, intervals in ((USER, per_user), (PLACE, per_place))
        if intervals
    ]
    kept = np.arange(len(checkins))
    while True:
        passes = np.ones(len(kept), bool)
        for code, ranges in rules:
            counts = np.bincount(code[kept])
            passes &= np.any([(counts >= low) & (counts <= high) for low, high in ranges], axis=0)[code[kept]]
        if passes.all():
            return checkins.iloc[kept]
        kept = kept[passes]
        if not len(kept):
            raise InputError(
                f"The filter (--user_inter_num_interval={per_user}, --item_inter_num_interval={per_place}) leaves none "
                f'of the {len(checkins):,} check-ins. Widen it; "[0,inf)" keeps all.'
            )
