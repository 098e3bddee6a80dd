"""`--near`, `--at`, `--suggest` and `--why`."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.serving.kinds import suggestions

EVERYTHING = {"top": 100, "min_visitors": 0}


@pytest.mark.parametrize(("model", "user"), [("HabitRec", "u1"), ("UserMarkov", "u1"), ("HabitRec", "stranger")])
def test_distances_and_the_radius_are_from_the_spot(trained, model, user):
    recommender = recbole_poi.load(trained(model))
    whole = recommender.recommend(user, near="39.003, -98.002", **EVERYTHING)
    km = np.hypot(whole["latitude"] - 39.003, (whole["longitude"] + 98.002) * np.cos(np.radians(39))) * 111.2
    np.testing.assert_allclose(whole["distance_km"], km, atol=0.005)
    within = recommender.recommend(user, near=(39.003, -98.002), within_km=0.4, **EVERYTHING)
    assert 0 < len(within) < len(whole) == recommender.catalogue.size
    assert set(within["place"]) == set(whole["place"][whole["distance_km"] <= 0.4])
    assert set(whole["popular_fallback"]) == {user == "stranger"}


def test_habitrec_measures_its_own_distances_from_the_spot(trained):
    recommender = recbole_poi.load(trained("HabitRec"))
    head = recommender.model.new_place
    for weight in head.parameters():
        weight.data.zero_()
    head.weights.bias.data.view(2, -1)[:, 0] = -1  # on the distance from here
    lists = recommender.recommend("u1", near=(39.007, -98), **EVERYTHING)
    assert lists["score"].sum() == pytest.approx(1, abs=1e-4)
    assert lists["distance_km"][~lists["visited_before"]].is_monotonic_increasing


def test_a_spot_is_no_place_that_the_user_goes_to(trained):
    recommender = recbole_poi.load(trained("HabitRec"))
    haunts = "it is near places that you go to"
    assert haunts in set(recommender.recommend(why=True, **EVERYTHING)["why"])
    assert haunts not in set(recommender.recommend(why=True, near=(39.007, -98), **EVERYTHING)["why"])


def test_a_spot_off_the_globe_is_refused(trained):
    with pytest.raises(InputError, match="--near=91,0"):
        recbole_poi.load(trained("HabitRec")).recommend("u1", near="91,0")


def test_now_and_a_time_of_day_are_the_next_such_moment_on_the_datas_clock(trained, monkeypatch):
    recommender = recbole_poi.load(trained("HabitRec", target_time=True))
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2024-03-01 21:15Z").timestamp())
    for at, meant in {"NOW": "2024-03-01T21:15", "22:00": "2024-03-01T22:00", "8:05": "2024-03-02T08:05"}.items():
        found, expected = recommender.recommend("u1", at=at), recommender.recommend("u1", at=meant)
        assert found["score"].tolist() == expected["score"].tolist()
        assert set(found["target_time"]) == {f"{meant}:00+00:00"}
    recommender.observe([{"user": "u1", "place": "p1", "time": "2024-03-01T21:16Z"}])  # a phone's clock is fast
    assert set(recommender.recommend("u1", at="now", near=(39, -98))["target_time"]) == {"2024-03-01T15:16:00-06:00"}


@pytest.mark.parametrize("model", ["HabitRec", "UserMarkov"])
def test_suggestions_are_the_full_list_without_what_is_unfit(trained, model):
    recommender = recbole_poi.load(trained(model))
    full = recommender.recommend(top=100)
    fit = full[(full["distance_km"] > 0) & ~full["category"].isin(["Home (private)", "Office", "Train Station"])]
    expected = fit.groupby(["user", "category"]).head(2).groupby("user").head(7)
    assert recommender.recommend(suggest=True, top=7)["place"].tolist() == expected["place"].tolist()
    bars = recommender.recommend(suggest=True, category="bar", top=100)
    assert bars["place"].tolist() == fit["place"][fit["category"] == "Bar"].tolist()
    others = recommender.recommend(exclude_category=["bar", "Gym"], top=100)
    assert others["place"].tolist() == full["place"][~full["category"].isin(["Bar", "Gym"])].tolist()


def test_places_without_a_category_are_not_one_category(town_table):
    recommender = recbole_poi.load(recbole_poi.run("Popular", "d", source=town_table.drop(columns="category")).folder)
    assert len(recommender.recommend("u1", suggest=True)) == 10


def test_the_rules_are_a_file_that_users_can_change(cli, trained):
    Path("mine.yaml").write_text("per_category: 1\nleave_out: [b*, GYM]\n")
    lists = recbole_poi.load(trained("HabitRec")).recommend("u1", suggest=True, suggest_file="mine.yaml", **EVERYTHING)
    assert sorted(lists["category"]) == ["Coffee Shop", "Office", "Park", "Restaurant", "Shop", "Train Station"]
    Path("bad.yaml").write_text("leave: [Bar]\n")
    assert (
        "bad.yaml must be" in cli("recommend", trained("HabitRec"), user="u1", suggest=True, suggest_file="bad.yaml")[2]
    )
    unfit = [
        "Office",
        "Doctor's Office",
        "Subway",
        "Bus Station",
        "Medical Center",
        "Home / Work / Other:Corporate / Office",
    ]
    fit = ["Paper / Office Supplies Store", "Business Hotel", "Gastropub", "Hospitality Suite", "Street Food"]
    assert list(filter(suggestions(None).leaves_out, unfit + fit)) == unfit


def test_each_reason_is_true_of_the_history(cli, trained, town_table):
    recommender = recbole_poi.load(trained("HabitRec"))
    lists, kinds = recommender.recommend(why=True, **EVERYTHING), set()
    table = town_table.astype({"user": str, "place": str}).sort_values("time")
    histories = {user: rows.to_dict("list") for user, rows in table.groupby("user")}
    visitors = table.groupby("place")["user"].nunique()
    for row in lists.itertuples():
        own = histories[row.user]
        places, why = own["place"], row.why.replace("once", "1 times").replace("twice", "2 times")
        moves, number = list(pairwise(places)), float((re.findall(r"[\d.]+", why) or [0])[0])
        hours = (np.array(own["time"])[np.array(places) == row.place] // 3600 - own["time"][-1] // 3600 + 12) % 24 - 12
        truths = {
            "you went there after here N times": moves.count((places[-1], row.place)) == number,
            "you checked in here again N times": moves.count((row.place, row.place)) == number,
            "you came here from there N times": moves.count((row.place, places[-1])) == number,
            "you have been there N times": places.count(row.place) == number,
            "it is your latest check-in": row.place == places[-1],
            "it is among your last N check-ins": row.place in places[-int(number) :],
            "you have been there at about this time of day": (abs(hours) <= 1).any(),
            "you know it, and it is N km from here": row.visited_before and abs(row.distance_km - number) < 0.06,
            "it is N km from here": abs(row.distance_km - number) < 0.06,
            "it is near places that you go to": not row.visited_before,
            "other people go there": visitors[row.place] >= 3,
            "you go to places of its kind": row.category in set(own["category"]),
            "it is new to you": not row.visited_before,
        }
        kinds.add(kind := re.sub(r"\d[\d.]*", "N", why))
        assert truths[kind], row
    assert len(kinds) >= 9
    assert "HabitRec" in cli("recommend", trained("UserMarkov"), user="u1", why=True)[2]


def test_a_reason_names_what_the_score_rests_on(trained):
    recommender = recbole_poi.load(trained("HabitRec"))
    columns, weight = recommender.model.planner.habits.columns, recommender.model.revisit.from_features.weight.data
    kept = weight[:, columns.families["after here"]].clone()
    weight.zero_()[:, columns.families["after here"]] = kept
    lists = recommender.recommend(why=True, top=30)
    named = lists["why"][lists["visited_before"]].str.replace(r" (once|twice|\d+ times)", "", regex=True)
    assert set(named) - {"you checked in here again"} == {"you went there after here", "you have been there"}
