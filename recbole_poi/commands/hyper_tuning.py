"""RecBole's `HyperTuning`, and an objective for it that never looks at test."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole.evaluator import smaller_metrics
from recbole.trainer import HyperTuning as RecBoleHyperTuning
from recbole.utils import dict2str

from recbole_poi.commands.search import Params, Search, read_space
from recbole_poi.compat import OLD_NUMPY, rebound
from recbole_poi.data.prepare import Tasks
from recbole_poi.errors import InputError
from recbole_poi.files import PathLike, write_text
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import ConfigFiles, Settings, user_settings

_MAX_TRIALS = 10_000

Objective = Callable[..., dict[str, Any]]

logger = logging.getLogger(__name__)


def trial_result(settings: Settings, report: dict[str, Any]) -> dict[str, Any]:
    """A run's valid figures, as RecBole's objective functions return them."""
    metric = settings["valid_metric"]
    return {
        "model": settings["model"],
        "best_valid_score": report["valid"][metric],
        "valid_score_bigger": metric.split("@")[0] not in smaller_metrics,
        "best_valid_result": report["valid"],
        "best_epoch": report["best_epoch"],
        "test_result": None,
    }


def objective_function(
    config_dict: Params | None = None,
    config_file_list: ConfigFiles = None,
    saved: bool = True,
    *,
    test: bool = False,
    tasks: Tasks | None = None,
) -> dict[str, Any]:
    """Train with these settings, and return the valid figures. Nothing is kept on disk, whatever `saved` says.

    `test_result` is None unless `test`. `tasks` keeps prepared data between calls.
    """
    asked = user_settings(config_file_list, config_dict or {})
    settings = resolve({"show_progress": False} | asked)
    with TemporaryDirectory() as scratch:
        report = ModelRun(settings, (tasks or Tasks({})).get(settings)).execute(
            RunFolder(scratch), restart=True, test=test
        )
    return trial_result(settings, report) | {"test_result": report.get("test")}


class HyperTuning(RecBoleHyperTuning):
    """Seeded, and an exhaustive search covers its whole grid. With our objective, only the winner is tested."""

    best_score: float | None
    best_params: Params | None

    def __init__(
        self,
        objective_function: Objective,
        space: dict[str, Any] | None = None,
        params_file: PathLike | None = None,
        params_dict: dict[str, Any] | None = None,
        fixed_config_file_list: ConfigFiles = None,
        display_file: str | None = None,
        algo: Any = "exhaustive",
        max_evals: int = 100,
        early_stop: int | None = None,
        seed: int = 2020,
    ) -> None:
        """`early_stop` ends a random or Bayesian search after that many trials without a gain."""
        params_dict = read_space(Path(params_file).expanduser()) if params_file else params_dict
        super().__init__(
            objective_function, space, None, params_dict, fixed_config_file_list, display_file, "random", max_evals
        )
        self.search, self.early_stop = Search(self.space, algo, seed), early_stop
        if self.search.grid_size:
            self.max_evals, self.early_stop = self.search.grid_size, None
        self.history: list[tuple[Params, dict[str, Any] | Exception]] = []
        self.at_once = 1
        self._ours = {"tasks": Tasks({})} if objective_function is globals()["objective_function"] else {}

    def check_budget(self) -> None:
        if (self.early_stop or self.max_evals) > _MAX_TRIALS:
            raise InputError(
                f"This search has {self.max_evals:,} trials, and the limit is {_MAX_TRIALS:,}. Use a smaller grid, or "
                "--algo=random with --max_evals."
            )

    def run(self) -> None:
        self.check_budget()
        best_trial = 0
        while (done := len(self.history)) < self.max_evals and done - best_trial < (self.early_stop or self.max_evals):
            proposals = [self.search.propose() for _ in range(min(self.at_once, self.max_evals - done))]
            for params, result in zip(proposals, self.try_all(proposals), strict=True):
                if self._record(params, result):
                    best_trial = len(self.history)
        if self.best_params is None:
            raise InputError(f"Every trial failed. The first: {self.history[0][1]}")
        self.best_test_result = self.test_winner(self.best_params)
        self.params2result[self.params2str(self.best_params)]["test_result"] = self.best_test_result
        if self.display_file is not None:
            rebound(RecBoleHyperTuning.plot_hyper, np=OLD_NUMPY)(self)

    def try_all(self, proposals: list[Params]) -> Iterable[Any]:
        """Each proposal's result, or the exception that stopped it."""
        return [self.trial(params) for params in proposals]

    def trial(self, params: Params) -> dict[str, Any]:
        return self.objective_function(dict(params), self.fixed_config_file_list, **self._ours)

    def test_winner(self, params: Params) -> dict[str, float] | None:
        if not self._ours:
            return self.params2result[self.params2str(params)].get("test_result")
        return self.objective_function(dict(params), self.fixed_config_file_list, test=True, **self._ours)[
            "test_result"
        ]

    def _record(self, params: Params, result: dict[str, Any] | Exception) -> bool:
        """Note a trial, and say whether it is the best so far."""
        self.history.append((params, result))
        if isinstance(result, Exception):
            self.search.report(len(self.history) - 1, None)
            return False
        name, score, sign = (
            self.params2str(params),
            result["best_valid_score"],
            1 if result["valid_score_bigger"] else -1,
        )
        self.search.report(len(self.history) - 1, -sign * score)
        self.model, self.params2result[name] = result.get("model", ""), result
        self.params_list.append(name)
        self.score_list.append(score)
        logger.info("Trial %d of %d, %s: valid score %.4f", len(self.history), self.max_evals, name, score)
        better = self.best_score is None or sign * score > sign * self.best_score
        if better:
            self.best_score, self.best_params = score, params
        return better

    def export_result(self, output_file: PathLike) -> None:
        blocks = []
        for name, result in self.params2result.items():
            tested = f"Test result:\n{dict2str(result['test_result'])}\n" if result.get("test_result") else ""
            blocks.append(f"{name}\nValid result:\n{dict2str(result['best_valid_result'])}\n{tested}")
        write_text(Path(output_file).expanduser(), "\n".join(blocks))
