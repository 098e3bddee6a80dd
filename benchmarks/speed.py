"""Speed and peak memory, as ratios within one run. Each measurement has its own process. Needs Linux or macOS.

python -m benchmarks.speed --dataset=nyc                # every part; a GPU is used if there is one
python -m benchmarks.speed training --dataset=demo
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

MODELS = ("GSBPL", "S2GRec", "HabitRec")
ROOT = Path(__file__).parents[1]
NYC_SIZE = (1083, 5135, 147_938)
TEN_TIMES = [(10_830, 51_350, 1_479_380)]
CITIES = {
    "NYC's size": [NYC_SIZE],
    "10× history length": [(108, 5135, 147_938)],
    "one user with 20,000 check-ins added": [NYC_SIZE, (1, 5135, 20_000)],
    "10× users, places and check-ins": TEN_TIMES,
}
THREE_MILLION = [(21_660, 102_700, 2_958_760)]
MEMORY_RUNS = 3

Row = list[str]


class Bench:
    """Each part yields the rows of one table, its header first."""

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

    def training(self) -> Iterator[Row]:
        """An epoch, and the whole command from atomic files to the table"""
        yield ["model", "epoch", "faster than GRU4Rec", "epochs", "whole command", "in GRU4Rec epochs", "peak GB"]
        yield ["RecBole's GRU4Rec", f"{self.unit:.1f} s", "", "", "", "", ""]
        for model in MODELS:
            run = self.command(model)
            epochs, epoch, whole = run["seconds"]["epochs"], run["epoch"], run["command"]
            yield [
                model,
                f"{epoch:.2f} s",
                f"{self.unit / epoch:.1f}×",
                str(len(epochs)),
                f"{whole:.0f} s",
                f"{whole / self.unit:.2f}",
                f"{run['GB']:.2f}",
            ]
        alone = self.probe("node2vec", **self.data)
        yield [
            "node2vec on both graphs",
            "",
            "",
            "",
            f"{alone['seconds']:.1f} s",
            f"{alone['seconds'] / self.unit:.2f}",
            f"{alone['GB']:.2f}",
        ]

    def gpu(self) -> Iterator[Row]:
        """On a GPU: an epoch, replayed and eager, against stock SASRec's, and an epoch of three million check-ins"""
        yield ["model", "epoch", "faster than SASRec", "with `--cuda_graphs=False`", "3 million check-ins"]
        sasrec, city = self.stock_epoch("SASRec"), self._generate(THREE_MILLION)
        for model in MODELS:
            epoch, eager = self.command(model)["epoch"], self.run("eager", model=model, cuda_graphs=False)["epoch"]
            large = self.run("large", model=model, epochs=1, **city)["epoch"]
            yield [model, f"{epoch:.2f} s", f"{sasrec / epoch:.1f}×", f"{eager:.2f} s", f"{large:.1f} s"]

    def cores(self) -> Iterator[Row]:
        """Whole commands with the default jobs and threads, against one job of one thread"""
        yield ["what", "default", "one thread", "ratio"]

        def row(what: str, default: float, alone: float) -> Row:
            return [what, f"{default:.1f} s", f"{alone:.1f} s", f"{default / alone:.2f}×"]

        compare = ["-m", "recbole_poi", "compare", "--models=GSBPL", "--seeds=1,2,3,4"]
        compare += [f"--{key}={value}" for key, value in self.data.items()]
        times = [self.process(*compare, *more)[1] for more in ([], ["--jobs=1", "--threads=1"])]
        yield row("`compare` of four GSBPL runs", *times)
        self.run("demo", dataset="demo", model="Popular")  # makes the data
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                times = [self.run("demo", dataset="demo", **more)["command"] for more in ({}, {"threads": 1})]
            finally:
                busy.kill()
        yield row("the main job on `demo`, with one core busy", *times)

    def layers(self) -> Iterator[Row]:
        """Forward and backward of each layer that we wrote in place of a stock one"""
        yield ["ours; stock", "ours", "stock", "faster"]
        found: dict[str, Any] = self.probe("layers", "layers")
        del found["GB"]
        for name, (ours, stock) in found.items():
            yield [name, f"{1000 * ours:.1f} ms", f"{1000 * stock:.1f} ms", f"{stock / ours:.1f}×"]
        imports = ("import torch", "import torch_geometric.utils")
        ours, stock = (min(self.process("-c", code)[1] for _ in range(3)) for code in imports)
        yield ["starting with our segment sums; with PyG's", f"{ours:.1f} s", f"{stock:.1f} s", f"{stock / ours:.1f}×"]

    def scaling(self) -> Iterator[Row]:
        """`run --epochs=1` on generated cities: the epoch, that against the first row, the whole command, peak GB"""
        yield ["city", *MODELS]
        first: dict[str, float] = {}
        for label, shapes in CITIES.items():
            city = self._generate(shapes)
            cells = []
            for model in MODELS:
                found = self.run("scaled", model=model, epochs=1, **city)
                ratio = found["epoch"] / first.setdefault(model, found["epoch"])
                cells.append(f"{found['epoch']:.1f} s, {ratio:.1f}×, {found['command']:.0f} s, {found['GB']:.2f} GB")
            yield [label, *cells]

    def memory(self) -> Iterator[Row]:
        """Peak GB of three times `run --epochs=1` at ten times NYC's size. The heap lies otherwise in each process"""
        yield ["model", *(f"run {number + 1}" for number in range(MEMORY_RUNS))]
        city = self._generate(TEN_TIMES)
        for model in ("GSBPL", "S2GRec"):
            yield [
                model,
                *(f"{self.run('large', model=model, epochs=1, **city)['GB']:.2f}" for _ in range(MEMORY_RUNS)),
            ]

    def _generate(self, shapes: list[tuple[int, int, int]]) -> dict[str, str]:
        city = {"dataset": "generated", "data_path": str(self.scratch / "data")}
        self.probe("generate", shapes=shapes, **city)
        return city | {"protocol": "per_user"}

    def recommending(self) -> Iterator[Row]:
        """Lists from a loaded model, against stock SASRec's `full_sort_predict` of one row"""
        yield ["model", "SASRec's row", "one user", "all users, per user"]
        for model in MODELS:
            self.command(model)
            found = self.probe("recommending", run_dir=model, **self.data)
            cells = [f"{1000 * found[name]:.2f} ms, {found[name] / found['sasrec']:.2f}×" for name in ("one", "all")]
            yield [model, f"{1000 * found['sasrec']:.2f} ms", *cells]

    def commands(self) -> Iterator[Row]:
        """The other commands"""
        yield ["what", "time", "against", "ratio"]

        def row(what: str, ours: float, against: str, theirs: float) -> Row:
            return [what, f"{ours:.2f} s", f"{against}: {theirs:.2f} s", f"{ours / theirs:.2f}×"]

        fastest = [
            min(self.process(*words)[1] for _ in range(3))
            for words in (("-m", "recbole_poi", "--help"), ("-c", "import torch"))
        ]
        yield row("`--help`", fastest[0], "importing torch", fastest[1])
        flags = [f"--{key}={value}" for key, value in self.data.items()]
        self.command("HabitRec")
        for what, words in {
            "the main job without arguments, on `demo`": ["run"],
            "`stats`": ["stats", *flags],
            "`evaluate`, HabitRec": ["evaluate", "HabitRec"],
            "`recommend --all_users`, HabitRec": ["recommend", "HabitRec", "--all_users", "--output=lists.parquet"],
        }.items():
            yield row(what, self.process("-m", "recbole_poi", *words)[1], "a GRU4Rec epoch", self.unit)
        self.probe("snap_file", path="snap.txt", rows=6_400_000)
        found, copy = self.probe("converting", path="snap.txt"), self.probe("pandas_copy", path="snap.txt")
        yield row(
            f"`convert`, 6.4 million rows ({found['GB']:.2f} GB)",
            found["seconds"],
            "pandas' `read_csv` and `to_csv`",
            copy["seconds"],
        )
        ours = self.run("stock", model="GRU4Rec", epochs=1, matmul_precision="highest")["epoch"]
        yield row(
            "GRU4Rec's epoch through our loader and trainer, at `matmul_precision=highest`",
            ours,
            "RecBole's at batch 256",
            self.stock_epoch("GRU4Rec", train_batch_size=256),
        )
        for command, asked in {
            "compare": {"models": "UserMarkov,HabitRec", "seeds": [1, 2]},
            "tune": {"model": "HabitRec", "max_evals": 2},
        }.items():
            found = self.probe("overhead", command=command, epochs=2, **asked, **self.data)
            yield row(
                f"`{command}`, two HabitRec runs of two epochs",
                found["all"],
                "their training and evaluation",
                found["runs"],
            )

    def operators(self) -> Iterator[Row]:
        """A network's step with its optimiser: operator calls other than views, and those that make the host wait"""
        yield ["model", "operator calls", "waits", "steps an epoch"]
        for model in MODELS:
            found = self.probe("operators", model=model, **self.data)
            yield [model, *(str(found[name]) for name in ("calls", "waits", "steps"))]


PARTS = ("training", "gpu", "cores", "operators", "layers", "recommending", "commands", "scaling", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--dataset", default="demo")
    parser.add_argument("--data_path", type=Path, default=Path("dataset_atomic"))
    arguments = parser.parse_args()
    if wrong := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(wrong)}")
    with TemporaryDirectory() as scratch:
        bench = Bench(arguments.dataset, arguments.data_path, Path(scratch))
        device = bench.command("Popular")["device"]
        print(f"Data: {arguments.dataset}. Device: {device}, {os.cpu_count()} {platform.machine()} cores.", end=" ")
        print(f"Python {platform.python_version()}, torch {version('torch')}.")
        for name in arguments.parts or [part for part in PARTS if part != "gpu" or device == "cuda"]:
            part = getattr(bench, name)
            print(f"\n{part.__doc__}:\n")
            for index, row in enumerate(part()):
                print(f"| {' | '.join(row)} |", flush=True)
                if index == 0:
                    print("|---" + "|---:" * (len(row) - 1) + "|")


if __name__ == "__main__":
    main()
