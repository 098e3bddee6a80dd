import json
from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.serving.kinds import is_private_home

EVERYTHING = {"top": 100, "min_visitors": 0}


@pytest.fixture(scope="module")
def runs(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    asked = {model: {"model": model} for model in ("GSBPL", "S2GRec", "HabitRec", "UserMarkov", "GRU4Rec")}
    asked["timed"] = {"model": "HabitRec", "target_time": True}
    return {
        name: recbole_poi.run(**town, **more, epochs=1, output=folder / name).folder for name, more in asked.items()
    }


@pytest.mark.parametrize("name", ["GSBPL", "S2GRec", "HabitRec", "UserMarkov", "GRU4Rec", "timed"])
def test_a_test_targets_history_gives_its_rank(runs, town_table, name):
    recommender = recbole_poi.load(runs[name], use_gpu=False)
    for target in pd.read_csv(runs[name] / "ranks.csv").iloc[::13].itertuples():
        history = town_table[(town_table["user"] == target.user_id) & (town_table["time"] < target.timestamp)]
        at = pd.Timestamp(target.timestamp, unit="s", tz="UTC") if name == "timed" else None
        ranked = recommender.recommend(history, at=at, **EVERYTHING).set_index("place")
        assert ranked["rank"][target.item_id] == target.rank
        assert ranked["visited_before"][target.item_id] == target.revisit


def test_a_known_users_history_is_whole_and_needs_no_coordinates(runs, town_table):
    recommender = recbole_poi.load(runs["UserMarkov"])
    bare = town_table[["user", "place", "time"]].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(recommender.recommend(bare), recommender.recommend())


def test_unknown_places_are_skipped_and_a_user_with_none_gets_popular_ones(runs, town_table):
    history = pd.DataFrame(
        {"user": ["new", "new", "lost"], "place": ["p1", "nowhere", "nowhere"], "time": 1_800_000_000}
    )
    lists = recbole_poi.load(runs["HabitRec"]).recommend(history, **EVERYTHING)
    assert lists.attrs["skipped_checkins"] == 2
    lost, new = (lists[lists["user"] == user] for user in ("lost", "new"))
    assert lost["popular_fallback"].all()
    assert lost["place"].iloc[0] == town_table["place"].value_counts().index[0]
    assert not new["popular_fallback"].any()
    assert new["score"].sum() == pytest.approx(1, abs=1e-4)
    assert new.set_index("place")["distance_km"]["p1"] == 0


def test_no_strangers_home_and_no_rarely_visited_place(runs, town_table):
    recommender = recbole_poi.load(runs["UserMarkov"])
    visitors = town_table.groupby("place", observed=True)["user"].nunique()

    def sensitive(lists):
        return lists[(lists["category"] == "Home (private)") | (visitors[lists["place"]].to_numpy() < 3)]

    guarded, everything = recommender.recommend(top=100), recommender.recommend(**EVERYTHING)
    assert sensitive(guarded)["visited_before"].all()
    assert len(sensitive(guarded)) == sensitive(everything)["visited_before"].sum() > 0
    assert len(everything) == 20 * len(visitors)


def test_which_categories_are_homes():
    homes = ["Home (private)", "home", "Home / Work / Other:Home", "Private Residence", "Apartment or Condo", "Dorm"]
    homes += ["Residential Building (Apartment / Condo)", "Housing Development", "Sorority House", "Gyms, Apartments"]
    others = ["Furniture / Home Store", "Funeral Home", "Steakhouse", "Opera House", "Ramen /  Noodle House", "Hotel"]
    others += ["Home / Work / Other:Corporate / Office", "Home & Garden", "Building"]
    assert list(filter(is_private_home, homes + others)) == homes


def test_the_homes_among_new_yorks_categories(real_data):
    table = pd.read_csv(real_data / "foursquare_nyc.txt.xz", sep="\t", header=None, encoding="latin-1")
    homes = table[table[3].isin(["Home (private)", "Housing Development", "Residential Building (Apartment / Condo)"])]
    for column in (2, 3):  # Foursquare's id of the category, and its name
        assert set(filter(is_private_home, table[column].unique())) == set(homes[column])


def test_a_user_can_name_more_private_categories_and_exclude_from_several_files(cli, runs):
    Path("a").write_text("p0\n")
    Path("b").write_text("p1\n")
    flags = ["--private_category=gym", "--private_category=Bar", "--exclude=a", "--exclude=b"]
    cli("recommend", runs["UserMarkov"], *flags, all_users=True, **EVERYTHING, output="lists.csv")
    lists = pd.read_csv("lists.csv")
    assert set(lists.loc[lists["category"].isin(["Gym", "Bar"]), "visited_before"]) == {True}
    assert not lists["place"].isin(["p0", "p1"]).any()


def test_lists_are_the_same_in_parts_and_batches_of_any_size(runs, monkeypatch):
    recommender = recbole_poi.load(runs["UserMarkov"])
    whole = recommender.recommend(within_km=0.3)
    monkeypatch.setattr("recbole_poi.serving.recommender._ROWS_PER_PART", 70)
    recommender.lister.batch_size = 3
    pd.testing.assert_frame_equal(recommender.recommend(within_km=0.3), whole)


def test_filters_keep_the_order_of_the_full_list(runs):
    recommender = recbole_poi.load(runs["HabitRec"])
    full = recommender.recommend("u3", **EVERYTHING)
    for filters, keep in (
        ({"new_only": True}, ~full["visited_before"]),
        ({"within_km": 0.5}, full["distance_km"] <= 0.5),
        ({"category": ["gym", "Bar"]}, full["category"].isin(["Gym", "Bar"])),
        ({"exclude": full["place"][:2]}, full["rank"] > 2),
    ):
        assert 0 < keep.sum() < len(full)
        assert recommender.recommend("u3", **EVERYTHING, **filters)["place"].tolist() == full["place"][keep].tolist()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("HabitRec", {"user": "nobody"}, "Unknown user 'nobody'"),
        ("HabitRec", {}, "one of --user"),
        ("HabitRec", {"user": "u1", "at": "2030-01-01T10:00"}, "--target_time=True"),
        ("timed", {"user": "u1"}, "--at"),
        ("timed", {"user": "u1", "at": "2001-01-01T10:00"}, "before the latest check-in"),
        ("timed", {"user": "u1", "at": "teatime"}, "not a time"),
        ("HabitRec", {"user": "u1", "top": 0, "output": "a.csv"}, "--top=0"),
        ("HabitRec", {"user": "u1", "category": "Gymm"}, "Did you mean 'Gym'"),
        ("HabitRec", {"user": "u1", "output": "a.txt"}, ".csv, .parquet or .jsonl"),
        ("HabitRec", {"user": "u1", "exclude": "missing.txt"}, "missing.txt"),
    ],
)
def test_mistakes(cli, runs, name, flags, message):
    status, out, err = cli("recommend", runs[name], **flags)
    assert (status, out, list(Path().iterdir())) == (2, "", [])
    assert message in err


