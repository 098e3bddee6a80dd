"""Which settings each row of a comparison gets."""

from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.commands import compare
from recbole_poi.runs.folder import RunFolder

EXAMPLES = Path(__file__).parents[2] / "docs/example"
LAST = f"{EXAMPLES / 'last_places.py'}:LastPlaces"


@pytest.fixture
def no_pages(monkeypatch):
    monkeypatch.setattr(compare, "write_report", lambda *_: None)


def settings_of(comparison, *keys):
    return [(entry.label, *map(entry.folder.settings().get, keys)) for entry in comparison.entries]


def test_a_best_yaml_gives_other_models_only_its_task(town, caplog, no_pages):
    Path("space").write_text("learning_rate choice [0.123]\n")
    recbole_poi.tune(LAST, **town, params_file="space", epochs=1, output="tuned")
    Path("tuned/best.yaml").rename("last.yaml")
    found = recbole_poi.compare([LAST, "LSTM"], config_files="last.yaml", data_path=town["data_path"], epochs=1)
    default = recbole_poi.Config("LSTM")["learning_rate"]
    assert settings_of(found, "learning_rate", "dataset", "protocol") == [
        ("LastPlaces", 0.123, "town", "per_user"),
        ("LSTM", default, "town", "per_user"),
    ]
    assert found.summary["settings"][0] == "protocol=per_user, epochs=1, learning_rate=0.123"
    alone = recbole_poi.run("LSTM", config_files="last.yaml", data_path=town["data_path"], epochs=1)
    assert RunFolder(alone.folder).settings()["learning_rate"] == default
    assert "was tuned for" in caplog.text


def test_variants_take_config_files_and_settings_for_one_data_set(town_table, no_pages):
    for name, rate in (("one", 0.11), ("two", 0.22)):
        recbole_poi.convert(town_table.head(300 if name == "one" else 400), name)
        Path("study", name).mkdir(parents=True)
        Path("study", name, "best.yaml").write_text(f"model: {LAST}\ndataset: {name}\nlearning_rate: {rate}\nseed: 9\n")
    Path("study/v.yaml").write_text(
        "Both: {config_files: [one/best.yaml, two/best.yaml]}\n"
        "First: {config_files: one/best.yaml, datasets: {two: {embedding_size: 4}}}\n"
    )
    found = recbole_poi.compare(variants="study/v.yaml", dataset="one,two", epochs=1, seeds=[1])
    assert settings_of(found, "dataset", "learning_rate", "embedding_size", "seed") == [
        ("Both", "one", 0.11, 32, 1),
        ("First", "one", 0.11, 32, 1),
        ("Both", "two", 0.22, 32, 1),
        ("First", "two", 0.11, 4, 1),
    ]
    with pytest.raises(InputError, match="is LSTM, and"):
        recbole_poi.compare(variants={"A": {"model": "LSTM", "config_files": "study/one/best.yaml"}})


def test_an_ablation_is_tested_against_its_full_model_even_if_that_loses(town, no_pages):
    rows = {"Full": {"learning_rate": 1e-9}, "Other": {"learning_rate": 0.05}}
    summary = recbole_poi.compare(variants=rows, model=LAST, epochs=2, **town).summary
    assert (summary["best"].tolist(), summary["reference"].tolist()) == ([False, True], [True, False])
    assert summary["p_value"].isna().tolist() == [True, False]


def test_sweeps_make_a_grid_and_leave_other_models_alone(cli, town):
    sweeps = "--sweep=embedding_size=2,4", "--sweep=learning_rate=0.01,0.1"
    status, out, _ = cli("compare", *sweeps, models=f"{LAST},Popular", epochs=1, output="out", **town)
    assert status == 0
    table = pd.read_csv("out/sweep.csv", dtype=str).query("targets == 'valid' and metric == 'mrr'").fillna("")
    assert table[["model", "embedding_size", "learning_rate"]].to_numpy().tolist() == [
        *(["LastPlaces", size, rate] for size in ("2", "4") for rate in ("0.01", "0.1")),
        ["Popular", "", ""],
    ]
    summary = pd.read_csv("out/comparison.csv")
    places = recbole_poi.run("Popular", **town)["counts"]["places"] + 1
    assert summary["parameters"].tolist() == [7 * places, 7 * places, 13 * places, 13 * places, 0]
    assert (summary[["ranking_seconds", "peak_gigabytes"]] > 0).all(axis=None)
    assert "Efficiency" in out
    assert "shared" not in out
