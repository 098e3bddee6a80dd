"""Runs the studies of docs/results.md, and rewrites that page's tables and plot. Finished runs are reused.

    python -m benchmarks.results                      # all; takes hours on two cores
    python -m benchmarks.results nyc calibration      # only these tables

It needs three converted data sets, which docs/results.md describes: nyc, nyc_trajectories and gowalla_nyc.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock
from matplotlib.figure import Figure

import recbole_poi
from recbole_poi.conversion.atomic import read_city
from recbole_poi.evaluation.significance import paired_p_value
from recbole_poi.experiment.trainer import POITrainer
from recbole_poi.report.comparison import Comparison, Row
from recbole_poi.report.tables import Cell, Table, markdown_table

DOCS = Path(__file__).parents[1] / "docs"
COUNTING = ["Popular", "UserFrequency", "UserMarkov"]
TRAINED = ["GSBPL", "S2GRec", "HabitRec"]
STOCK = ["GRU4Rec", "NARM", "SASRec", "RepeatNet"]
SEEDS = [1, 2, 3]
TEN_EACH = {"user_inter_num_interval": "[10,inf)", "item_inter_num_interval": "[10,inf)"}
GOWALLA = {"dataset": "gowalla_nyc", "protocol": "per_user", **TEN_EACH}
SHORT = {"GSBPL": 8, "S2GRec": 4, "HabitRec": 3}  # epochs of an ablation or a sweep
SWEEPS = {
    "GSBPL": {
        "popularity_share": [0.0, 0.2, 0.5, 0.8, 1.0],
        "edge_mask_ratio": [0.05, 0.15, 0.3],
        "edge_inversion_ratio": [0.05, 0.1, 0.2],
        "contrastive_weight": [0.01, 0.1, 0.5, 1.0],
        "embedding_size": [25, 50, 100],
    },
    "S2GRec": {
        "contrastive_weight": [0.0, 0.1, 0.4, 1.0],
        "node_dropout_prob": [0.1, 0.3, 0.6],
        "embedding_size": [40, 80, 160, 240],
        "n_layers": [1, 2],
    },
}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return markdown_table(Table("", header, [list(map(Cell, row)) for row in rows]))


def variants_of(models: list[str]) -> dict[str, dict[str, Any]]:
    return {name: {"model": name} | ({"epochs": 8} if name in STOCK else {}) for name in models}


def rows_of(*comparisons: Comparison) -> list[Row]:
    for comparison in comparisons:
        for entry in comparison.failures:
            raise SystemExit(f"{entry.label} failed: {entry.outcome}")
    return [row for comparison in comparisons for rows in comparison.tasks.values() for row in rows]


def p_value(row: Row, against: Row) -> str:
    user = pd.Series(row.entries[0].task.queries("test").targets.user.numpy())
    p = paired_p_value(row.gains, against.gains, user)
    return "" if row is against else "<0.001" if p < 0.001 else f"{p:.3f}"


def test_table(rows: list[Row], against: str = "HabitRec") -> str:
    """Test figures, with the standard error of two of them over users."""
    reference, lines = next((row for row in rows if row.label == against), None), []
    for row in rows:
        found, errors = row.summary(), row.results[0]["test_standard_error"]
        cells = [
            f"{found['test ' + name]:.3f}" + (f" ± {errors[name]:.3f}" if name in ("recall@1", "ndcg@10") else "")
            for name in ("recall@1", "recall@5", "recall@10", "ndcg@10", "mrr")
        ]
        epochs = f"{found['epochs']:.3g}" + " (limit)" * found["hit_epoch_limit"]
        paired = [p_value(row, reference)] if reference else []
        lines.append([row.label, *cells, f"{found['test_new recall@10']:.3f}", *paired, str(found["seeds"]), epochs])
    header = ["model", "R@1", "R@5", "R@10", "NDCG@10", "MRR", "new R@10", *["p"] * bool(reference), "seeds", "epochs"]
    return table(header, lines)


def variant_table(rows: list[Row], references: list[Row]) -> str:
    """Valid figures, and the paired test of each row's test NDCG@10 against its reference."""
    columns = ["valid recall@5", "valid recall@10", "valid ndcg@10", "test ndcg@10"]
    lines = [
        [row.label, *(f"{row.summary()[name]:.4f}" for name in columns), p_value(row, reference)]
        for row, reference in zip(rows, references, strict=True)
    ]
    return table(["", "valid R@5", "valid R@10", "valid NDCG@10", "test NDCG@10", "p"], lines)