def test_tonights_export_is_read_as_the_training_file_and_text_stays_text(cli, town_table):
    nasty = "=cmd|<script>alert(1)</script>`${x}`"
    table = town_table.assign(
        user=town_table["user"].astype(str).replace({"u1": "007"}),
        time=pd.to_datetime(town_table["time"], unit="s").dt.strftime("%d/%m/%Y %H:%M"),
        name=nasty,
    ).rename(columns={"user": "who"})
    table.to_csv("all.csv", index=False)
    table[table["who"] == "007"].head(3).to_csv("tonight.csv", index=False)  # its dates alone would be ambiguous
    assert cli("run", model="UserMarkov", dataset="d", source="all.csv", columns="user=who", output="run")[0] == 0
    status, out, _ = cli("recommend", "run", history="tonight.csv", json=True, map="map.html", output="lists.csv")
    assert status == 0
    assert [(row["user"], row["rank"], row["name"]) for row in json.loads(out)] == [
        ("007", i + 1, nasty) for i in range(10)
    ]
    assert set(pd.read_csv("lists.csv")["name"]) == {"'" + nasty}
    assert "<script>alert" not in (page := Path("map.html").read_text(encoding="utf-8"))
    assert page.count('class="marker"') == 10
    assert cli("recommend", "run", all_users=True, output="all.parquet")[0] == 0
    assert pd.read_parquet("all.parquet")["place"].tolist() == recbole_poi.load("run").recommend()["place"].tolist()


def test_the_refitted_model_recommends_and_the_held_out_one_is_reported(town, runs):
    result = recbole_poi.run("HabitRec", **town, epochs=1, refit=True)
    assert result["test"] == recbole_poi.evaluate(runs["HabitRec"], use_gpu=False)["test"]
    assert result["test"] == recbole_poi.evaluate(result.folder, use_gpu=False)["test"]
    assert "held-out" in str(result)
    refitted, held_out = recbole_poi.load(result.folder), recbole_poi.load(runs["HabitRec"])
    assert refitted.task.train.all()
    assert refitted.recommend("u1")["score"].tolist() != held_out.recommend("u1")["score"].tolist()


def test_a_folder_that_is_no_run():
    with pytest.raises(InputError, match="not a run folder"):
        recbole_poi.load(".")
