"""RecBole's `run_recbole` and `load_data_and_model`."""

import logging
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_poi.commands.hyper_tuning import trial_result
from recbole_poi.commands.run import run
from recbole_poi.data.train_view import TrainView
from recbole_poi.files import PathLike
from recbole_poi.logs import logging_to
from recbole_poi.plugin.config import Config, asked_in_script
from recbole_poi.plugin.data import Split, data_preparation, known_as
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.settings.merge import ConfigFiles

_KEYS = ("best_valid_score", "valid_score_bigger", "best_valid_result", "test_result")

logger = logging.getLogger(__name__)


class RecBoleResult(dict[str, Any]):
    folder: Path | None  # the run folder, if it was saved


def run_recbole(
    model: str | type | None = None,
    dataset: str | None = None,
    config_file_list: ConfigFiles = None,
    config_dict: Mapping[str, Any] | None = None,
    saved: bool = True,
    queue: Any = None,
) -> RecBoleResult:
    """`run`, with RecBole's arguments, log and four keys. `config_dict` may hold any argument of `run`."""
    arguments = dict(config_dict or {})
    of_run = {key: arguments.pop(key) for key in ("source", "output", "overwrite", "resume") if key in arguments}
    with ExitStack() as stack:
        if not logger.hasHandlers():  # RecBole's scripts print nothing themselves
            stack.enter_context(logging_to(logging.StreamHandler(sys.stderr)))
        if not saved:
            of_run["output"] = stack.enter_context(TemporaryDirectory())
        result = run(**asked_in_script(model, dataset, config_file_list, arguments), **of_run)
        logger.info("%s", result if saved else str(result).rpartition("\n")[0])
        figures = trial_result(RunFolder(result.folder).settings(), result) | {"test_result": result["test"]}
    found = RecBoleResult({key: figures[key] for key in _KEYS})
    found.folder = result.folder if saved else None
    if queue is not None:
        queue.put(dict(found))
    return found


def load_data_and_model(
    model_file: PathLike, model: str | type | None = None
) -> tuple[Config, Any, TrainView, Split, Split, Split]:
    """The config, the held-out model, the data set and the three splits of the run folder `model_file`.

    `model` is the class or `file.py:Class` of a model of your own that is not registered.
    """
    built = load_run(RunFolder(model_file), model, {}).built
    config, dataset = Config.of(built.config.settings), known_as(built.view, built.task)
    return config, built.model, dataset, *data_preparation(config, dataset)
