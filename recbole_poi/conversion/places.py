"""One row per place, from rows that may disagree."""

import numpy as np
import pandas as pd

from recbole_poi.conversion.text import to_number
from recbole_poi.conversion.zones import zones_at
from recbole_poi.errors import InputError
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, NAME, NO_CATEGORY, PUBLIC

YES = ("true", "yes", "y", "t", "x", "1", "1.0", "public")
_NO = ("false", "no", "n", "f", "", "0", "0.0", "private")
_SAMPLE = 200
# "[longitude, latitude]", or "POINT (longitude latitude)" with perhaps a height.
_POINT = (
    r"(?i)^(?:\[|(?:srid=4326;)?point ?z? ?\()\s*(?P<longitude>[^,\s]+)[,\s]+(?P<latitude>[^,\s)\]]+)[-\d.\s]*[)\]]$"
)


def with_coordinates(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with latitude and longitude as numbers, NaN where absent."""
    if "point" in rows:
        point = rows.pop("point").str.extract(_POINT).fillna("")
        rows = rows.assign(**{axis: point[axis] for axis in point if axis not in rows})
    return rows.assign(**{axis: to_number(rows[axis]) if axis in rows else np.nan for axis in (LATITUDE, LONGITUDE)})


def impossible(rows: pd.DataFrame) -> np.ndarray:
    return ((rows[LATITUDE].abs() > 90) | (rows[LONGITUDE].abs() > 180)).to_numpy()


def at_zero(rows: pd.DataFrame) -> np.ndarray:
    return ((rows[LATITUDE] == 0) & (rows[LONGITUDE] == 0)).to_numpy()


def _some_points(rows: pd.DataFrame) -> np.ndarray:
    """[latitude and longitude, points]"""
    sample = rows.iloc[:: max(1, len(rows) // _SAMPLE)]
    return sample.loc[~at_zero(sample), [LATITUDE, LONGITUDE]].dropna().to_numpy().T


def main_zone(rows: pd.DataFrame) -> str | None:
    """The time zone that most rows lie in."""
    zones = pd.Series(zones_at(*_some_points(rows[~impossible(rows)]))).mode()
    return zones[0] if len(zones) else None


def check_not_swapped(name: str, rows: pd.DataFrame, trust_sea: bool) -> None:
    """Stop if most points are off the map, in Antarctica or at sea, and would be on inhabited land if swapped."""
    north, east = _some_points(rows)

    def inhabited(latitude: np.ndarray, longitude: np.ndarray) -> float:
        possible = (latitude > -60) & (latitude <= 90) & (np.abs(longitude) <= 180)
        zones = zones_at(latitude[possible], longitude[possible])
        return sum(trust_sea or not zone.startswith("Etc/") for zone in zones) / len(latitude)

    if len(north) and inhabited(north, east) < 0.5 and inhabited(east, north) > 0.8:
        raise InputError(
            f"{name}: latitude and longitude look swapped. A row has latitude {north[0]} and longitude {east[0]}. "
            "Name the right columns with --columns=latitude=A,longitude=B."
        )


def public_places(name: str, rows: pd.DataFrame) -> pd.Series:
    """By id, whether all rows of a table of places call it public."""
    word = rows[PUBLIC].str.strip().str.lower()
    if len(wrong := rows[PUBLIC][~word.isin([*YES, *_NO])]):
        raise InputError(f"{name}, line {wrong.index[0]}: {PUBLIC} is {wrong.iloc[0][:80]!r}. Write yes or no.")
    return word.isin(YES).groupby(rows["place"]).all()


def describe_places(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each place's most frequent coordinates, category and name; of equally frequent ones, the first.

    `rows["code"]` numbers the places below `count`, and indexes the result.
    """
    located = rows[LATITUDE].notna() & rows[LONGITUDE].notna() & ~impossible(rows) & ~at_zero(rows)
    places = _most_frequent(rows.loc[located, ["code", LATITUDE, LONGITUDE]]).reindex(range(count))
    for column in (CATEGORY, NAME):
        if column in rows:
            text = _most_frequent(rows.loc[rows[column].fillna("") != "", ["code", column]])[column]
            places[column] = text.str.replace(r"[\t\r\n]+", " ", regex=True)
    places[CATEGORY] = places[CATEGORY].fillna(NO_CATEGORY) if CATEGORY in places else NO_CATEGORY
    return places[[LATITUDE, LONGITUDE, CATEGORY, *([NAME] if NAME in places else [])]]


def _most_frequent(rows: pd.DataFrame) -> pd.DataFrame:
    # Most places never disagree with their first row, and need no counting.
    first = rows.drop_duplicates("code").set_index("code")
    position = first.index.get_indexer(rows["code"])
    differs = np.zeros(len(rows), bool)
    for column in first:
        differs |= np.asarray(first[column].array.take(position) != rows[column].array, bool)
    disputed = rows[rows["code"].isin(rows["code"][differs].unique())]
    votes = disputed.groupby(list(rows), sort=False).size().sort_values(ascending=False, kind="stable")
    winners = votes.index.to_frame(index=False).drop_duplicates("code").set_index("code")
    return pd.concat([first.drop(winners.index), winners]) if len(winners) else first
