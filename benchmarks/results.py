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
from benchmarks.speed import OF_OUR_MODELS
from benchmarks.vital_signs import signs_of, weakest
from recbole_poi.conversion.atomic import read_city
from recbole_poi.models.registry import RIVALS
from recbole_poi.report.comparison import Comparison
from recbole_poi.report.rows import Row
from recbole_poi.report.tables import Cell, ReportTable, markdown_table
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.testing.vital_signs import LEAST
from recbole_poi.training.significance import paired_p_value, per_target, standard_error
from recbole_poi.training.trainer import POITrainer

DOCS = Path(__file__).parents[1] / "docs"
COUNTING = ["Popular", "UserFrequency", "UserMarkov"]
TRAINED = ["GSBPL", "S2GRec", "HabitRec"]
STOCK = ["GRU4Rec", "NARM", "SASRec", "RepeatNet"]
SEEDS = [1, 2, 3]
TEN_EACH = {"user_inter_num_interval": "[10,inf)", "item_inter_num_interval": "[10,inf)"}
GOWALLA = {"dataset": "gowalla_nyc", "protocol": "per_user", **TEN_EACH}
RIVALS_COLUMNS = {
    "nyc": {"NYC: valid R@10": "valid recall@10", "R@10": "test recall@10", "NDCG@10": "test ndcg@10"},
    "nyc_trajectories": {"trajectory: R@1": "test recall@1", "R@10": "test recall@10", "MRR": "test mrr"},
    "gowalla_nyc": {"Gowalla: R@10": "test recall@10", "NDCG@10": "test ndcg@10"},
}
CITIES = {"NYC": ("nyc", {}), "Gowalla New York": ("gowalla", GOWALLA)}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return markdown_table(ReportTable("", header, [list(map(Cell, row)) for row in rows]))


def variants_of(models: list[str]) -> dict[str, dict[str, Any]]:
    return {name: {"model": name} | ({"epochs": 8} if name in STOCK else {}) for name in models}


def rows_of(*comparisons: Comparison) -> list[Row]:
    for comparison in comparisons:
        for entry in comparison.failures:
            raise SystemExit(f"{entry.label} failed: {entry.outcome}")
    return [row for comparison in comparisons for task in comparison.tasks for row in task.rows]


def p_value(row: Row, against: Row) -> str:
    user = pd.Series(row.entries[0].task.queries("test").targets.user.numpy())
    p = paired_p_value(row.gains("ndcg@10"), against.gains("ndcg@10"), user)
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


def valid_gains(row: Row) -> pd.Series:
    """Each valid target's NDCG@10, averaged over seeds."""
    gains = []
    for entry in row.entries:
        trainer = trainer_of(entry.folder)
        trainer.measure("valid")
        gains.append(per_target(pd.Series(trainer.eval_collector.ranks["rank"].numpy()), "ndcg@10"))
    return pd.concat(gains, axis=1).mean(axis=1)


def trainer_of(folder: RunFolder) -> POITrainer:
    return POITrainer.of(load_run(folder, None, {"use_gpu": False}).built)


