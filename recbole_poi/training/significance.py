"""Uncertainty with users as the unit, since one user's targets are not independent."""

import numpy as np
import pandas as pd
from scipy import stats


def per_target(rank: pd.Series, metric: str) -> pd.Series:
    """Each target's share in `recall@k`, `ndcg@k` or `mrr`."""
    name, _, cut = metric.partition("@")
    rank = rank.astype(float).fillna(np.inf)  # a list made elsewhere may not hold the target
    gain = {"recall": 1.0, "ndcg": 1 / np.log2(rank + 1), "mrr": 1 / rank}[name]
    return gain * (rank <= float(cut or "inf")) * np.isfinite(rank)


def standard_errors(values: pd.DataFrame, user: pd.Series) -> pd.Series:
    """The standard error of each column's mean over targets, clustered by user; NaN for a single user."""
    residual = (values - values.mean()).groupby(user.to_numpy()).sum()
    users = len(residual)
    return np.sqrt((residual**2).sum() * users / (users - 1 or np.nan)) / len(values)


def standard_error(values: pd.Series, user: pd.Series) -> float:
    return float(standard_errors(values.to_frame(), user).iloc[0])


def paired_p_value(one: pd.Series, other: pd.Series, user: pd.Series) -> float:
    """Two-sided t-test that two models have the same mean on the same targets."""
    difference = one - other
    error = standard_error(difference, user)
    if error == 0:
        return float(difference.mean() == 0)
    return float(2 * stats.t.sf(abs(difference.mean()) / error, user.nunique() - 1))


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's step-down correction for testing them all. NaN is no test."""
    ascending = p_values.dropna().sort_values()
    corrected = (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1)
    return corrected.reindex(p_values.index)
