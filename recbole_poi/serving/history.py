"""People from a file of check-ins."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.conversion.checkins import read_checkin_tables
from recbole_poi.conversion.layout import SourceTable
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.selection import select
from recbole_poi.conversion.sources import Sources
from recbole_poi.conversion.tables import read_tables
from recbole_poi.errors import NoRows, validated
from recbole_poi.fields import LATITUDE, OFFSET, PLACE, TIME, USER
from recbole_poi.serving.catalogue import Catalogue, places_in
from recbole_poi.serving.people import Person

# Of the options that the training file was read with, these say how to read another export. Its period does not.
_READING = ("columns", "place_columns", "separator", "one_user", "encoding", "max_bad_share")
_TIMES = ("timezone", "shift_hours", "time_format", "date_order", "merge_repeats", "keep_duplicates")
_AREA = ("bbox", "center", "radius_km")

logger = logging.getLogger(__name__)


def inherited_options(record: Mapping[str, Any], options: Mapping[str, Any], area: bool = False) -> Options:
    """As the training file was read, unless `options` say otherwise."""
    used = {"date_order": record.get("date_order")} | record.get("options", {})
    keys = (*_READING, *_TIMES, *(_AREA if area and not options.keys() & set(_AREA) else ()))
    return validated(Options, {key: used[key] for key in keys if key in used} | dict(options))


def later_rows(tables: list[SourceTable], places: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The check-ins in order, and every place that they or the tables name. Only those that are listed say `listed`."""
    reading = read_checkin_tables(tables, [], options, places)
    for cause, rows in reading.rejects.groupby("cause"):
        first = rows.iloc[0]
        logger.warning("Left out %d rows (%s), first line %d of %s.", len(rows), cause, first["line"], first["file"])
    if reading.duplicates:
        logger.warning("Dropped %d rows that repeat another's user, place and time.", reading.duplicates)
    checkins = select(reading.checkins, reading.places, options)[0]
    return checkins.astype({USER: object, PLACE: object}), reading.places.assign(listed=reading.listed)


def people_in(history: Sources, catalogue: Catalogue, options: Options) -> dict[str, Person]:
    try:
        checkins, places = later_rows(read_tables(history, options)[0], catalogue.task.city.places, options)
    except NoRows:
        logger.warning("The history is empty.")
        return {}
    return people_of(checkins, places, catalogue)


def people_of(checkins: pd.DataFrame, places: pd.DataFrame, catalogue: Catalogue) -> dict[str, Person]:
    number = catalogue.task.place_ids.get_indexer(checkins[PLACE]) + 1
    unknown = places[places[PLACE].isin(checkins[PLACE][number == 0]) & places[LATITUDE].notna()]
    others = places_in(unknown) if catalogue.task.located else []
    other = pd.Index([place.id for place in others], dtype=object).get_indexer(checkins[PLACE])
    time = checkins[TIME].to_numpy(float)
    local_time = time + 60 * checkins[OFFSET].to_numpy(float)
    people = {}
    for user, rows in checkins.groupby(USER, sort=False).indices.items():
        usable = rows[(number[rows] > 0) | (other[rows] >= 0)]
        place, outside = number[usable], other[usable] >= 0
        own, nth = np.unique(other[usable][outside], return_inverse=True)
        place[outside] = catalogue.size + 1 + nth
        described = tuple(others[each] for each in own)
        people[user] = Person(user, 0, place, time[usable], local_time[usable], described, len(rows) - len(usable))
    return people
