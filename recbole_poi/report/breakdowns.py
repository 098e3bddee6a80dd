"""Each row's test figures within groups of targets."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from recbole_poi.data.targets import about_test_targets
from recbole_poi.fields import USER
from recbole_poi.report.measures import Measure
from recbole_poi.report.rows import Row
from recbole_poi.settings.schema import STANDARD_METRICS
from recbole_poi.training.significance import standard_errors

# By their columns in ranks.csv: a title, and what the groups' names measure.
BREAKDOWNS = {
    "user_activity": ("Users by activity", "train check-ins of the user"),
    "trajectory_length": ("Trajectory length", "check-ins of the trajectory before the target"),
    "history_length": ("History length", "earlier check-ins of the user"),
    "place_popularity": ("Places by popularity", "train check-ins at the place"),
    "hour": ("Hour of day", "local hour of the target"),
    "distance_km": ("Distance moved", "km from the latest check-in"),
}
_GROUPS = 5  # of about equally many targets
_HOURS_EACH = 4
_KM_EDGES = (0.1, 0.5, 2, 10)


def groups_of(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each target's group, from 0, and the groups' names. None is empty, and equal values share one."""
    if values.name == "distance_km":
        names = [f"<{_KM_EDGES[0]}", *(f"{low}–{high}" for low, high in pairwise(_KM_EDGES)), f"{_KM_EDGES[-1]}+"]
        used, group = np.unique(np.digitize(values, _KM_EDGES), return_inverse=True)
        return group, [names[each] for each in used]
    if values.name == "hour":
        used, group = np.unique(values // _HOURS_EACH * _HOURS_EACH, return_inverse=True)
        return group, [f"{first}-{first + _HOURS_EACH - 1}h" for first in used]
    group = np.unique((values.rank(method="min") - 1) * _GROUPS // len(values), return_inverse=True)[1]
    spans = values.groupby(group).agg(["min", "max"]).itertuples(index=False)
    # A spreadsheet would read 1-5 as a date.
    return group, [f"{low}" if low == high else f"{low}–{high}" for low, high in spans]


def breakdown(task_label: str, rows: Sequence[Row], measures: Sequence[Measure]) -> pd.DataFrame:
    """The standard metrics and these. Data without coordinates has no breakdown by distance."""
    targets = about_test_targets(rows[0].entries[0].task).dropna(axis=1)
    metrics = list(dict.fromkeys([*STANDARD_METRICS, *(measure.key for measure in measures)]))
    pairs = [(row, metric) for row in rows for metric in metrics]
    gains = pd.DataFrame(np.column_stack([row.gains(metric) for row, metric in pairs]))
    about = {
        "task": task_label,
        "dataset": rows[0].results[0]["dataset"],
        "model": [row.label for row, _ in pairs],
    }
    cut, parts = [row.is_cut(Measure(metric, metric)) for row, metric in pairs], []
    for column in targets.columns.intersection(list(BREAKDOWNS)):
        group, names = groups_of(targets[column])
        for number, name in enumerate(names):
            inside, user = gains[group == number], targets[USER][group == number]
            counts = {"breakdown": column, "group": name, "targets": len(user), "users": user.nunique()}
            found = {"metric": [metric for _, metric in pairs], "value": inside.mean()}
            parts.append(
                pd.DataFrame(about | counts | found | {"standard_error": standard_errors(inside, user), "cut": cut})
            )
    return pd.concat(parts, ignore_index=True)
