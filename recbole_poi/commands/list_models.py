"""`models`: the built-in models, and what each needs."""

from dataclasses import dataclass

import pandas as pd

from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task, split_city
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, OFFSET, PLACE, TIME, USER
from recbole_poi.files import PROPERTIES
from recbole_poi.models import registry
from recbole_poi.models.build import build_model
from recbole_poi.models.resolve import resolve

_LEGEND = (
    "history: the check-ins that it sees at most, by default. coordinates: it cannot run without them.\n"
    "target_time: it uses --target_time=True. replay: a GPU replays its step. space: `tune` has one for it.\n"
    "A group's name, or `all`, may stand in `compare --models`."
)


@dataclass(frozen=True)
class ModelList:
    table: pd.DataFrame  # a row for each model

    def __str__(self) -> str:
        marks = {name: self.table[name].map({True: "yes", False: "-"}) for name in self.table.select_dtypes(bool)}
        return f"{self.table.assign(**marks).to_string(index=False)}\n\n{_LEGEND}"


def list_models() -> ModelList:
    """Each built-in model with its group and its needs under the default settings."""
    asked = {"dataset": "village", "protocol": "per_user", "target_time": True, "use_gpu": False}
    task, rows = Task(split_city(_village(), resolve(asked | {"model": "Popular"}))), []
    for name in registry.BUILT_IN:
        model = registry.built_in(name)  # only one that is built says what it needs
        needs = build_model(resolve(asked | {"model": model.cls}), task, model, blank=True).batcher.needs
        rows.append(
            {
                "model": name,
                "group": next(group for group, members in registry.GROUPS.items() if name in members),
                "history": needs.history_cap or "all",
                "coordinates": needs.coordinates,
                "target_time": needs.target_time,
                "replay": needs.replay,
                "space": (PROPERTIES / "space" / f"{name}.hyper").exists(),
            }
        )
    return ModelList(pd.DataFrame(rows))


def _village() -> City:
    places = pd.DataFrame({PLACE: list("abc"), LATITUDE: [0.0, 0.1, 0.2], LONGITUDE: 0.0, CATEGORY: "Park"})
    times = [1e9 + 3600 * hour for hour in range(30)]
    checkins = pd.DataFrame({USER: "u", PLACE: list("abc") * 10, TIME: times, OFFSET: 0.0})
    return City(checkins, places)
