"""From a data set's name to its task."""

import json
import logging
from typing import Any

from recbole_poi.conversion.atomic import Dialect, read_city
from recbole_poi.conversion.locate import is_made_from, locate
from recbole_poi.conversion.options import Options, take_options
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.task import Task, split_city
from recbole_poi.errors import validated
from recbole_poi.fields import PLACE, TIME, USER
from recbole_poi.settings.merge import Settings
from recbole_poi.settings.tuned import SHAPE_THE_TASK

logger = logging.getLogger(__name__)


class Tasks:
    """Prepares the task that some settings describe, and keeps it for later runs."""

    def __init__(self, asked: Settings, source: Sources | None = None, overwrite: bool = False) -> None:
        """Takes the options of `convert` out of `asked`."""
        self.options = validated(Options, take_options(asked))
        self.source, self.overwrite = source, overwrite
        self._prepared: dict[str, Task] = {}

    def agree_with(self, record: dict[str, Any]) -> bool:
        """Whether the source and its options, as far as they are given, are those of some data's record."""
        if self.source is None:
            return self.options.given().items() <= record.get("options", {}).items()
        return is_made_from(record, self.source, self.options)

    def get(self, settings: Settings) -> Task:
        key = json.dumps([settings[name] for name in SHAPE_THE_TASK])
        if key not in self._prepared:
            folder = locate(settings["dataset"], settings["data_path"], self.source, self.options, self.overwrite)
            names = {USER: settings["USER_ID_FIELD"], PLACE: settings["ITEM_ID_FIELD"], TIME: settings["TIME_FIELD"]}
            dialect = Dialect(names, settings["field_separator"])
            city = split_city(read_city(folder, settings["benchmark_filename"], dialect), settings)
            self._prepared[key] = Task(city, settings["history_scope"])
            logger.info("%s: %s", settings["dataset"], removed_by_filter(city.record["filter_removed"]))
        return self._prepared[key]


def removed_by_filter(removed: dict[str, Any]) -> str:
    return "The filter removed {checkins:,} check-ins, {users:,} users and {places:,} places.".format(**removed)
