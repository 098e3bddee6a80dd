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
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Harness
from benchmarks.interfaces import timings
from recbole_poi.models.registry import RIVALS

MODELS = ("GSBPL", "S2GRec", "HabitRec")
NYC_SIZE = (1083, 5135, 147_938)
TEN_TIMES = [(10_830, 51_350, 1_479_380)]
CITIES = {
    "NYC's size": [NYC_SIZE],
    "10× history length": [(108, 5135, 147_938)],
    "one user with 20,000 check-ins added": [NYC_SIZE, (1, 5135, 20_000)],
    "10× users, places and check-ins": TEN_TIMES,
}
THREE_MILLION = [(21_660, 102_700, 2_958_760)]
TOWN, REGION = (150, 700, 12_000), (7_000, 30_000, 900_000)
MEMORY_RUNS = 3

Row = list[str]


class Bench(Harness):
    """Each part yields the rows of one table, its header first."""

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
        sasrec, city = self.stock_epoch("SASRec"), self.generate(THREE_MILLION)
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
            city = self.generate(shapes)
            cells = []
            for model in MODELS:
                found = self.run("scaled", model=model, epochs=1, **city)
                ratio = found["epoch"] / first.setdefault(model, found["epoch"])
                cells.append(f"{found['epoch']:.1f} s, {ratio:.1f}×, {found['command']:.0f} s, {found['GB']:.2f} GB")
            yield [label, *cells]

    def memory(self) -> Iterator[Row]:
        """Peak GB of three times `run --epochs=1` at ten times NYC's size. The heap lies otherwise in each process"""
        yield ["model", *(f"run {number + 1}" for number in range(MEMORY_RUNS))]
        city = self.generate(TEN_TIMES)
        for model in ("GSBPL", "S2GRec"):
            yield [
                model,
                *(f"{self.run('large', model=model, epochs=1, **city)['GB']:.2f}" for _ in range(MEMORY_RUNS)),
            ]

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
        turns = [[self.probe(name, path="snap.txt") for name in ("converting", "pandas_copy")] for _ in range(3)]
        found, copy = (min(each, key=itemgetter("seconds")) for each in zip(*turns, strict=True))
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

    def rivals(self) -> Iterator[Row]:
        """The rivals with their default settings: an epoch, and the whole command"""
        yield ["model", "epoch", "epochs", "whole command", "in GRU4Rec epochs", "peak GB"]
        yield ["RecBole's GRU4Rec", f"{self.unit:.1f} s", "", "", "", ""]
        for model in RIVALS:
            run = self.command(model)
            whole = [f"{run['command']:.0f} s", f"{run['command'] / self.unit:.2f}", f"{run['GB']:.2f}"]
            yield [model, f"{run['epoch']:.1f} s", str(len(run["seconds"]["epochs"])), *whole]

    def authors(self) -> Iterator[Row]:
        """One thread's epoch with the authors' settings, but for a batch of 512"""
        yield ["model", "protocol", "train targets", "epoch", "peak GB"]
        for model in ("DeepMove", "LSTPM", "GETNext", "STAN"):
            protocol = "trajectory" if model == "GETNext" else "per_user"
            found = self.probe("authors_epoch", model=model, protocol=protocol, **self.data)
            yield [model, protocol, f"{found['targets']:,}", f"{found['seconds']:.0f} s", f"{found['GB']:.2f}"]

    def exchange(self) -> Iterator[Row]:
        """Exports, predictions and reports, as whole commands"""
        yield ["what", "time", f"in GRU4Rec epochs of {self.unit:.1f} s", "peak GB"]

        def row(what: str, *words: str, **flags: Any) -> Row:
            _, seconds, peak = self.process("-m", "recbole_poi", *words, *(f"--{key}={flags[key]}" for key in flags))
            return [what, f"{seconds:.1f} s", f"{seconds / self.unit:.2f}", f"{peak:.2f}"]

        large = self.generate(TEN_TIMES)
        for layout in ("jsonl", "getnext", "recbole"):
            for size, city in {"": self.data, ", 10× the size": large}.items():
                yield row(f"`export --layout={layout}`{size}", "export", layout=layout, output="export", **city)
                shutil.rmtree(self.scratch / "export")
        own = self.command("HabitRec")["test"]
        yield row("`evaluate --lists`, HabitRec", "evaluate", "HabitRec", lists="lists.csv")
        yield row("`run` of those lists", "run", model="lists.csv", output="lists", **self.data)
        scored = json.loads((self.scratch / "lists/result.json").read_text())["test"]
        if any(abs(scored[name] - own[name]) > 1e-9 for name in ("recall@10", "ndcg@10")):
            raise SystemExit(f"A run's own lists score {scored}, and the run {own}.")
        small = {"model": "FPMCLR", "epochs": 2, "embedding_size": 8}
        (self.scratch / "rows.yaml").write_text(json.dumps({f"row {n}": small | {"seed": n} for n in range(25)}))
        for _ in range(2):  # the first trains them
            report = row("`compare` of 25 finished runs", "compare", variants="rows.yaml", output="report", **self.data)
        yield report

    def interfaces(self) -> Iterator[Row]:
        """HabitRec with its defaults, on two generated cities. Commands are timed whole, and calls by their median"""
        yield [
            "what",
            *(f"{checkins:,} check-ins, {places:,} places" for _, places, checkins in (TOWN, REGION)),
            "ratio",
        ]
        town, region = timings(self, TOWN), timings(self, REGION)
        for what, small in town.items():
            times = [f"{each:.1f} s" if each >= 1 else f"{1000 * each:.3g} ms" for each in (small, region[what])]
            yield [what, *times, f"{region[what] / small:.1f}×"]

    def live(self) -> Iterator[Row]:
        """Live lists from HabitRec. The server and its clients share the machine"""
        yield ["what", "figure", "against", "ratio"]
        self.command("HabitRec")
        run_dir = shutil.copytree(self.scratch / "HabitRec", self.scratch / "served").name
        found = self.probe("observing", "live", run_dir=run_dir)
        ours, by_id = 1000 * found["observed"], 1000 * found["by_id"]
        yield ["`observe` and one list", f"{ours:.2f} ms", f"one list by id: {by_id:.2f} ms", f"{ours / by_id:.2f}×"]
        self.probe("one_day", "live", run_dir=run_dir, path="day.csv")
        _, seconds, peak = self.process("-m", "recbole_poi", "update", run_dir, "--source=day.csv")
        unit = f"a GRU4Rec epoch: {self.unit:.1f} s"
        yield ["`update` with one more day", f"{seconds:.1f} s, {peak:.2f} GB", unit, f"{seconds / self.unit:.2f}×"]
        found = self.probe("load_test", "live", run_dir=run_dir, source="day.csv")
        rate = f"{found['rate']:.0f} a second, 99% within {1000 * found['p99']:.0f} ms, {found['failed']} failed"
        alone = f"one thread calling `recommend`: {found['alone']:.0f}"
        yield ["`GET /next` from 32 clients", rate, alone, f"{found['rate'] / found['alone']:.1f}×"]
        failed = f"{found['swapping_failed']} of {found['swapping_requests']:,} failed"
        yield ["the same during three swaps", f"{failed}, 99% within {1000 * found['swapping_p99']:.0f} ms", "", ""]
        found = self.probe("kills", "live", run_dir=run_dir)
        yield ["20 kills", f"{found['lost']} of {found['acknowledged']:,} acknowledged check-ins lost", "", ""]


OF_OUR_MODELS = ("training", "gpu", "cores", "operators", "layers", "recommending", "commands", "scaling")
PARTS = (*OF_OUR_MODELS, "memory", "rivals", "authors", "exchange", "interfaces", "live")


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
        for name in arguments.parts or PARTS:
            if name == "gpu" and device != "cuda":
                continue
            part = getattr(bench, name)
            print(f"\n{part.__doc__}:\n")
            for index, row in enumerate(part()):
                print(f"| {' | '.join(row)} |", flush=True)
                if index == 0:
                    print("|---" + "|---:" * (len(row) - 1) + "|")


if __name__ == "__main__":
    main()
