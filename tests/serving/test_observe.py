"""Check-ins that arrive after loading, at known places and at others."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.serving.live import Observed

LATER = 1_720_000_000
EVERYTHING = {"top": 100, "min_visitors": 0}
KIOSK = {"place": "kiosk", "latitude": 39.004, "longitude": -98.003, "category": "Bar", "name": "The Kiosk"}
BOSTON = {"place": "fenway", "latitude": 42.346, "longitude": -71.097}


def checkin(user, hours, place="p7", **more):
    return {"user": user, "place": place, "time": LATER + 3600 * hours, **more}


def a_week(seed=0):
    draw = random.Random(seed)
    places = [{"place": f"p{number}"} for number in range(9)] + [KIOSK, {"place": "kiosk"}, {"place": "nowhere"}]
    return [checkin(draw.choice(["u1", "u2", "guest"]), hours, **draw.choice(places)) for hours in range(-3000, 60, 45)]


@pytest.mark.parametrize("model", ["HabitRec", "UserMarkov", "GRU4Rec"])
def test_observing_is_adding_a_history(trained, model):
    live, rows = recbole_poi.load(trained(model)), pd.DataFrame(a_week())
    expected = live.recommend(history=a_week(), history_mode="add", **EVERYTHING)
    assert live.observe(rows).skipped == (rows["place"] == "nowhere").sum() > 0
    pd.testing.assert_frame_equal(live.recommend(["guest", "u1", "u2"], **EVERYTHING), expected)
    assert live.users[-1] == "guest"


def test_order_repeats_and_threads_change_nothing(trained):
    rows = [*a_week(), checkin("u1", 70, "p3"), checkin("u1", 70, "p2"), checkin("u2", 71, **KIOSK | {"name": ""})]
    once, shuffled = (recbole_poi.load(trained("HabitRec")) for _ in range(2))
    once.observe(rows)

    def work(row):
        shuffled.observe([row])
        return len(shuffled.recommend([row["user"]]))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, random.Random(1).sample(rows * 2, 2 * len(rows)))) == {10}
    pd.testing.assert_frame_equal(shuffled.recommend(**EVERYTHING), once.recommend(**EVERYTHING))


def test_it_counts_what_became_of_each_and_a_bad_one_adds_none(trained, town_table):
    live, stored = recbole_poi.load(trained("UserMarkov")), town_table.head(2)
    rows = [checkin("u1", 0), checkin("u1", 0), checkin("u1", 1, "nowhere"), *stored.to_dict("records")]
    assert live.observe(rows) == Observed(added=1, repeated=3, skipped=1)
    for fault, field in (
        ({"time": "teatime"}, "time"),
        ({"time": 17}, "time"),
        ({"user": " "}, "user"),
        ({"place": None}, "place"),
        ({"latitude": 91, "longitude": 0}, "latitude"),
        ({"latitude": 9}, "longitude"),
    ):
        with pytest.raises(InputError, match=f"Check-in 2.*{field}"):
            live.observe([checkin("new", 0), checkin("new", 1) | fault])
    assert "new" not in live.users


@pytest.mark.parametrize("options", [{}, {"timezone": "Asia/Tokyo", "shift_hours": 0}, {"shift_hours": 1}])
def test_times_are_read_as_in_a_file(town_table, options):
    live = recbole_poi.load(recbole_poi.run("Popular", "d", source=town_table, **options).folder)
    times = ["2024-03-10T02:30", "2024-11-03 01:30:00", "2024-07-01T10:00:00Z", "2024-07-02T10:00+02:00", LATER]
    times += [LATER * 1000 + 500, pd.Timestamp("2024-07-05 10:00"), np.datetime64("2024-07-06T10:00:00.000000000")]
    for number, time in enumerate(times):
        for offset in ({}, {"offset": -120}):
            row = {"user": f"{number}{offset}", "place": "p1", "time": time, **offset}
            live.observe([row])
            observed, read = live.live[row["user"]], live.people(history=pd.DataFrame([row]), history_mode="replace")[0]
            assert (observed.time, observed.local_time) == (read.time, read.local_time), row


def test_a_stranger_fails_no_batch(trained):
    lists = recbole_poi.load(trained("HabitRec")).recommend(["u1", "nobody", "u2"])
    assert lists.groupby("user")["popular_fallback"].sum().to_dict() == {"u1": 0, "nobody": 10, "u2": 0}


@pytest.mark.parametrize("model", ["HabitRec", "UserMarkov"])
def test_an_unknown_place_moves_the_user_and_habitrec_offers_it_to_them_alone(trained, model):
    live = recbole_poi.load(trained(model))
    others = live.recommend("u2", **EVERYTHING)
    live.observe([checkin("u1", 0, **KIOSK), checkin("u1", 9, **KIOSK)])
    lists = live.recommend(["u1", "u2"], **EVERYTHING)
    own = lists[lists["user"] == "u1"].set_index("place")
    km = np.hypot(own["latitude"] - 39.004, (own["longitude"] + 98.003) * np.cos(np.radians(39))) * 111.2
    np.testing.assert_allclose(own["distance_km"], km, atol=0.005)
    np.testing.assert_allclose(lists["score"][lists["user"] == "u2"], others["score"], rtol=1e-4)
    assert ("kiosk" in own.index) == (model == "HabitRec") == (lists.attrs["skipped_checkins"] == 0)
    if model == "HabitRec":
        assert own.loc["kiosk", ["name", "category", "visited_before"]].tolist() == ["The Kiosk", "Bar", True]
        assert own["score"].sum() == pytest.approx(1, abs=1e-4)


def test_habitrec_reads_a_further_place_as_it_would_an_unvisited_one_of_its_catalogue(own_copy):
    folder = own_copy("HabitRec", refit=True)
    recbole_poi.update(folder, pd.DataFrame([KIOSK]), output="listed")
    outside, inside = recbole_poi.load(folder), recbole_poi.load("listed")
    inside.model.place_embedding.weight.data[-1] = inside.model.place_embedding.weight.data[0]
    scores = []
    for live in (outside, inside):
        live.observe([checkin("u1", 0, **KIOSK), checkin("u1", 2), checkin("u1", 9, **KIOSK)])
        scores.append(live.recommend("u1", **EVERYTHING).set_index("place")["score"])
    pd.testing.assert_series_equal(*scores, rtol=1e-3)


@pytest.mark.parametrize("model", ["HabitRec", "UserMarkov"])
def test_far_from_every_known_place_the_list_is_empty_and_says_why(cli, trained, model):
    live = recbole_poi.load(trained(model))
    live.observe([checkin("u1", 0, **BOSTON), checkin("guest", 0, **BOSTON)])
    lists = live.recommend(["u1", "u2", "guest"])
    assert set(lists["user"]) == {"u2"}
    assert ["over 50 km" in lists.attrs["no_list"][user] for user in ("u1", "guest")] == [True, True]
    assert len(live.recommend("u1", near=(39.4, -98))) == 10
    status, out, _ = cli("recommend", trained(model), user="u1", near="39.5,-98")
    assert (status, "over 50 km" in out) == (0, True)
    live.observe([checkin("u1", 50)])
    assert len(live.recommend("u1")) == 10
