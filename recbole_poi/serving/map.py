"""A page that draws people's histories and their ranked places.

It is self-contained. Only the served page offers street tiles, and on request: OpenStreetMap wants a referrer, which a
file does not have, and fetching them tells a server where the person has been.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_poi.errors import InputError
from recbole_poi.fields import LATITUDE, LONGITUDE
from recbole_poi.serving.map_view import HEIGHT, MARKER_RADIUS, WIDTH, View, spread_markers
from recbole_poi.serving.offers import Filters
from recbole_poi.serving.people import Person
from recbole_poi.serving.recommender import Recommender
from recbole_poi.templates import render

MAX_PEOPLE = 20
_TRAIL = 10  # latest check-ins joined by a line
_MARKERS = 100  # lower ranks are dots
_AXES = [LATITUDE, LONGITUDE]


def check_map(people: Sequence[Person], path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--map={path} must end in .html.")
    if len(people) > MAX_PEOPLE:
        raise InputError(f"--map draws at most {MAX_PEOPLE} users, not {len(people):,}. Choose some with --user.")


def map_page(
    recommender: Recommender,
    people: Sequence[Person],
    lists: pd.DataFrame,
    filters: Filters,
    form: Mapping[str, Any] | None = None,
) -> str:
    """A served page has a `form`: the query that asked for it."""
    for_anyone = recommender.rules({"private_category": filters.private_category}).if_new
    city = recommender.task.city.places[for_anyone[1:].numpy()]
    sections = [
        _section(recommender, person, lists[lists["user"] == person.id], city, filters.within_km)
        | {"why_empty": lists.attrs["no_list"].get(person.id)}
        for person in people
    ]
    sizes = {"width": WIDTH, "height": HEIGHT, "radius": MARKER_RADIUS}
    return render(Path(__file__).with_suffix(".html"), title=recommender.label, sections=sections, form=form, **sizes)


def _section(
    recommender: Recommender, person: Person, ranked: pd.DataFrame, city: pd.DataFrame, within_km: float | None
) -> dict[str, Any]:
    history = pd.DataFrame(recommender.catalogue.describe(person.place, person.others))
    here = pd.DataFrame(filter(None, [person.position(recommender.catalogue)]), columns=history.columns)
    if within_km and len(here):  # all of the circle, unless the list fills only its middle
        view = View.around(here, min(within_km, 2 * ranked["distance_km"].max()) if len(ranked) else within_km)
    else:
        framed = [each[_AXES] for each in (ranked, here, history.tail(0 if person.near else _TRAIL)) if len(each)]
        view = View.around(pd.concat(framed) if framed else recommender.task.city.places)
    visits = view.locate(history.assign(visits=history.groupby("id")["id"].transform("size")).drop_duplicates("id"))
    ranked, backdrop, spot = view.locate(ranked), view.locate(city), _points(view.locate(here))
    markers = spread_markers(_points(ranked.head(_MARKERS)), spot)
    return {
        "user": person.id,
        "checkins": len(history),
        "fallback": ranked["popular_fallback"].any(),
        "ranked": ranked.to_dict("records"),
        "markers": markers,
        "visits": visits[_inside(visits)].to_dict("records"),
        "outside": int((~_inside(visits)).sum()),
        "here": spot,
        "reach": within_km and within_km / view.km_per_pixel,
        "trail": _points(view.locate(history.tail(_TRAIL))),
        "backdrop": _points(backdrop[_inside(backdrop)].head(5000)),
        "tiles": view.tiles(),
        "bar": view.scale_bar(),
    }


def _points(located: pd.DataFrame) -> np.ndarray:
    return located[["x", "y"]].to_numpy(float)


def _inside(located: pd.DataFrame) -> pd.Series:
    return located["x"].between(0, WIDTH) & located["y"].between(0, HEIGHT)
