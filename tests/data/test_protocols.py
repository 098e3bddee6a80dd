from pathlib import Path

import pandas as pd
import pytest

from recbole_poi import InputError, run, stats
from recbole_poi.conversion.atomic import City
from recbole_poi.data import task as task_module
from recbole_poi.data.task import Task, split_city
from recbole_poi.models.resolve import resolve


def task_of(rows, columns=(), **asked):
    checkins = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", *columns]).assign(timezone_offset=0.0)
    places = pd.DataFrame({"item_id": checkins["item_id"].unique(), "latitude": 1.0, "longitude": 2.0, "category": "x"})
    settings = resolve({"model": "Popular", "dataset": "d"} | asked)
    return Task(split_city(City(checkins, places), settings), settings["history_scope"])


def splits(task):
    return "".join("tvT"[split] for split in task.split)


def histories(task, split):
    queries = task.queries(split)
    seen = [queries.log.place[queries.visible[b:e]].tolist() for b, e in zip(queries.begin, queries.end, strict=True)]
    return [
        "".join(task.place_ids[p - 1] for p in row if p) + ">" + task.place_ids[int(t) - 1]
        for row, t in zip(seen, queries.targets.place, strict=True)
    ]


TWO_USERS = [("a", "p", t) for t in range(20)] + [("b", "p", 100 + t) for t in range(10)]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"protocol": "per_user"}, "t" * 16 + "vvTT" + "t" * 8 + "vT"),
        ({}, "t" * 24 + "vvvTTT"),
        ({"protocol": "leave_one_out"}, "t" * 18 + "vT" + "t" * 8 + "vT"),
        ({"eval_args": {"split": {"LS": "valid_and_test"}}}, "t" * 18 + "vT" + "t" * 8 + "vT"),
        ({"eval_args": {"split": {"RS": [0.6, 0.2, 0.2]}}}, "t" * 12 + "vvvvTTTT" + "ttttttvvTT"),
        ({"eval_args": {"split": {"RS": [1, 1, 1]}, "group_by": "none"}}, "t" * 10 + "v" * 10 + "T" * 10),
    ],
)
def test_splits(asked, expected):
    task = task_of(TWO_USERS, **asked)
    assert splits(task) == expected
    assert task.counts["train"] == expected.count("t") - 1 - (expected[20] == "t")


def test_times_a_second_apart_keep_their_order_in_a_newest_first_file():
    task = task_of(
        [("u", place, 1_350_000_000.0 - second) for second, place in enumerate("dcba")], protocol="leave_one_out"
    )
    assert histories(task, "test") == ["abc>d"]


def test_the_filter_repeats_until_it_holds():
    rows = [("a", "p", 0), ("a", "p", 1), ("b", "q", 0), ("b", "rare", 1), ("c", "q", 0), ("c", "p", 1)]
    task = task_of(rows, user_inter_num_interval="[2,inf)", item_inter_num_interval="(1,inf)")
    assert task.user_ids.tolist() == ["a"]
    assert task.city.record["filter_removed"] == {"checkins": 4, "users": 2, "places": 2}


GIVEN = [
    *(("u", p, t, "train", trip) for t, (p, trip) in enumerate(zip("abcd", "1122", strict=True))),
    ("u", "a", 4, "valid", "2"),  # the split cuts trajectory 2
    ("u", "b", 5, "valid", "2"),
    *(("u", p, 6 + t, "test", trip) for t, (p, trip) in enumerate(zip("cdabzd", "333445", strict=True))),
    ("stranger", "a", 0, "test", "9"),
    ("stranger", "b", 1, "test", "9"),
]


def test_trajectory_targets_and_history_scope():
    task = task_of(GIVEN, ["split", "trajectory_id"], dataset="nyc")  # its own split outranks its name
    assert str(task.protocol) == "trajectory (the files' split)"
    assert histories(task, "train") == ["a>b", "abc>d"]
    assert histories(task, "valid") == ["abcda>b"]
    assert histories(task, "test") == ["abcdabcd>a"]
    narrow = task_of(GIVEN, ["split", "trajectory_id"], history_scope="train_and_trajectory")
    assert histories(narrow, "test") == ["abcdcd>a"]


def test_our_trajectories_break_after_a_day():
    hours = [0, 24, 49, 50, 51, 52, 53, 54, 55, 56]
    task = task_of([("u", "abcdefghij"[i], 3600 * hour) for i, hour in enumerate(hours)], protocol="trajectory")
    assert str(task.protocol) == "trajectory (our split)"
    assert [history[-1] for history in histories(task, "train")] == list("bdefgh")


def test_benchmark_filename_gives_the_split():
    (folder := Path("dataset_atomic/b")).mkdir(parents=True)
    (folder / "b.item").write_text("item_id:token\tlatitude:float\tlongitude:float\nNA\t1\t2\nq\t1\t2\n")
    for part, times in {"one": [1, 2, 3], "two": [4, 5], "three": [6]}.items():
        rows = "".join(f"null\t{['NA', 'q'][time % 2]}\t{time}\n" for time in times)
        (folder / f"b.{part}.inter").write_text("user_id:token\titem_id:token\ttimestamp:float\n" + rows)
    found = stats("b", benchmark_filename=["one", "two", "three"])
    assert found.targets["targets"].tolist() == [2, 2, 1]
    assert found.targets["revisits"].tolist() == [0.5, 1, 1]


def test_data_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(task_module, "MAX_PLACES_PER_USER", 3)
    with pytest.raises(InputError, match="4 places visited by one user, and the limit is 3"):
        task_of([("u", place, 0) for place in "abcd"])


def test_published_counts_and_counting_baselines(real_data):
    nyc = {"dataset": "nyc", "source": real_data / "foursquare_nyc.txt.xz"}
    assert stats(**nyc, protocol="temporal").targets["targets"].tolist() == [117_274, 14_789, 14_792]
    assert stats(**nyc, protocol="leave_one_out").targets["targets"].tolist() == [144_689, 1_083, 1_083]
    result = run("Popular", **nyc)
    assert [result["counts"][split] for split in ("train", "valid", "test")] == [117_808, 13_777, 15_270]
    recalls = result.table().loc["test"].iloc[:, :3].to_numpy().flatten()
    assert recalls == pytest.approx([0.008, 0.030, 0.043, 0.222, 0.528, 0.646, 0.280, 0.592, 0.689], abs=0.002)
    for scope, recall in (("all", 0.304), ("train_and_trajectory", 0.266)):
        result = run("UserMarkov", "t", source=real_data / "nyc_trajectories", history_scope=scope)
        assert [result["counts"][split] for split in ("train", "valid", "test")] == [73_243, 1_421, 1_361]
        assert result["test"]["recall@1"] == pytest.approx(recall, abs=0.002)
    ten = {"user_inter_num_interval": "[10,inf)", "item_inter_num_interval": "[10,inf)"}
    counts = stats("g", source=real_data / "gowalla_nyc.txt.gz", **ten).counts
    assert counts.iloc[:, :3].to_numpy().tolist() == [[138_957, 7_115, 21_509], [62_829, 1_642, 2_353]]
