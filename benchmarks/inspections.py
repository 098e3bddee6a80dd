"""Measurements that `compare` does not make: they look inside a finished run, or serve it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import recbole_poi
from recbole_poi.conversion.atomic import read_city
from recbole_poi.report.rows import Row
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.training.significance import per_target
from recbole_poi.training.trainer import POITrainer

TEN_EACH = {"user_inter_num_interval": "[10,inf)", "item_inter_num_interval": "[10,inf)"}


def trainer_of(folder: RunFolder) -> POITrainer:
    return POITrainer.of(load_run(folder, None, {"use_gpu": False}).built)


def valid_gains(row: Row) -> pd.Series:
    """Each valid target's NDCG@10, averaged over seeds."""
    gains = []
    for entry in row.entries:
        trainer = trainer_of(entry.folder)
        trainer.measure("valid")
        gains.append(per_target(pd.Series(trainer.eval_collector.ranks["rank"].numpy()), "ndcg@10"))
    return pd.concat(gains, axis=1).mean(axis=1)


@torch.no_grad()
def calibration(folder: RunFolder) -> Iterator[list[str]]:
    """The ten best places of each valid target by their stated probability, and how many were right. Header first."""
    trainer, found = trainer_of(folder), []
    for batch, answers in trainer.built.loader("valid"):
        probability, place = trainer.model.full_sort_predict(batch).topk(10)
        found.append(torch.stack([probability, place == answers.place[:, None]], 2).flatten(0, 1))
    stated, right = map(pd.Series, torch.cat(found).numpy().T)
    yield ["stated probability", "places", "mean stated", "share that were right"]
    for span, part in stated.groupby(pd.cut(stated, [0, 0.05, 0.1, 0.2, 0.4, 0.6, 1]), observed=True):
        share = right[part.index].mean()
        yield [f"{span.left:g} to {span.right:g}", f"{len(part):,}", f"{part.mean():.3f}", f"{share:.3f}"]


def live_ranks(data_path: Path, output: Path) -> tuple[dict[str, pd.Series], float]:
    """A replay of Gowalla New York's last two weeks, and that city's weights as they are on NYC.

    Also the share of the replayed visits that no list could offer.
    """
    city = read_city(data_path / "gowalla_nyc")
    asked = {"seed": 1, "threads": 1, "show_progress": False, "resume": True}
    source = city.checkins.merge(city.places)  # a table of places would tell of those to come

    def trained(name: str, **more: Any) -> Path:
        data = {"source": source, "data_path": output / "data", "output": output / name, **more}
        return recbole_poi.run("HabitRec", name, refit=True, **data, **asked).folder

    found = recbole_poi.replay(trained("gowalla_early", until="2010-10-07"), source, until="2010-10-21")
    after = found.visits[found.visits["after_unknown_place"]]
    ranks = {"fresh": found.visits["fresh"], "nightly": found.visits["nightly"]}
    ranks["fresh, after a visit at an unknown place"] = after["fresh"]
    ranks = {f"Gowalla New York, replayed: {name}": rank for name, rank in ranks.items()}
    starts = {"unfiltered": trained("gowalla_whole"), "filtered": trained("gowalla_filtered", **TEN_EACH)}
    for label, start in starts.items():
        data = {"data_path": data_path, "output": output / f"nyc_from_{label}"}
        folder = recbole_poi.run("HabitRec", "nyc", init_from=start, epochs=0, **data, **asked).folder
        ranks[f"NYC's test, with the weights of {label} Gowalla"] = pd.read_csv(folder / "ranks.csv")["rank"]
    return ranks, found["cannot_offer"]
