"""A `best.yaml` holds what was tuned for one model. Any other model takes from it only what the task is."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_poi.settings.text import read_settings

BEST = "best.yaml"
HEADING = "# Tuned on valid, for this model alone.\n"  # by which it is known under any name

SHAPE_THE_TASK = (
    *("dataset", "data_path", "protocol", "history_scope", "benchmark_filename", "eval_args"),
    *("user_inter_num_interval", "item_inter_num_interval"),
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD", "field_separator"),
)
OF_THE_TASK = (*SHAPE_THE_TASK, "target_time", "metrics", "topk", "tail_ratio")  # and how it is measured

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    settings: dict[str, Any]
    tuned: bool

    @classmethod
    def read(cls, path: Path) -> ConfigFile:
        settings = read_settings(path)
        marked = path.name == BEST or HEADING.strip() in path.read_text(encoding="utf-8-sig")
        return cls(path, settings, marked and "model" in settings)

    def is_for(self, model: Any) -> bool:
        return not self.tuned or _bare(self.settings["model"]) == _bare(model)


def applied(files: Sequence[ConfigFile], model: Any, dataset: str | None) -> list[dict[str, Any]]:
    """What each file gives this model. A file tuned on another data set yields to one that was tuned on this."""
    here = [file for file in files if file.tuned and file.settings.get("dataset") == dataset]
    layers = []
    for file in files:
        elsewhere = file.tuned and file not in here
        of_task = {key: value for key, value in file.settings.items() if key in OF_THE_TASK}
        if not (elsewhere and here):
            layers.append(of_task)
        if file.is_for(model) and not (elsewhere and any(other.is_for(model) for other in here)):
            layers.append({key: value for key, value in file.settings.items() if key not in of_task})
    return layers


def warn_of_unused(files: Sequence[ConfigFile], models: Sequence[Any]) -> None:
    for file in files:
        if not any(map(file.is_for, models)):
            logger.warning(
                "%s was tuned for %s, so only its data and protocol apply.", file.path, file.settings["model"]
            )


def _bare(model: Any) -> str:
    name = str(getattr(model, "__name__", model)).rpartition(":")[2]
    return re.sub("-", "", name.lower().replace("²", "2"))
