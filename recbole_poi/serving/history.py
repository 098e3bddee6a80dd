"""People from a file of check-ins, and what becomes of the stored check-ins of those whom the run knows."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_poi.conversion.checkins import read_checkins
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.selection import select
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.log import Checkins
from recbole_poi.data.ragged import spread
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError, NoRows, unknown, validated
from recbole_poi.fields import OFFSET, PLACE, TIME, USER
from recbole_poi.serving.people import People

# Of the options that the training file was read with, these say how to read another export. Its area and period do not.
_INHERITED = (
    *(
        "columns",
        "place_columns",
        "separator",
        "one_user",
        "encoding",
        "timezone",
        "shift_hours",
        "time_format",
        "date_order",
    ),
    *("merge_repeats", "keep_duplicates", "max_bad_share"),
)
_MODES = ("add", "replace")
_PERSON = "person"

logger = logging.getLogger(__name__)


def people_in(
    history: Sources, task: Task, users: list[str] | None, mode: str | None, options: dict[str, Any]
) -> People:
    """`users`, or all who are in `history`. An empty history, unless it names users, is one nameless person's."""
    if mode not in (None, *_MODES):
        raise unknown("history_mode", mode, _MODES)
    checkins = _read(history, task, options)
    present = pd.Index(checkins[USER].unique(), dtype=object)
    ids = pd.Index(users, dtype=object) if users is not None else present if len(present) else pd.Index([""])
    user = task.user_ids.get_indexer(ids) + 1
    absent = ids[~ids.isin(present) & ~((user > 0) & (mode == "add"))]
    if len(absent) and len(present):
        raise InputError(f"Unknown user {absent[0]!r}. The history has no row of theirs.")

    given = checkins.assign(
        **{_PERSON: ids.get_indexer(checkins[USER]), PLACE: task.place_ids.get_indexer(checkins[PLACE]) + 1}
    )
    given = given.loc[given[_PERSON] >= 0, [_PERSON, PLACE, TIME, OFFSET]]
    if skipped := int((given[PLACE] == 0).sum()):
        logger.warning("Skipped %d of %d check-ins: the model does not know their places.", skipped, len(given))
    if user.any() and (mode == "add" or (mode is None and len(given))):
        given = _with_stored(given, _stored(task, user), ids, everything=mode == "add")
    rows = given[given[PLACE] > 0].sort_values([_PERSON, TIME], kind="stable")
    person = rows[_PERSON].to_numpy()
    log = Checkins.of(user[person], *(rows[name].to_numpy() for name in (PLACE, TIME, OFFSET)))
    bounds = np.searchsorted(person, np.arange(len(ids) + 1))
    return People(ids.to_numpy(object), log, bounds[:-1], bounds[1:], skipped)


def _read(history: Sources, task: Task, options: dict[str, Any]) -> pd.DataFrame:
    """As the training file was read, unless `options` say otherwise."""
    record = task.city.record
    used = {"date_order": record.get("date_order")} | record.get("options", {})
    checked = validated(Options, {key: used[key] for key in _INHERITED if key in used} | options)
    try:
        reading = read_checkins(history, checked, known_places=task.city.places)
    except NoRows:
        logger.warning("The history is empty.")
        checkins = task.city.checkins.head(0)
    else:
        for cause, rows in reading.rejects.groupby("cause"):
            first = rows.iloc[0]
            logger.warning(
                "Left out %d rows (%s), first line %d of %s.", len(rows), cause, first["line"], first["file"]
            )
        if reading.duplicates:
            logger.warning("Dropped %d rows that repeat another's user, place and time.", reading.duplicates)
        checkins = select(reading.checkins, reading.places, checked)[0]
    return checkins.astype({USER: object, PLACE: object})


def _stored(task: Task, user: np.ndarray) -> pd.DataFrame:
    """The run's check-ins of each person, who is that `user`; none for user 0."""
    bounds = (torch.searchsorted(task.log.user, torch.tensor(user), right=right) for right in (False, True))
    person, index = spread(*bounds)
    log = task.log[index]
    columns = {_PERSON: person, PLACE: log.place, TIME: log.time, OFFSET: (log.local_time - log.time) / 60}
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()})


def _with_stored(given: pd.DataFrame, stored: pd.DataFrame, ids: pd.Index, everything: bool) -> pd.DataFrame:
    """Add `everything` that is stored, or else what came before each person's last given check-in. No row doubles."""
    keys = [pd.MultiIndex.from_frame(table[[_PERSON, PLACE, TIME]]) for table in (given, stored)]
    repeats = keys[0].isin(keys[1])
    until = np.full(len(ids), np.inf)
    if not everything:
        unlinked = ids[np.setdiff1d(stored[_PERSON], given[_PERSON][repeats])]
        if len(unlinked):
            raise InputError(
                f"The run knows a user {unlinked[0]!r}, and the history holds none of their stored check-ins, so it "
                "may be someone else's. Give --history_mode=add to add it to the stored ones, or "
                "--history_mode=replace to use it alone."
            )
        until = given.groupby(_PERSON)[TIME].max().to_numpy()
    earlier = stored[stored[TIME] < until[stored[_PERSON]]]
    return pd.concat([earlier, given[~repeats | (given[TIME] >= until[given[_PERSON]])]])
