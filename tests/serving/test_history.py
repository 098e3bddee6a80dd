"""What `--history` does with the stored check-ins of a user whom the run knows."""

from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError

LATER = 1_800_000_000


@pytest.fixture(scope="module")
def run(town, tmp_path_factory):
    return recbole_poi.run("UserMarkov", **town, output=tmp_path_factory.mktemp("run")).folder


@pytest.fixture
def stored(town_table):
    return town_table.loc[town_table["user"] == "u1", ["user", "place", "time"]].astype({"user": str, "place": str})


@pytest.fixture
def newest():
    return pd.DataFrame({"user": ["u1"], "place": ["p7"], "time": [LATER]})


def places_seen(run, history, users=None, **asked):
    recommender = recbole_poi.load(run)
    people = recommender.people(users, history, **asked)
    return {person.id: list(recommender.task.place_ids[person.place - 1]) for person in people}


def test_a_history_with_none_of_the_stored_checkins_needs_a_mode(cli, run, stored, newest):
    newest.to_csv("new.csv", index=False)
    status, out, err = cli("recommend", run, history="new.csv")
    assert (status, out, "--history_mode=add" in err, "--history_mode=replace" in err) == (2, "", True, True)
    assert places_seen(run, newest, history_mode="replace") == {"u1": ["p7"]}
    assert places_seen(run, newest, history_mode="add") == {"u1": [*stored["place"], "p7"]}
    whole = recbole_poi.load(run).recommend(pd.concat([stored, newest]), top=3)["place"].tolist()
    added = cli("recommend", run, history="new.csv", history_mode="add", top=3)[1]
    assert [line.split()[2] for line in added.splitlines()[1:]] == whole


@pytest.mark.parametrize("mode", [None, "add"])
def test_a_rolling_export_keeps_the_earlier_checkins_and_doubles_no_row(run, stored, newest, mode):
    export = pd.concat([newest, stored.tail(3), newest])
    assert places_seen(run, export, history_mode=mode) == {"u1": [*stored["place"], "p7"]}


def test_a_history_that_ends_earlier_is_the_user_as_they_were_then(run, stored):
    assert places_seen(run, stored.iloc[5:10]) == {"u1": stored["place"].head(10).tolist()}


def test_only_the_users_asked_for_can_be_ambiguous(run, newest):
    history = pd.concat([newest, newest.assign(user="guest")])
    assert places_seen(run, history, "guest") == {"guest": ["p7"]}
    assert len(places_seen(run, history, "u2", history_mode="add")["u2"]) == 30
    with pytest.raises(InputError, match="Did you mean 'add'"):
        places_seen(run, history, history_mode="ad")


def test_an_empty_history_gets_the_popular_fallback(run, stored):
    Path("header.csv").write_text("user,place,time\n")
    Path("nothing.csv").touch()
    recommender = recbole_poi.load(run)
    for history in (stored.head(0), pd.DataFrame(), [], "header.csv", "nothing.csv"):
        for user in (None, "guest"):
            lists = recommender.recommend(user, history=history)
            assert lists["popular_fallback"].tolist() == [True] * 10
            assert set(lists["user"]) == {user or ""}
    added = recommender.recommend("u1", history="header.csv", history_mode="add")
    pd.testing.assert_frame_equal(added, recommender.recommend("u1"))


def test_a_history_without_times_is_told_so(cli, run):
    Path("h.csv").write_text("user,place\nnew,p1\nnew,p2\n")
    assert (
        "h.csv has no column for the time (its columns are: user, place)" in cli("recommend", run, history="h.csv")[2]
    )


def test_a_history_inherits_the_shift_and_its_clock_is_never_checked(town_table):
    early = town_table.assign(time=town_table["time"] - 9 * 3600)
    recommender = recbole_poi.load(recbole_poi.run("UserMarkov", "d", source=early, shift_hours=9).folder)
    given, stored = ([each.time.tolist() for each in recommender.people(history=rows)] for rows in (early, None))
    assert given == stored
    owls = town_table.assign(user="new" + town_table["user"].astype(str))
    assert len(recommender.people(history=owls, shift_hours=None)) == 20
    assert len(recommender.people(history=owls.assign(time=early["time"]), shift_hours=None)) == 20
