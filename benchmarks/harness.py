"""Timing whole commands and single probes."""

import json
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any

ROOT = Path(__file__).parents[1]


class Harness:
    """Runs each measurement in a process of its own, in a scratch folder."""

    def __init__(self, dataset: str, data_path: Path, scratch: Path) -> None:
        self.data, self.scratch = {"dataset": dataset, "data_path": str(scratch / "data")}, scratch
        self.commands_run: dict[str, dict[str, Any]] = {}
        if (data_path / dataset).is_dir():  # a copy, so that no cache of an earlier run helps
            shutil.copytree(data_path / dataset, scratch / "data" / dataset, ignore=shutil.ignore_patterns("cache"))

    def process(self, *arguments: str) -> tuple[str, float, float]:
        """Python's output, its seconds and its peak memory in GB."""
        started, log = perf_counter(), self.scratch / "stderr"
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        with log.open("w") as errors:
            child = subprocess.Popen(
                [sys.executable, *arguments],
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.scratch,
                env=environment,
                text=True,
            )
            out = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(log.read_text())
        return out, perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9

    def probe(self, name: str, module: str = "probes", **arguments: Any) -> dict[str, float]:
        code = f"import json; from benchmarks.{module} import {name}; print(json.dumps({name}(**{arguments!r})))"
        out, _, peak = self.process("-c", code)
        return json.loads(out.splitlines()[-1]) | {"GB": peak}

    def run(self, output: str, **settings: Any) -> dict[str, Any]:
        """The result of a whole command, with its seconds and peak memory."""
        flags = [f"--{key}={value}" for key, value in (self.data | settings | {"output": output}).items()]
        _, seconds, peak = self.process(str(ROOT / "run_recbole_poi.py"), "--overwrite", *flags)
        result = json.loads((self.scratch / output / "result.json").read_text())
        return result | {"command": seconds, "GB": peak, "epoch": mean(result["seconds"]["epochs"] or [0])}

    def command(self, model: str) -> dict[str, Any]:
        """With default settings, run once."""
        if model not in self.commands_run:
            self.commands_run[model] = self.run(model, model=model)
        return self.commands_run[model]

    def stock_epoch(self, model: str, **settings: Any) -> float:
        targets = self.command("Popular")["counts"]["train"]
        return self.probe("stock_epoch", "baseline", model=model, targets=targets, **self.data, **settings)["epoch"]

    @cached_property
    def unit(self) -> float:
        return self.stock_epoch("GRU4Rec")

    def generate(self, shapes: list[tuple[int, int, int]]) -> dict[str, str]:
        city = {"dataset": "generated", "data_path": str(self.scratch / "data")}
        self.probe("generate", shapes=shapes, **city)
        return city | {"protocol": "per_user"}
