"""Search spaces in RecBole's syntax, and seeded proposals from them."""

import ast
import math
import re
import sys
from pathlib import Path
from typing import Any

import hyperopt
import numpy as np
from hyperopt.pyll_utils import expr_to_config

from recbole_poi.errors import InputError, unknown

Params = dict[str, Any]

ALGORITHMS = {"random": hyperopt.rand.suggest, "bayes": hyperopt.partial(hyperopt.tpe.suggest, n_startup_jobs=5)}
_MAX_CHOICES = 1000
_ARGUMENTS = {"choice": None, "uniform": 2, "quniform": 3, "loguniform": 2}


def read_space(path: Path) -> dict[str, dict[str, Any]]:
    """A parameter file as RecBole's `params_dict`. RecBole itself would `eval` it, and skip a malformed line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the parameter file {path}: {error}") from None
    space: dict[str, dict[str, Any]] = {}
    for number, line in enumerate(lines, 1):
        if not (line := re.sub(r"#.*", "", line).strip()):
            continue
        try:
            name, kind, text = line.split(maxsplit=2)
            values = list(ast.literal_eval(text))
            if not values or len(values) != (_ARGUMENTS[kind] or len(values)):
                raise ValueError
        except ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError:
            raise InputError(
                f"{path}, line {number}: write `NAME choice [a,b]`, `NAME uniform LOW,HIGH`, "
                "`NAME quniform LOW,HIGH,STEP` or `NAME loguniform LOG_LOW,LOG_HIGH`."
            ) from None
        twice = any(name in names for names in space.values())
        if fault := "it is named a second time" if twice else _fault_in(kind, values):
            raise InputError(f"{path}, line {number}, {name}: {fault}.")
        space.setdefault(kind, {})[name] = values
    if not space:
        raise InputError(f"{path} names no setting to tune.")
    return space


def _fault_in(kind: str, values: list[Any]) -> str | None:
    if kind == "choice":
        return f"the limit is {_MAX_CHOICES:,} choices. Give a range" if len(values) > _MAX_CHOICES else None
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        return "a range is made of numbers"
    low, high, *step = values
    if low >= high:
        return f"the low end, {low}, must come first and be below the high end, {high}"
    if kind == "loguniform" and high > math.log(sys.float_info.max):
        return "loguniform takes the natural logarithms of its ends"
    return "the step must be above 0" if step and step[0] <= 0 else None


class Search:
    """Proposals depend only on the seed and the scores so far, so a search replays after an interruption."""

    def __init__(self, space: dict[str, Any], algo: Any, seed: int) -> None:
        if isinstance(algo, str) and algo != "exhaustive" and algo not in ALGORITHMS:
            raise unknown("algo", algo, ["exhaustive", *ALGORITHMS])
        self.space, self.random = space, np.random.default_rng(seed)
        self.choices = self._count_choices() if algo == "exhaustive" else {}
        self.grid_size = math.prod(self.choices.values()) if algo == "exhaustive" else 0
        self.suggest = ALGORITHMS.get(algo, algo)
        self.domain, self.trials = hyperopt.Domain(None, space), hyperopt.Trials()
        self.proposed = 0

    def propose(self) -> Params:
        self.proposed += 1
        if self.grid_size:
            return self._grid_point(self.proposed - 1)
        seed = int(self.random.integers(2**31))
        self.trials.insert_trial_docs(self.suggest(self.trials.new_trial_ids(1), self.domain, self.trials, seed))
        self.trials.refresh()
        drawn = self.trials.trials[-1]["misc"]["vals"]
        return self._params({name: values[0] for name, values in drawn.items() if values})

    def report(self, trial: int, loss: float | None) -> None:
        """The loss of proposal number `trial`, from 0; None if it failed."""
        if not self.grid_size:
            result = {"status": hyperopt.STATUS_FAIL} if loss is None else {"status": hyperopt.STATUS_OK, "loss": loss}
            self.trials.trials[trial].update(state=hyperopt.JOB_STATE_DONE, result=result)
            self.trials.refresh()

    def _count_choices(self) -> dict[str, int]:
        parameters: dict[str, Any] = {}
        expr_to_config(hyperopt.pyll.as_apply(self.space), (), parameters)
        options = {}
        for name, parameter in parameters.items():
            if parameter["node"].name != "randint":
                raise InputError(f"An exhaustive search needs `choice` for {name}. Use --algo=random or bayes.")
            options[name] = parameter["node"].pos_args[0].obj
        return options

    def _grid_point(self, number: int) -> Params:
        """The last setting changes fastest."""
        point = {}
        for name, choices in reversed(self.choices.items()):
            number, point[name] = divmod(number, choices)
        return self._params(point)

    def _params(self, point: dict[str, Any]) -> Params:
        return {name: _plain(value) for name, value in hyperopt.space_eval(self.space, point).items()}


def _plain(value: Any) -> Any:
    """hyperopt turns lists into tuples, and gives whole numbers as floats."""
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float | np.number):
        return int(value) if float(value).is_integer() else float(value)
    return value
