"""What the sources of an `update` add to a run: check-ins and places from files, and from the server's store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.conversion.checkins import read_place_tables
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.roles import holds_places_only
from recbole_poi.conversion.selection import areas
from recbole_poi.conversion.tables import read_tables
from recbole_poi.data.later import COLUMNS, stacked
from recbole_poi.data.task import Task
from recbole_poi.errors import NoRows
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, OFFSET, PLACE, PUBLIC, TIME
from recbole_poi.serving.catalogue import Catalogue, Place
from recbole_poi.serving.checkins import Clock
from recbole_poi.serving.history import later_rows
from recbole_poi.serving.live import Arrivals
from recbole_poi.serving.store import Store


@dataclass(frozen=True)
class Additions:
    checkins: pd.DataFrame  # at known places, or at `places`
    places: pd.DataFrame  # new ones, and known ones that are now public or no longer so
    skipped: int = 0  # check-ins at new places without coordinates
    forgotten: tuple[str, ...] = ()


def _nothing(known: Task) -> Additions:
    return Additions(known.city.checkins[COLUMNS].head(0), known.city.places.head(0))


def from_files(sources: list[Any], options: Options, known: Task) -> Additions:
    """A night without check-ins is no mistake."""
    try:
        tables = read_tables(sources, options)[0]
        if holds_places_only(tables):
            checkins, places = _nothing(known).checkins, read_place_tables(tables, options).assign(listed=True)
        else:
            checkins, places = later_rows(tables, known.city.places, options)
    except NoRows:
        return _nothing(known)
    listed = np.all([places.pop("listed"), *areas(places, options).values()], axis=0)
    is_known, located = places[PLACE].isin(known.place_ids), places[LATITUDE].notna()
    new = places[~is_known & (listed | places[PLACE].isin(checkins[PLACE])) & (places[PLACE] != "")]
    new = new[located[new.index]] if known.located else new.assign(**{LATITUDE: np.nan, LONGITUDE: np.nan})
    changed = [new]
    if PUBLIC in places:
        said = places[is_known & places[PUBLIC].notna()]
        theirs = known.city.places.take(known.place_ids.get_indexer(said[PLACE]))
        changed.append(theirs.assign(**{PUBLIC: said[PUBLIC].to_numpy(bool)}))
    usable = checkins[PLACE].isin(known.place_ids) | checkins[PLACE].isin(new[PLACE])
    return Additions(checkins.loc[usable, COLUMNS], stacked(*changed), int((~usable).sum()))


def from_store(path: Path, known: Task) -> Additions:
    """As the server has read them."""
    entries, catalogue = Store(path).since(), Catalogue(known)
    arrivals = Arrivals(catalogue, Clock(known.city.record.get("options", {})))
    arrivals.add(entries.checkins)
    rows, places = [], dict[str, Place]()
    for user, visits in arrivals.everyone():
        for time, offset, where in visits:
            place = places.setdefault(where.id, where) if isinstance(where, Place) else catalogue[where]
            rows.append((user, place.id, time, offset))
    checkins = pd.DataFrame(rows, columns=COLUMNS).astype({TIME: float, OFFSET: float})
    described = pd.DataFrame(places.values(), columns=[PLACE, LATITUDE, LONGITUDE, CATEGORY, NAME])
    return Additions(checkins, described, sum(map(arrivals.waiting, entries.checkins)), tuple(entries.forgotten))