class Studies:
    """Each public method returns the table of the same name."""

    def __init__(self, data_path: Path, output: Path) -> None:
        self.data_path, self.output = data_path, output

    def _compare(self, folder: str, **asked: Any) -> Comparison:
        fixed = {"dataset": "nyc", "seeds": [1], "data_path": self.data_path, "show_progress": False}
        return recbole_poi.compare(**fixed | asked, output=self.output / folder)

    def _ours(self, folder: str, seeds: list[int], **asked: Any) -> list[Row]:
        others = self._compare(folder, variants=variants_of([*COUNTING, "RepeatNet", "GSBPL", "S2GRec"]), **asked)
        return rows_of(others, self._compare(folder, models="HabitRec", seeds=seeds, **asked))

    def nyc(self) -> str:
        rows = rows_of(self._compare("nyc", variants=variants_of(COUNTING + STOCK + TRAINED)))
        figure = Figure(figsize=(9, 3.3), layout="constrained")
        rows.sort(key=lambda row: row.summary()["test ndcg@10"])
        colours = [
            "#1764ab" if row.label in TRAINED else "#c2500a" if row.label in STOCK else "#8b95a5" for row in rows
        ]
        panels = {"test ndcg@10": "All targets: NDCG@10", "test_new recall@10": "New places: Recall@10"}
        for axes, (column, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
            bars = axes.barh([row.label for row in rows], [row.summary()[column] for row in rows], color=colours)
            axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
            axes.set(title=title, xticks=[], xmargin=0.15)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.supxlabel(
            "NYC, per_user, test. Blue: our trained models. Orange: RecBole's. Grey: counting.", fontsize=9
        )
        figure.savefig(DOCS / "nyc.svg", metadata={"Date": None})
        return test_table(rows)

    def nyc_seeds(self) -> str:
        return test_table(rows_of(self._compare("nyc", models=["HabitRec"], seeds=SEEDS)), against="")

    def temporal(self) -> str:
        return test_table(self._ours("temporal", [1], protocol="temporal"))

    def leave_one_out(self) -> str:
        return test_table(self._ours("leave_one_out", [1], protocol="leave_one_out"))

    def gowalla(self) -> str:
        return test_table(self._ours("gowalla", SEEDS, **GOWALLA))

    def trajectory(self) -> str:
        return test_table(self._ours("trajectory", SEEDS, dataset="nyc_trajectories"))

    def trajectory_tasks(self) -> str:
        narrow = {"history_scope": "train_and_trajectory"}
        variants = {
            "HabitRec, target_time": {"model": "HabitRec", "target_time": True},
            "HabitRec, train_and_trajectory": {"model": "HabitRec", **narrow},
            "HabitRec, both": {"model": "HabitRec", "target_time": True, **narrow},
            "UserMarkov, train_and_trajectory": {"model": "UserMarkov", **narrow},
        }
        return test_table(
            rows_of(self._compare("trajectory_tasks", variants=variants, dataset="nyc_trajectories", seeds=SEEDS))
        )

    def calibration(self) -> str:
        folder = self._compare("nyc", models="HabitRec").entries[0].folder
        trainer, found = POITrainer(*folder.load_model(False, None, {"use_gpu": False})), []
        with torch.no_grad():
            for batch, answers in trainer.loader("valid"):
                probability, place = trainer.model.full_sort_predict(batch).topk(10)
                found.append(torch.stack([probability, place == answers.place[:, None]], 2).flatten(0, 1))
        stated, right = map(pd.Series, torch.cat(found).numpy().T)
        bins = pd.cut(stated, [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
        lines = [
            [
                f"{span.left:g} to {span.right:g}",
                f"{len(part):,}",
                f"{part.mean():.3f}",
                f"{right[part.index].mean():.3f}",
            ]
            for span, part in stated.groupby(bins, observed=True)
        ]
        return table(["stated probability", "places", "mean stated", "share that were right"], lines)

    def _ablations(self, model: str) -> str:
        rows = rows_of(
            self._compare(model, variants=f"properties/variants/{model}-ablations.yaml", epochs=SHORT[model])
        )
        return variant_table(rows, rows[:1] * len(rows))

    def gsbpl_ablations(self) -> str:
        return self._ablations("GSBPL")

    def s2grec_ablations(self) -> str:
        return self._ablations("S2GRec")

    def _sweeps(self, model: str) -> str:
        asked = {"folder": f"{model}_sweeps", "models": model, "epochs": SHORT[model], **GOWALLA}
        default = self._compare(**asked)
        rows = rows_of(*(self._compare(**asked, sweep={key: values}) for key, values in SWEEPS[model].items()))
        for row in rows:
            row.label = row.label.removeprefix(f"{model}, ")
        same = [row.entries[0].folder.path == default.entries[0].folder.path for row in rows]
        return variant_table(
            rows, [row if is_default else rows_of(default)[0] for row, is_default in zip(rows, same, strict=True)]
        )

    def gsbpl_sweeps(self) -> str:
        return self._sweeps("GSBPL")

    def s2grec_sweeps(self) -> str:
        return self._sweeps("S2GRec")

    def graph_sharing(self) -> str:
        city = read_city(self.data_path / "nyc")
        checkins = city.checkins[pd.factorize(city.checkins["user_id"])[0] % 6 == 0]
        subset = {
            "dataset": "sixth",
            "source": [checkins, city.places],
            "data_path": self.output / "data",
            "protocol": "per_user",
        }
        rows = rows_of(
            self._compare("sharing", models="GSBPL", sweep="graph_stride=1,32", epochs=SHORT["GSBPL"], **subset)
        )
        return variant_table(rows, rows[:1] * 2)

    def contrastive_batch(self) -> str:
        rows = rows_of(
            self._compare("S2GRec", models="S2GRec", sweep="contrastive_batch_size=512,64", epochs=SHORT["S2GRec"])
        )
        return variant_table(rows, rows[:1] * 2)

    def sampled_softmax(self) -> str:
        rows = []
        for model in TRAINED:
            variants = {
                model: {"model": model},
                f"{model}, as a large catalogue": {"model": model, "sampled_softmax_above": 0},
            }
            rows += rows_of(self._compare(model, variants=variants, epochs=SHORT[model]))
        return variant_table(rows, [rows[index // 2 * 2] for index in range(len(rows))])

    def speed(self) -> str:
        """Always measured anew. Run it on a quiet machine."""
        command = [sys.executable, "-m", "benchmarks.speed", "--dataset=nyc", f"--data_path={self.data_path.resolve()}"]
        return subprocess.run(command, cwd=DOCS.parent, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def replace_table(name: str, text: str) -> None:
    page = DOCS / "results.md"
    before, marker, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
    page.write_text(f"{before}{marker}\n\n{text}\n\n{rest[rest.index('<!-- end -->') :]}", encoding="utf-8")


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
        with FileLock(arguments.output.with_suffix(".lock")):  # several processes may share the studies out
            replace_table(name, text)


if __name__ == "__main__":
    main()
