"""GETNext's three files, which its successors read too."""

from pathlib import Path

import pandas as pd

from recbole_poi.data.targets import trajectory_ids
from recbole_poi.data.task import Task
from recbole_poi.exchange.tables import as_text, joined, write_long_csv
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, OFFSET, PLACE, SPLIT, SPLITS, TARGET, TIME, USER
from recbole_poi.nn.clock import DAY
from recbole_poi.settings.merge import Settings

_HALF_HOURS = 48


def names(dataset: str) -> tuple[list[str], list[str]]:
    files = [f"{dataset}_{part}.csv" for part in ("train", "val", "test")]
    return files, files


def write(folder: Path, dataset: str, task: Task, checkins: pd.DataFrame, settings: Settings) -> None:
    place, local = task.log.place.numpy(), pd.Series(task.log.local_time.numpy())
    places, trajectory = task.city.places.take(place - 1).reset_index(drop=True), trajectory_ids(task)
    day, in_day = (local // DAY).astype("int64"), local % DAY * _HALF_HOURS // DAY / _HALF_HOURS
    day_shift = day - day.groupby([checkins[USER], trajectory]).transform("first")
    table = pd.DataFrame(
        {
            "user_id": checkins[USER],
            "POI_id": checkins[PLACE],
            "POI_catid": places[CATEGORY],
            "POI_catid_code": task.category.numpy()[place] - 1,
            "POI_catname": places[CATEGORY],
            "latitude": places[LATITUDE],
            "longitude": places[LONGITUDE],
            "timezone": checkins[OFFSET],
            "UTC_time": _spelled(checkins[TIME]),
            "local_time": _spelled(local),
            "day_of_week": (day + 3) % 7,
            "norm_in_day_time": in_day,
            "trajectory_id": trajectory,
            "norm_day_shift": day_shift,
            "norm_relative_time": day_shift + in_day,
            TARGET: checkins[TARGET],
        }
    )
    for name, split in zip(names(dataset)[0], SPLITS, strict=True):
        write_long_csv(folder / name, table[checkins[SPLIT] == split])


def _spelled(seconds: pd.Series) -> pd.Series:
    """As in the published files, where local times end in +00:00 too."""
    unit, scale = ("us", 1e6) if (seconds % 1).any() else ("s", 1)
    times = (seconds.to_numpy(float) * scale).round().astype("int64").astype(f"datetime64[{unit}]")
    return joined(as_text(times), "+00:00").to_pandas(types_mapper=pd.ArrowDtype)
