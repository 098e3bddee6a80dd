import json

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError


@pytest.fixture
def halves(town_table):
    table = town_table.astype({"user": str, "place": str}).sort_values("time", kind="stable")
    later = table.tail(90).copy()
    later.loc[later.index[::9], ["place", "latitude", "longitude"]] = ["kiosk", 39, -98]
    later.loc[later["place"] == "kiosk", "category"] = "Bar"
    later.loc[later["user"] == "u3", "user"] = "guest"
    later.loc[later.index[-1], ["place", "latitude", "longitude"]] = ["nowhere", None, None]
    return table.head(-90), later


@pytest.mark.parametrize(
    ("settings", "filters"),
    [
        ({"model": "HabitRec"}, {}),
        ({"model": "HabitRec", "target_time": True}, {"suggest": True}),
        ({"model": "UserMarkov"}, {"within_km": 0.6}),
    ],
)
def test_it_gives_the_ranks_of_lists_that_are_asked_for_one_by_one(halves, settings, filters):
    early, later = halves
    folder = recbole_poi.run(dataset="d", source=early, epochs=1, train_batch_size=128, refit=True, **settings).folder
    replayed = recbole_poi.replay(folder, later, **filters)
    ranks, live = replayed.visits.set_index(["user_id", "timestamp"]), recbole_poi.load(folder)
    assert replayed["targets"] == len(later)
    for row in later.iloc[::3].to_dict("records"):
        own = later[later["user"] == row["user"]]
        for mode, until in (("fresh", row["time"]), ("nightly", row["time"] // 86400 * 86400)):
            person = live.person_with(row["user"], own[own["time"] < until], "add")
            when = live.when(pd.Timestamp(row["time"], unit="s", tz="UTC") if live.timed else None)
            lists = live.lister.lists([live.asking(person, when)], live.rules({"top": 100, **filters})).table()
            score = lists["score"][lists["place"] == row["place"]]
            expected = (lists["score"] >= score.iloc[0]).sum() if len(score) else None
            found = ranks.loc[(row["user"], row["time"]), mode]
            assert (None if pd.isna(found) else found) == expected, (mode, row)
    assert 0 < replayed["cannot_offer"] <= ranks["fresh"].isna().mean()


def test_its_json_and_a_source_that_also_holds_the_runs_checkins(cli, halves):
    early, later = halves
    folder = recbole_poi.run("UserMarkov", "d", source=early).folder
    pd.concat(halves).to_csv("all.csv", index=False)
    found = json.loads(cli("replay", folder, source="all.csv", json=True)[1])
    assert found == recbole_poi.replay(folder, later)
    assert list(found) == ["targets", "fresh", "nightly", "cannot_offer"]
    assert found["fresh"]["recall@10"] > recbole_poi.replay(folder, later, top=5)["fresh"]["recall@10"]
    assert "Left out 510 check-ins" in cli("replay", folder, source="all.csv")[1]
    with pytest.raises(InputError, match="no check-in later"):
        recbole_poi.replay(folder, early)
