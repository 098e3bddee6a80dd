"""`tune`: search settings on valid, and test the winner once."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from pydantic import BaseModel, PositiveInt

from recbole_poi.commands.hyper_tuning import HyperTuning, objective_function, trial_result
from recbole_poi.commands.request import RunRequest
from recbole_poi.commands.runner import Runner
from recbole_poi.commands.search import Params, read_space
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.errors import InputError, validated
from recbole_poi.files import PROPERTIES, PathLike, as_csv
from recbole_poi.models import registry
from recbole_poi.models.resolve import resolve
from recbole_poi.ownership import MarkedFolder, paths_among
from recbole_poi.runs.result import RunResult
from recbole_poi.runs.study import RUNS, study_folder
from recbole_poi.settings.merge import (
    INCIDENTAL,
    ConfigFiles,
    Settings,
    listed_files,
    merge,
    shipped_or_own,
    user_settings,
)
from recbole_poi.settings.tuned import BEST, HEADING

TRIALS = "trials.csv"
_DEFAULT_TRIALS = 20
_BAYES_ROUND = 4  # trials that are proposed together. It is the same on every machine, and so is the search

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    folder: Path
    trials: pd.DataFrame  # each trial's settings and valid figures
    best_params: Params
    best: RunResult

    def __str__(self) -> str:
        trials = self.trials.drop(columns="folder").to_string(index=False, float_format="{:.4g}".format, na_rep="")
        winner = ", ".join(f"{key}={value}" for key, value in self.best_params.items())
        return f"{trials}\n\nBest on valid: {winner}\n\n{self.best}\nTo use it: --config_files={self.folder / BEST}"


class _Budget(BaseModel):
    max_evals: PositiveInt | None


def tune(
    model: str | type | None = None,
    dataset: str | None = None,
    *,
    params_file: PathLike | None = None,
    algo: str = "exhaustive",
    max_evals: int | None = None,
    source: Sources | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    ray_address: str | None = None,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> Tuning:
    """Tune `model` on `dataset`, and write `trials.csv` and `best.yaml` to `output`.

    Trials already in `output` are reused, so the same call goes on after an interruption.

    Args:
        params_file: the space in RecBole's syntax; by default the model's shipped one, less the fixed `settings`.
        algo: `exhaustive`, `random` or `bayes`.
        max_evals: the number of trials; by default the whole grid, or 20.
        jobs: how many trials go at once; by default as many as the cores and the memory allow.
    """
    asked = user_settings(config_files, {"model": model, "dataset": dataset, **settings})
    tasks = Tasks(asked, source, overwrite)
    fixed, budget = resolve(asked), validated(_Budget, {"max_evals": max_evals}).max_evals
    registry.resolved(fixed["model"]).check_is_no_file("tuned")
    space = _space(params_file, asked, fixed, given=settings.keys())
    tuner = _FolderTuning(objective_function, params_dict=space, algo=algo, seed=fixed["seed"])
    tuner.max_evals = (
        min(budget or tuner.max_evals, tuner.max_evals) if tuner.search.grid_size else budget or _DEFAULT_TRIALS
    )
    tuner.check_budget()
    tasks.get(fixed).check_trainable()
    tuner.asked, tuner.tasks, tuner.runner = asked, tasks, Runner(jobs, ray_address, overwrite)
    tuner.at_once = _BAYES_ROUND if algo == "bayes" else tuner.max_evals
    inputs = paths_among(source, listed_files(config_files), params_file)
    label = f"tune-{fixed['model']}-{fixed['dataset']}"
    with study_folder(output, label, [TRIALS, BEST], inputs) as tuner.folder, tuner.runner:
        tuner.run()
        best = tuner.best_params or {}
        chosen = merge({"model": fixed["model"], "dataset": fixed["dataset"]}, asked, user_settings(None, best))
        plain = resolve(chosen, warn_unused=False)
        kept = {key: plain[key] for key in chosen if key in plain and key not in INCIDENTAL}
        named = chosen["model"] if isinstance(chosen["model"], str) else fixed["model"]
        tuner.folder.write(BEST, (HEADING + yaml.safe_dump(kept | {"model": named}, sort_keys=False)).encode())
    return Tuning(tuner.folder.path, tuner.table(), best, tuner.winner)


def _space(
    params_file: PathLike | None, asked: Settings, fixed: Settings, given: Collection[str]
) -> dict[str, dict[str, Any]]:
    """`given` are the settings that were not in a config file, which the parameter file outranks as in RecBole."""
    path = shipped_or_own(params_file) if params_file else PROPERTIES / "space" / f"{fixed['model']}.hyper"
    if not params_file and not path.exists():
        raise InputError(f"{fixed['model']} has no shipped search space. Give one with --params_file.")
    space = read_space(path)
    if not params_file:
        space = {kind: {key: values[key] for key in values if key not in asked} for kind, values in space.items()}
        if not any(space.values()):
            raise InputError("Every setting of the shipped search space is fixed. Give another with --params_file.")
    for kind, ranges in space.items():
        for key, values in ranges.items():
            if key in given:
                raise InputError(f"--{key} fixes a setting that {path} tunes. Give one of them.")
            if key in asked:
                logger.warning("%s tunes %s, in place of the config file's value.", path, key)
            for value in values if kind == "choice" else [fixed.get(key)]:
                if key not in resolve(merge(asked, user_settings(None, {key: value})), warn_unused=False):
                    raise InputError(f"{path} tunes {key}, which {fixed['model']} does not use.")
    return space


class _FolderTuning(HyperTuning):
    """Each trial is a run that stops short of its test. Finishing the winner's run tests it."""

    asked: Settings
    tasks: Tasks
    runner: Runner
    folder: MarkedFolder
    winner: RunResult

    def _request(self, params: Params, test: bool) -> RunRequest:
        settings = resolve(merge(self.asked, user_settings(None, params)), warn_unused=False)
        return RunRequest(
            settings, registry.resolved(settings["model"]), self.tasks.get(settings), self.folder.path / RUNS, test
        )

    def try_all(self, proposals: list[Params]) -> Iterator[Any]:
        requests = [self._request(params, test=False) for params in proposals]
        for request, outcome in zip(requests, self.runner.carry_out(requests), strict=True):
            if isinstance(outcome, Exception):
                yield outcome
            else:
                yield trial_result(request.settings, outcome) | {"folder": request.folder.path.name}
            self.folder.write(TRIALS, as_csv(self.table()))

    def test_winner(self, params: Params) -> dict[str, float]:
        request = self._request(params, test=True)
        (outcome,) = self.runner.carry_out([request])
        if isinstance(outcome, Exception):
            raise outcome
        self.winner = RunResult(outcome, request.folder.path)
        return outcome["test"]

    def table(self) -> pd.DataFrame:
        rows = []
        for number, (params, result) in enumerate(self.history, 1):
            if isinstance(result, Exception):
                rows.append({"trial": number, **params, "error": str(result)})
            else:
                figures = {f"valid_{name}": value for name, value in result["best_valid_result"].items()}
                rows.append(
                    {
                        "trial": number,
                        **params,
                        **figures,
                        "best_epoch": result["best_epoch"],
                        "folder": result["folder"],
                    }
                )
        return pd.DataFrame(rows)
