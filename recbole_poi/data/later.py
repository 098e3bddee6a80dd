"""A run's data as it is served: with later check-ins and more places, or without some users."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task, check_sizes
from recbole_poi.fields import NAME, OFFSET, PLACE, PUBLIC, SPLIT, TIME, USER

COLUMNS = [USER, PLACE, TIME, OFFSET]


def pinned(task: Task) -> City:
    """Its city, with the numbers of its categories and the origin of its positions kept whatever places it gets."""
    fixed = {"categories": task.category_ids.tolist(), "centre": task.centre.tolist() if task.located else None}
    return replace(task.city, record=task.city.record | fixed)


def stacked(*tables: pd.DataFrame | None) -> pd.DataFrame:
    """The rows of them all. An empty one has no say in the columns' types."""
    given = [table for table in tables if table is not None]
    return pd.concat([table for table in given if len(table)] or given[:1], ignore_index=True)


def joined_places(*tables: pd.DataFrame | None) -> pd.DataFrame:
    """Each place where it first stands, as its last row describes it."""
    places = stacked(*tables)
    places = places.drop_duplicates(PLACE, keep="last").set_index(PLACE).loc[places[PLACE].unique()].reset_index()
    if NAME in places:
        places[NAME] = places[NAME].fillna("")
    return (
        places.assign(**{PUBLIC: places[PUBLIC].astype("boolean").fillna(False).astype(bool)})
        if PUBLIC in places
        else places
    )


def served_task(task: Task, later: pd.DataFrame | None) -> Task:
    """With all of its city's places. With `later` check-ins, even none, all that is pooled counts every check-in."""
    city = pinned(task)
    checkins = city.checkins
    if later is not None:
        checkins = stacked(checkins[COLUMNS], later[COLUMNS])
        order = np.lexsort((checkins[TIME].to_numpy(), pd.factorize(checkins[USER], sort=True)[0]))
        checkins = checkins.take(order).reset_index(drop=True).assign(**{SPLIT: "train"})
    places = joined_places(city.places, city.more_places)
    check_sizes(checkins, len(places))
    return Task(City(checkins, places, city.record))