def change_table(changes: dict[str, list[Row]]) -> str:
    """Valid NDCG@10 by default and with one change, and the paired difference with its standard error over users."""
    lines = []
    for label, (default, changed) in changes.items():
        before, after = valid_gains(default), valid_gains(changed)
        user = pd.Series(default.entries[0].task.queries("valid").targets.user.numpy())
        difference = f"{after.mean() - before.mean():+.4f} ± {standard_error(after - before, user):.4f}"
        lines.append([label, f"{before.mean():.4f}", f"{after.mean():.4f}", difference, str(len(default.entries))])
    return table(["change", "default", "changed", "difference", "seeds"], lines)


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

    def rivals(self) -> str:
        on_gowalla = {"datasets": {"gowalla_nyc": {key: GOWALLA[key] for key in GOWALLA.keys() - {"dataset"}}}}
        variants = {name: {"model": name, **on_gowalla} for name in (*RIVALS, *TRAINED, "UserMarkov")}
        found = self._compare("rivals", variants=variants, dataset=list(RIVALS_COLUMNS), reference="HabitRec")
        rows_of(found)
        lines = {name: [name] for name in variants}
        for task, columns in zip(found.tasks, RIVALS_COLUMNS.values(), strict=True):
            for row in task.rows:
                lines[row.label] += [f"{row.summary()[column]:.3f}" for column in columns.values()]
                lines[row.label].append(p_value(row, task.reference))
        header = [title for columns in RIVALS_COLUMNS.values() for title in (*columns, "p")]
        return table(["model", *header], lines.values())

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
        trainer, found = trainer_of(folder), []
        with torch.no_grad():
            for batch, answers in trainer.built.loader("valid"):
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

    def _changed(self, folder: str, model: str, change: dict[str, Any], **asked: Any) -> list[Row]:
        return rows_of(self._compare(folder, variants={"default": {}, "changed": change}, model=model, **asked))

    def parts(self) -> str:
        changes = [
            ("GSBPL", "no graph", {"use_graph": False}),
            ("GSBPL", "no self-supervision", {"contrastive_weight": 0}),
            ("S2GRec", "no self-supervision", {"contrastive_weight": 0}),
        ]
        return change_table(
            {
                f"{model}, {city}: {label}": self._changed(folder, model, change, seeds=SEEDS, **asked)
                for model, label, change in changes
                for city, (folder, asked) in CITIES.items()
            }
        )

    def vital_signs(self) -> str:
        lines = [[model, *weakest(signs_of(self._compare("nyc", models=model).entries[0].folder))] for model in TRAINED]
        paper = self._compare("nyc", models="GSBPL", config_files="properties/paper/GSBPL-foursquare.yaml")
        return table(
            ["model", *LEAST], [*lines, ["GSBPL, the paper's settings", *weakest(signs_of(paper.entries[0].folder))]]
        )

    def shortcuts(self) -> str:
        city = read_city(self.data_path / "nyc")
        checkins = city.checkins[pd.factorize(city.checkins["user_id"])[0] % 6 == 0]
        sixth = {"dataset": "sixth", "source": [checkins, city.places], "data_path": self.output / "data"}
        changes = {
            "GSBPL, every sixth user: a graph for each target": self._changed(
                "sixth", "GSBPL", {"graph_stride": 1}, protocol="per_user", **sixth
            ),
            "S2GRec: views of all 512 histories": self._changed("nyc", "S2GRec", {"contrastive_batch_size": 512}),
        }
        for model in TRAINED:
            changes[f"{model}: as a large catalogue"] = self._changed("nyc", model, {"sampled_softmax_above": 0})
        return change_table(changes)

    def precision(self) -> str:
        exact = {"matmul_precision": "highest"}
        changes = {f"{model}, NYC": self._changed("nyc", model, exact, seeds=SEEDS) for model in ("GSBPL", "S2GRec")}
        changes["GRU4Rec, Gowalla New York, 4 epochs"] = self._changed(
            "gowalla", "GRU4Rec", exact, seeds=SEEDS, epochs=4, **GOWALLA
        )
        return change_table(changes)

    def live(self) -> str:
        """A replay of Gowalla New York's last two weeks, and that city's weights as they are on NYC."""
        city, asked = read_city(self.data_path / "gowalla_nyc"), {"seed": 1, "show_progress": False, "resume": True}
        source = city.checkins.merge(city.places)  # a table of places would tell of those to come

        def trained(name: str, **more: str) -> Path:
            data = {"source": source, "data_path": self.output / "data", "output": self.output / name, **more}
            return recbole_poi.run("HabitRec", name, refit=True, **data, **asked).folder

        found = recbole_poi.replay(trained("gowalla_early", until="2010-10-07"), source, until="2010-10-21")
        after = found.visits[found.visits["after_unknown_place"]]
        ranks = {"fresh": found.visits["fresh"], "nightly": found.visits["nightly"]}
        ranks["fresh, after a visit at an unknown place"] = after["fresh"]
        ranks = {f"Gowalla New York, replayed: {name}": rank for name, rank in ranks.items()}
        starts = {"unfiltered": trained("gowalla_whole"), "filtered": trained("gowalla_filtered", **TEN_EACH)}
        for label, start in starts.items():
            data = {"data_path": self.data_path, "output": self.output / f"nyc_from_{label}"}
            folder = recbole_poi.run("HabitRec", "nyc", init_from=start, epochs=0, **data, **asked).folder
            ranks[f"NYC's test, with the weights of {label} Gowalla"] = pd.read_csv(folder / "ranks.csv")["rank"]
        metrics = ("recall@1", "recall@10", "ndcg@10")
        lines = [
            [name, f"{len(rank):,}", *(f"{per_target(rank, metric).mean():.3f}" for metric in metrics)]
            for name, rank in ranks.items()
        ]
        note = f"No fresh list could have offered {found['cannot_offer']:.1%} of the replayed visits."
        return table(["HabitRec", "visits", "R@1", "R@10", "NDCG@10"], lines) + f"\n\n{note}"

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
        return self._timed("exchange", "live")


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
