"""Writes tests/stored/VERSION.zip: a tiny synthetic sample of all that this version stores. Run it for each release."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

import recbole_poi
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.models import registry
from recbole_poi.serving.checkins import Checkin
from recbole_poi.serving.store import Store
from recbole_poi.training.trainer import POITrainer

MODELS = ("GSBPL", "S2GRec", "HabitRec", *registry.RIVALS, "UserMarkov", "SASRec")
LISTED = {"place": "soon", "latitude": 39.0, "longitude": -98.0, "category": "Bar", "public": "yes"}
LATER = {"user": "u1", "place": "kiosk", "time": "2025-01-01T12:00", "latitude": 39.001, "longitude": -98.0}


def answers(folder):
    """What a later version has to give for a run with a model."""
    lists = recbole_poi.load(folder, use_gpu=False).recommend("u1", top=100, min_visitors=0)
    return lists.set_index("place")["score"].to_dict()


def stopping_in_the_third(trainer, data, epoch, train=POITrainer._train_epoch, **options):
    if epoch == 2:
        raise KeyboardInterrupt
    return train(trainer, data, epoch, **options)


def write_samples():
    city = synthetic_city(users=6, places=20, checkins=150)
    places = city.drop_duplicates("place").drop(columns=["user", "time", "offset"])
    sources = [city[["user", "place", "time", "offset"]], pd.concat([places, pd.DataFrame([LISTED])])]
    recbole_poi.convert(sources, "village", "atomic")
    shared = {"dataset": "village", "data_path": "atomic", "use_gpu": False, "show_progress": False}
    for model in MODELS:
        defaults = registry.find(model).defaults
        small = {key: 4 for key in defaults if key.endswith("_size") and "batch" not in key}
        recbole_poi.run(model, output=f"runs/{model}", epochs=2, **small, **shared)

    other = {"dataset": "other", "source": synthetic_city(users=6, places=20, checkins=150, seed=9)}
    recbole_poi.run("HabitRec", output="runs/other", embedding_size=4, hidden_size=4, **shared | other)
    recbole_poi.run(init_from="runs/other", output="runs/updated", refit=True, **shared)
    recbole_poi.update("runs/updated", [LATER], forget="u2")
    store = Store(Path("store.sqlite"))
    store.add([Checkin(**LATER)])
    store.forget("u2")

    recbole_poi.evaluate("runs/HabitRec", lists="lists.csv", use_gpu=False)
    recbole_poi.run("lists.csv", output="predicted", **shared)
    with patch.object(POITrainer, "_train_epoch", stopping_in_the_third), suppress(KeyboardInterrupt):
        recbole_poi.run("HabitRec", output="unfinished", epochs=3, embedding_size=4, hidden_size=4, **shared)

    Path("scores.json").write_text(json.dumps({folder.name: answers(folder) for folder in Path("runs").iterdir()}))
    for name in ("run.log", ".lock"):
        for path in Path().rglob(name):
            path.unlink()
    for path in [*Path().rglob("tensorboard"), *Path().rglob("cache")]:
        shutil.rmtree(path)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(recbole_poi.__version__)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_samples()
        shutil.make_archive(str(archive), "zip")
        os.chdir(archive.parent)
