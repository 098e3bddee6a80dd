import json
from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.data.prepare import Tasks
from recbole_poi.data.targets import task_key
from recbole_poi.exchange import json_lines
from recbole_poi.models.resolve import resolve

VILLAGE = {"dataset": "village", "data_path": str(Path(__file__).parents[1] / "stored/atomic_v1")}


def records(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def targets(folder):
    return pd.read_csv(Path(folder, "targets.csv"), dtype=str, keep_default_na=False)


def task_of(**asked):
    settings = resolve(asked)
    return Tasks({}).get(settings)


@pytest.fixture
def odd_town(town_table):
    """With ids that need quoting or escaping, repeated rows, tied times and the source's own trajectories."""
    table = pd.concat([town_table, town_table.iloc[::17]]).astype({"user": str, "place": str})
    table = table.sort_values(["user", "time"], kind="stable", ignore_index=True)
    odd = {"p1": '-a "b" c', "p2": "=1+1", "p3": "NA", "p4": "007", "p5": "café, 東京"}
    table = table.assign(place=table["place"].replace(odd), user=table["user"].replace({"u1": "@me"}))
    table["trail_id"] = table["user"] + "/" + (table.groupby("user").cumcount() // 4).astype(str)
    recbole_poi.convert(table, "odd", keep_duplicates=True)
    return "odd"


@pytest.mark.parametrize("protocol", ["per_user", "trajectory", "temporal"])
@pytest.mark.parametrize("layout", ["jsonl", "getnext", "recbole"])
def test_converting_an_export_gives_the_same_targets(odd_town, layout, protocol):
    first = recbole_poi.export(odd_town, layout, "out", protocol=protocol, item_inter_num_interval="[3,inf)")
    assert {path.name for path in first.folder.iterdir()} == {*first.files, "export.json", ".lock"}
    recbole_poi.export("again", "jsonl", "again", source="out")
    pd.testing.assert_frame_equal(targets("again"), targets("out"))
    assert targets("out")["trajectory_id"].str.fullmatch(r".+/\d+").all()
    one, other = (
        task_of(dataset=odd_town, protocol=protocol, item_inter_num_interval="[3,inf)"),
        task_of(dataset="again"),
    )
    assert one.log.local_time.equal(other.log.local_time)
    assert one.position.equal(other.position)
    assert one.category.equal(other.category)


def test_a_target_has_one_id_whatever_the_model_seed_or_release(town):
    recbole_poi.export(**town, output="out")
    listed = targets("out")
    assert list(listed) == ["target_id", "split", "user_id", "trajectory_id", "timestamp", "item_id"]
    assert listed["target_id"].is_unique
    columns = ["target_id", "user_id", "timestamp", "item_id"]
    for model, seed in (("Popular", 1), ("UserMarkov", 2)):
        ranks = pd.read_csv(recbole_poi.run(model, **town, seed=seed).folder / "ranks.csv", dtype=str)
        assert ranks[columns].to_numpy().tolist() == listed.query("split == 'test'")[columns].to_numpy().tolist()
    keys = [task_key(task_of(**VILLAGE, protocol=protocol)) for protocol in ("temporal", "per_user")]
    assert keys == ["0cdd7be4", "fd734d3f"]


@pytest.mark.parametrize("asked", [{}, {"protocol": "trajectory", "history_scope": "train_and_trajectory"}])
def test_a_record_holds_what_its_query_sees_up_to_the_cap_and_not_its_answer(town, asked):
    recbole_poi.export(**town | asked, output="out", MAX_ITEM_LIST_LENGTH=7)
    task, answers = task_of(**town | asked), {row["target_id"]: row["item_id"] for row in records("out/answers.jsonl")}
    for split in ("train", "valid", "test"):
        queries, found = task.queries(split), records(f"out/{split}.jsonl")
        assert [answers[row["target_id"]] for row in found] == task.place_ids[
            queries.targets.place.numpy() - 1
        ].tolist()
        for row, begin, end in zip(found, queries.begin, queries.end, strict=True):
            seen = queries.log[queries.visible[begin:end][-7:]]
            assert [each["item_id"] for each in row["history"]] == task.place_ids[seen.place.numpy() - 1].tolist()
            assert [
                each["timestamp"] + 60 * each["timezone_offset"] for each in row["history"]
            ] == seen.local_time.tolist()
            assert row.keys() == {"target_id", "split", "user_id", "history", *["trajectory_id"] * bool(asked)}


def test_a_record_has_its_time_only_where_the_task_gives_it(town):
    recbole_poi.export(**town, output="out", target_time=True)
    assert [row["timestamp"] for row in records("out/test.jsonl")] == task_of(**town).queries(
        "test"
    ).targets.time.tolist()


def test_getnexts_columns_are_as_published(real_data):
    recbole_poi.export("NYC", "getnext", "out", source=real_data / "nyc_trajectories")
    order = ["user_id", "UTC_time", "POI_id"]
    ours, theirs = (
        pd.read_csv(path).sort_values(order, ignore_index=True)
        for path in ("out/NYC_test.csv", real_data / "nyc_trajectories/NYC_test.csv.xz")
    )
    assert list(ours) == [*theirs, "target_id"]
    assert ours["target_id"].count() == 1361
    same = [*order, "local_time", "timezone", "day_of_week", "trajectory_id", "norm_in_day_time"]
    pd.testing.assert_frame_equal(ours[same], theirs[same])
    assert (ours["norm_day_shift"] == theirs["norm_day_shift"]).mean() > 0.95


def test_we_read_recboles_layout_as_the_same_task(town):
    recbole_poi.export(**town, layout="RecBole", output="out", MAX_ITEM_LIST_LENGTH=5)
    for parts in (None, ["train", "valid", "test"]):
        assert task_key(task_of(dataset="out", data_path=".", benchmark_filename=parts)) == task_key(task_of(**town))


def test_an_export_replaces_only_an_export_and_only_whole(cli, town, monkeypatch):
    Path("out").mkdir()
    Path("out/targets.csv").write_text("mine")
    assert "would be lost" in cli("export", **town, output="out", overwrite=True)[2]
    Path("out/targets.csv").rename("out/notes.csv")
    assert cli("export", **town, output="out", layout="getnext")[0] == 0
    assert "--overwrite" in cli("export", **town, output="out")[2]
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(json_lines, "write_lines", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
        assert cli("export", **town, output="out", overwrite=True)[0] == 2
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before
    assert cli("export", **town, output="out", overwrite=True)[0] == 0
    assert not Path("out/town_test.csv").exists()
    assert Path("out/notes.csv").read_text() == "mine"
    with pytest.raises(InputError, match="Did you mean 'jsonl'"):
        recbole_poi.export(**town, layout="json")
    with pytest.raises(InputError, match=r"would be lost|would replace an input"):
        recbole_poi.export(**town, layout="recbole", output=Path(town["data_path"], "town"), overwrite=True)
