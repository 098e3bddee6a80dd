"""Runs the studies behind the docs' figures, and rewrites their tables. Finished runs are reused.

    python -m benchmarks.results                      # all; takes over six hours on two cores
    python -m benchmarks.results nyc calibration      # only these tables

It needs three converted data sets, which docs/results.md describes: nyc, nyc_trajectories and gowalla_nyc.
"""

import argparse
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

import recbole_poi
from benchmarks import inspections, tables
from benchmarks.speed import OF_OUR_MODELS
from benchmarks.vital_signs import signs_of, weakest
from recbole_poi.conversion.atomic import read_city
from recbole_poi.models import registry
from recbole_poi.report.comparison import TaskRows
from recbole_poi.report.rows import Row
from recbole_poi.runs.folder import RunFolder
from recbole_poi.testing.vital_signs import LEAST
from recbole_poi.training.significance import per_target

DOCS = Path(__file__).parents[1] / "docs"
OURS, SEEDS = ["HabitRec", "S2GRec", "GSBPL"], [1, 2, 3]
TASKS = {
    "nyc": {"dataset": "nyc"},
    "trajectory": {"dataset": "nyc_trajectories"},
    "gowalla": {"dataset": "gowalla_nyc", "protocol": "per_user", **inspections.TEN_EACH},
}
LEAST_GAIN = 0.003  # of valid NDCG@10, for which a schedule is doubled
# A label, the swept setting, and what is fixed beside it.
SWEEPS: dict[str, list[tuple[str, str, dict[str, Any]]]] = {
    "GSBPL": [
        ("λ₁", "contrastive_weight=0.01,0.05,0.1,0.5,1", {}),
        ("τ", "popularity_share=0,0.2,0.5,0.8,1", {}),
        ("d", "embedding_size=25,50,75,100,128", {}),
        ("ρₘ alone", "edge_mask_ratio=0.05,0.1,0.15,0.2", {"edge_inversion_ratio": 0}),
        ("ρc alone", "edge_inversion_ratio=0.05,0.1,0.15,0.2", {"edge_mask_ratio": 0}),
    ],
    "S2GRec": [
        ("d", "embedding_size=40,80,120,160,200", {}),
        ("λ", "contrastive_weight=0.05,0.1,0.2,0.4,0.8", {}),
        ("β", "node_dropout_prob=0.1,0.3,0.5,0.7", {}),
        ("layers", "n_layers=1,2,3", {}),
    ],
}


