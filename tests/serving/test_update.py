"""Weights that move to other data: `update`, `--forget`, listed places, and `--init_from`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import tiny

import recbole_poi
from recbole_poi import InputError
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.data.later import pinned
from recbole_poi.data.task import Task
from recbole_poi.models import registry
from recbole_poi.models.build import build_model
from recbole_poi.models.habitrec.surroundings import SIGNALS
from recbole_poi.runs.moving import Ids, Mover
from recbole_poi.testing.probes import scores_of

LATER = 1_720_000_000
QUICK = {"epochs": 1, "train_batch_size": 256, "use_gpu": False}
EVERYTHING = {"top": 100, "min_visitors": 0}
POOLING = {
    "GSBPL",
    "S2GRec",
    "HabitRec",
    "SGRec",
    "GETNext",
    "STHGCN",
    "LSTPM",
    "STAN",
    "RepeatNet",
    *registry.COUNTING,
}


def a_day():
    new = {"latitude": 39.004, "longitude": -98.003, "category": "Kiosk"}
    rows = [{"user": user, "place": "kiosk", **new} for user in ("a newcomer", "u1", "u2")]
    rows += [{"user": "u1", "place": "p3"}, {"user": "u1", "place": "nowhere"}]
    return pd.DataFrame(rows).assign(time=LATER + 600 * np.arange(5))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("model", registry.BUILT_IN)
def test_every_models_weights_follow_their_ids(model):
    built, task = tiny(model, **{"neighbours_in_scoring": False} if model == "SGRec" else {})
    city = pinned(task)
    places = pd.concat(
        [city.places.tail(1).assign(item_id="new", category="Zoo"), city.places[::-1]], ignore_index=True
    )
    checkins = pd.concat([city.checkins.head(1).assign(user_id="!", item_id="new"), city.checkins], ignore_index=True)
    other, settings = Task(replace(city, checkins=checkins, places=places)), built.config.settings
    weights = Mover(settings, registry.find(model), task).move(built.model.state_dict(), Ids.of(task), Ids.of(other))
    moved = build_model(settings, other)
    moved.model.eval().load_state_dict(weights)
    before, after = scores_of(built, task.queries("test")), scores_of(moved, other.queries("test"))[:, 1:].flip(1)
    if model in POOLING:  # the new check-in changes what they pool, or the new place their softmax
        assert np.corrcoef(before.flatten(), after.flatten())[0, 1] > (0.99 if model not in registry.COUNTING else 0.8)
    else:
        torch.testing.assert_close(after, before, rtol=1e-3, atol=1e-4 * float(before.abs().max()))


@pytest.mark.parametrize("model", ["HabitRec", "GSBPL", "UserMarkov"])
def test_an_update_serves_the_new_checkins_and_keeps_the_figures(cli, own_copy, model):
    folder = own_copy(model)
    before, figures = contents(folder), recbole_poi.evaluate(folder, use_gpu=False)["test"]
    a_day().to_csv("day.csv", index=False)
    assert cli("update", folder, source="day.csv", output="copy")[0] == 0
    assert contents(folder) == before
    assert "--overwrite" in cli("update", folder, source="day.csv", output="copy")[2]
    out = cli("update", folder, source="day.csv")[1]
    assert "4 more check-ins, 1 users and 1 places" in out and "without coordinates: 1" in out
    lists = recbole_poi.load(folder).recommend(top=100)
    pd.testing.assert_frame_equal(lists, recbole_poi.load("copy").recommend(top=100))
    assert lists.loc[lists["place"] == "kiosk", "user"].nunique() == 21  # three have been there
    assert lists.query("user == 'u1' and distance_km == 0")["place"].tolist() == ["p3"]
    again = recbole_poi.update(folder, [a_day(), "day.csv"])
    assert (again.added["checkins"], again.repeated) == (0, 4)
    pd.testing.assert_frame_equal(lists, recbole_poi.load(folder).recommend(top=100))
    assert recbole_poi.evaluate(folder, use_gpu=False)["test"] == figures
    assert {path.stat().st_mode & 0o77 for path in Path("copy").rglob("*")} == {0}


def test_a_failed_update_leaves_the_folder_as_it_was(cli, own_copy, monkeypatch):
    folder = own_copy("HabitRec")
    before = contents(folder)
    Path("bad.csv").write_text("user,place\nu1,p1\n")
    for flags, message in (({"source": "bad.csv"}, "time"), ({"forget": "u01"}, "no such user"), ({}, "--source")):
        status, _, err = cli("update", folder, **flags)
        assert (status, message in err) == (2, True)
    assert (cli("update", folder, source="bad.csv", output="new")[0], Path("new").exists()) == (2, False)
    monkeypatch.setattr("recbole_poi.commands.update.save_tensors", lambda *_: Path("/dev/full").write_text("x"))
    assert cli("update", folder, forget="u1")[0] == 2
    assert contents(folder) == before


@pytest.mark.parametrize("model", ["FPMC", "HabitRec", "GETNext"])
def test_nothing_of_a_forgotten_user_is_left_and_no_update_brings_them_back(town_table, model):
    secret = "=secret agent"
    table = town_table.astype({"user": str, "place": str, "category": str, "name": str}).replace({"u1": secret})
    hideout = {"place": "hideout", "name": "hideout", "latitude": 39.01, "longitude": -98.01, "category": "Zoo"}
    table.loc[table.index[table["user"] == secret][::7], list(hideout)] = list(hideout.values())
    folder = recbole_poi.run(model, "d", source=table, protocol="per_user", refit=True, **QUICK).folder
    recbole_poi.update(folder, a_day().replace({"u1": secret}))
    before = recbole_poi.load(folder, use_gpu=False)
    assert recbole_poi.update(folder, forget=secret).forgotten == 1
    recbole_poi.update(folder, [table], forget=[secret])

    for path in filter(Path.is_file, folder.rglob("*")):
        text = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else b""
        assert not any(word in text + path.read_bytes() for word in (b"secret", b"hideout")), path
    after = recbole_poi.load(folder, use_gpu=False)
    assert set(before.users) - set(after.users) == {secret}
    assert after.observe(table[table["user"] == secret]).forgotten == 30
    assert recbole_poi.evaluate(folder, use_gpu=False)["counts"]["test"] == len(pd.read_csv(folder / "ranks.csv")) == 57
    if model == "FPMC":
        row = before.model.UI_emb.weight[before.live[secret].user].detach().numpy().tobytes()
        assert row not in (folder / "refit_weights.npz").read_bytes()
        old, new = (each.recommend("u3", **EVERYTHING).set_index("place")["score"] for each in (before, after))
        pd.testing.assert_series_equal(old[new.index].drop("kiosk"), new.drop("kiosk"), atol=1e-6)


def test_a_folder_of_format_1_is_updated_with_its_scores():
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/run_v1/S2GRec", "run")
    before, loaded = recbole_poi.evaluate(folder, use_gpu=False), recbole_poi.load(folder)
    recbole_poi.update(folder, pd.DataFrame({"user": ["new"], "place": loaded.task.place_ids[:1], "time": LATER}))
    assert recbole_poi.evaluate(folder, use_gpu=False)["test"] == before["test"]
    assert len(recbole_poi.load(folder).recommend("new")) == 10


def test_weights_whose_shape_follows_the_data_otherwise_are_refused(town):
    class Squared(recbole_poi.Popular):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.register_buffer("pairs", torch.zeros(self.n_items**2))

    folder = recbole_poi.run(Squared, **town).folder
    with pytest.raises(InputError, match="pairs has neither"):
        recbole_poi.update(folder, a_day())


@pytest.mark.parametrize("model", ["HabitRec", "GRU4Rec"])
def test_listed_places_are_offered_before_any_visit_if_they_are_public(town_table, model):
    places = town_table.drop_duplicates("place").drop(columns=["user", "time", "offset"]).astype(str)
    soon = pd.DataFrame({"place": ["opening", "closed"], "latitude": 39, "longitude": -98, "category": "Bar"})
    rare = town_table["place"].value_counts().loc[lambda count: count == 1].index[0]
    places = pd.concat([places, soon]).assign(
        Public=lambda rows: np.where(rows["place"].isin(["opening", rare]), "Yes", "")
    )
    asked = {"item_inter_num_interval": "[2,inf)"} | QUICK
    result = recbole_poi.run(model, "d", source=[town_table[["user", "place", "time", "offset"]], places], **asked)
    assert result["test"] == recbole_poi.run(model, "plain", source=town_table, **asked)["test"]

    def offered(**filters):
        lists = recbole_poi.load(result.folder).recommend("u3", top=100, **filters)
        return set(lists["place"]) & {"opening", "closed", rare}

    assert (offered(), offered(min_visitors=0)) == ({"opening", rare}, {"opening", "closed", rare})
    recbole_poi.update(result.folder, soon.assign(public=[False, True]))
    assert offered() == {"closed", rare}
    with pytest.raises(InputError, match="public is 'maybe'"):
        recbole_poi.update(result.folder, soon.assign(public="maybe"))


def test_a_place_that_is_only_listed_is_not_taken_for_the_users_own(own_copy):
    """Weights may favour a place where no other user has been. These do only that."""
    folder = own_copy("HabitRec")
    recbole_poi.update(folder, [{"place": "soon", "latitude": 39, "longitude": -98, "category": "Bar", "public": True}])
    served = recbole_poi.load(folder)
    head = served.model.new_place
    for weight in head.parameters():
        weight.data.zero_()
    head.weights.bias.data.view(2, -1)[:, list(SIGNALS).index("other users' check-ins")] = -3
    lists = served.recommend(new_only=True, why=True, **EVERYTHING)
    listed = lists[lists["place"] == "soon"]
    assert len(listed) == 20
    assert listed["rank"].min() > 10
    assert "other people go there" not in set(listed["why"])


def test_another_citys_weights_are_labelled_and_its_ids_match_nothing(cli, trained):
    origin, city = trained("HabitRec", hidden_size=24), synthetic_city(users=20, places=60, checkins=600, seed=5)
    renamed = city.assign(**{name: "x" + city[name].astype(str) for name in ("user", "place", "category")})
    asked = {"init_from": origin, "epochs": 0, "protocol": "per_user", "use_gpu": False}
    same_ids = recbole_poi.run(dataset="a", source=city, refit=True, **asked)
    assert same_ids["test"] == recbole_poi.run(dataset="b", source=renamed, **asked)["test"]
    assert same_ids["test"]["ndcg@10"] > 0.3
    assert "untrained here, with the weights of a run on town" in str(recbole_poi.evaluate(same_ids.folder))
    assert len(recbole_poi.load(same_ids.folder).recommend("u1")) == 10
    for flags, message in (
        ({"epochs": 0}, "--init_from"),
        ({"init_from": origin, "hidden_size": 8}, "--hidden_size=24"),
        ({"init_from": origin, "model": "GSBPL"}, "HabitRec alone"),
        ({"init_from": trained("HabitRec", target_time=True)}, "--target_time=True"),
        ({"init_from": origin, "output": origin, "overwrite": True}, "an input"),
    ):
        assert message in cli("run", dataset="a", **flags)[2]


def test_weights_that_have_seen_held_out_rows_are_refused_under_any_ids_and_through_any_run(trained, town, town_table):
    origin = trained("HabitRec")
    renamed = town_table.assign(**{name: "x" + town_table[name].astype(str) for name in ("user", "place")})
    between = recbole_poi.run(dataset="other", source=synthetic_city(20, 60, 600, seed=5), init_from=origin, epochs=1)
    for asked in (town, {"dataset": "renamed", "source": renamed}):
        for start in (origin, between.folder):
            with pytest.raises(InputError, match=r"have seen \d+ of this task's valid and test"):
                recbole_poi.run(**asked, init_from=start)
    early = recbole_poi.run("HabitRec", "early", source=town_table.head(300), epochs=1, refit=True)
    matched = recbole_poi.run(**town, init_from=early.folder, epochs=1)["init_from"]["places_matched"]
    assert matched == early["counts"]["places"]


def test_a_run_that_is_killed_in_its_first_epoch_resumes_from_the_same_start(trained, monkeypatch):
    asked = {"dataset": "a", "source": synthetic_city(20, 60, 600, seed=5)} | QUICK
    origin = shutil.copytree(trained("HabitRec"), "origin")
    whole = recbole_poi.run(**asked, init_from=origin)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("recbole_poi.training.trainer.POITrainer.step", lambda *_: 1 / 0)
        recbole_poi.run(**asked, init_from=origin, output="killed")
    shutil.rmtree(origin)
    assert recbole_poi.run(output="killed", resume=True)["test"] == whole["test"]
    assert json.loads(Path("killed/result.json").read_text())["init_from"] == whole["init_from"]
    assert whole["test"] != recbole_poi.run("HabitRec", **asked)["test"]