class Studies:
    """Each public method returns the table that stands at the mark of its name."""

    def __init__(self, data_path: Path, output: Path) -> None:
        self.data_path, self.output = data_path, output

    def _compare(self, task: str = "nyc", folder: str = "studies", **asked: Any) -> TaskRows:
        fixed = {"seeds": [1], "data_path": self.data_path, "show_progress": False, "output": self.output / folder}
        comparison = recbole_poi.compare(**fixed | TASKS[task] | asked)
        if comparison.failures:
            raise SystemExit(str(comparison))
        return comparison.tasks[0]

    def _folder(self, model: str, **asked: Any) -> RunFolder:
        return self._compare(models=model, **asked).rows[0].entries[0].folder

    def _valid(self, model: str, **asked: Any) -> float:
        return self._compare(models=model, **asked).rows[0].summary()["valid ndcg@10"]

    def _changed(self, model: str, change: dict[str, Any], **asked: Any) -> list[Row]:
        return self._compare(variants={"default": {}, "changed": change}, model=model, **asked).rows

    def _leaderboard(self, task: str) -> str:
        found = self._compare(task, task, variants="properties/variants/leaderboard.yaml")
        if task == "nyc":
            tables.leaderboard_plot(found, DOCS / "nyc.svg")
        return tables.leaderboard(task, found)

    def nyc(self) -> str:
        return self._leaderboard("nyc")

    def trajectory(self) -> str:
        return self._leaderboard("trajectory")

    def gowalla(self) -> str:
        return self._leaderboard("gowalla")

    def costly_stock(self) -> str:
        found = self._compare(models=["LightSANs", "CORE"], epochs=100)
        return tables.test_table({row.label: row for row in tables.best_first(found)})

    def longer(self) -> str:
        """Each default schedule is doubled until that no longer gains. None is cut short."""
        lines = []
        for model in (*OURS, *registry.RIVALS):
            default, valid = registry.find(model).defaults["epochs"], [self._valid(model)]
            while len(valid) == 1 or valid[-1] - valid[-2] >= LEAST_GAIN:
                epochs = default * 2 ** len(valid)
                valid.append(self._valid(model, epochs=epochs, stopping_step=epochs))
            gains = ", ".join(f"{after - before:+.4f}" for before, after in pairwise(valid))
            lines.append([model, str(default), f"{valid[0]:.4f}", gains])
        return tables.table(["model", "default epochs", "valid NDCG@10", "gain of each doubling"], lines)

    def protocols(self) -> str:
        tasks = {
            name: self._compare(models=[*OURS, "UserMarkov"], protocol=name) for name in ("temporal", "leave_one_out")
        }
        return tables.test_table(
            {f"{name}: {row.label}": row for name, task in tasks.items() for row in tables.best_first(task)}
        )

    def trajectory_tasks(self) -> str:
        narrow = {"history_scope": "train_and_trajectory"}
        variants = {
            "HabitRec": {},
            "HabitRec, train_and_trajectory": narrow,
            "UserMarkov, train_and_trajectory": {"model": "UserMarkov", **narrow},
            "HabitRec, target_time": {"target_time": True},
            "HabitRec, both": {"target_time": True, **narrow},
        }
        tasks = {
            label: self._compare("trajectory", variants={label: {"model": "HabitRec"} | variant}, seeds=SEEDS)
            for label, variant in variants.items()
        }
        return tables.test_table({label: task.rows[0] for label, task in tasks.items()})

    def _ablation(self, name: str) -> str:
        asked = {"variants": f"properties/variants/{name}.yaml", "seeds": SEEDS}
        return tables.ablation(name, {"NYC": self._compare(**asked), "Gowalla": self._compare("gowalla", **asked)})

    def _sweeps(self, model: str) -> str:
        return tables.sweeps(
            {label: self._compare(models=model, sweep=sweep, **fixed) for label, sweep, fixed in SWEEPS[model]}
        )

    def gsbpl_ablations(self) -> str:
        return self._ablation("GSBPL-ablations")

    def gsbpl_sweeps(self) -> str:
        return self._sweeps("GSBPL")

    def s2grec_ablations(self) -> str:
        return self._ablation("S2GRec-ablations")

    def s2grec_sweeps(self) -> str:
        return self._sweeps("S2GRec")

    def vital_signs(self) -> str:
        return tables.table(["model", *LEAST], ([model, *weakest(signs_of(self._folder(model)))] for model in OURS))

    def shortcuts(self) -> str:
        city = read_city(self.data_path / "nyc")
        checkins = city.checkins[pd.factorize(city.checkins["user_id"])[0] % 6 == 0]
        sixth = {"dataset": "sixth", "source": [checkins, city.places], "data_path": self.output / "data"}
        pairs = {
            "GSBPL, every sixth user: a graph for each target": self._changed(
                "GSBPL", {"graph_stride": 1}, protocol="per_user", **sixth
            ),
            "S2GRec: views of all 512 histories": self._changed("S2GRec", {"contrastive_batch_size": 512}),
        }
        for model in OURS:
            pairs[f"{model}: as a large catalogue"] = self._changed(model, {"sampled_softmax_above": 0})
        for model in ("GSBPL", "S2GRec"):
            pairs[f"{model}: in float32"] = self._changed(model, {"matmul_precision": "highest"}, seeds=SEEDS)
        return tables.changes(pairs)

    def calibration(self) -> str:
        header, *lines = inspections.calibration(self._folder("HabitRec"))
        return tables.table(header, lines)

    def live(self) -> str:
        ranks, cannot_offer = inspections.live_ranks(self.data_path, self.output)
        metrics = ("recall@1", "recall@10", "ndcg@10")
        lines = [
            [name, f"{len(rank):,}", *(f"{per_target(rank, metric).mean():.3f}" for metric in metrics)]
            for name, rank in ranks.items()
        ]
        note = f"No fresh list could have offered {cannot_offer:.1%} of the replayed visits."
        return tables.table(["HabitRec", "visits", "R@1", "R@10", "NDCG@10"], lines) + f"\n\n{note}"

    def _timed(self, *parts: str) -> str:
        """Always measured anew. Run it on a quiet machine."""
        command = [sys.executable, "-m", "benchmarks.speed", *parts, "--dataset=nyc"]
        command.append(f"--data_path={self.data_path.resolve()}")
        return subprocess.run(command, cwd=DOCS.parent, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def speed(self) -> str:
        return self._timed(*OF_OUR_MODELS)

    def speed_of_rivals(self) -> str:
        return self._timed("rivals", "authors")

    def speed_of_lists(self) -> str:
        return self._timed("exchange", "interfaces", "live")


def replace_table(name: str, text: str) -> None:
    mark = f"<!-- {name} -->"
    (page,) = (page for page in DOCS.rglob("*.md") if mark in page.read_text(encoding="utf-8"))
    before, _, rest = page.read_text(encoding="utf-8").partition(mark)
    page.write_text(f"{before}{mark}\n\n{text}\n\n{rest[rest.index('<!-- end -->') :]}", encoding="utf-8")


def main() -> None:
    names = [name for name in vars(Studies) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument("--data_path", type=Path, default=Path("dataset_atomic"))
    parser.add_argument("--output", type=Path, default=Path("runs/results"))
    arguments = parser.parse_args()
    if wrong := set(arguments.studies) - set(names):
        parser.error(f"unknown study: {', '.join(wrong)}")
    for name in arguments.studies or names:
        text = getattr(Studies(arguments.data_path, arguments.output), name)()
        print(f"{name}\n{text}\n", flush=True)
        replace_table(name, text)


if __name__ == "__main__":
    main()
