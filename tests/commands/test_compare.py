from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.data import prepare
from recbole_poi.training.trainer import POITrainer

EXAMPLE = f"{Path(__file__).parents[2] / 'docs/example/last_places.py'}:LastPlaces"


@pytest.mark.pictures
def test_tables_and_report(town, monkeypatch):
    reads, read_city = [], prepare.read_city
    monkeypatch.setattr(prepare, "read_city", lambda *args: reads.append(None) or read_city(*args))
    asked = town | {"seeds": [1, 2], "epochs": 1, "embedding_size": 8, "output": "out"}
    comparison = recbole_poi.compare(["Popular", "UserMarkov", EXAMPLE], **asked)
    assert len(reads) == 1
    summary = comparison.summary.set_index("model")
    alone = pd.Series(
        [recbole_poi.run(EXAMPLE, **town, seed=seed, epochs=1, embedding_size=8)["test"]["mrr"] for seed in (1, 2)]
    )
    assert summary.loc["LastPlaces", ["test mrr", "test mrr std"]].tolist() == pytest.approx(
        [alone.mean(), alone.std()]
    )
    assert summary["best"].tolist() == [False, True, False]
    assert summary["p_value"]["Popular"] < 0.05
    assert summary["history_cap"].tolist() == ["all", "all", 2]
    assert "Hit the epoch limit: LastPlaces." in str(comparison)
    best = f"{summary['test mrr'].max():.4f}"
    assert f"**{best}" in Path("out/comparison.md").read_text(encoding="utf-8")
    assert rf"\textbf{{{best}" in Path("out/comparison.tex").read_text(encoding="utf-8")
    assert "http" not in Path("out/report.html").read_text(encoding="utf-8").split("base64")[0]


def test_finished_runs_are_reused_unless_their_settings_change(town, monkeypatch):
    asked = town | {"seeds": [1, 2], "epochs": 1, "embedding_size": 8, "output": "out"}
    comparison = recbole_poi.compare(["Popular", EXAMPLE], **asked)
    monkeypatch.delattr(POITrainer, "train")
    again = recbole_poi.compare(["Popular", EXAMPLE], **asked)
    pd.testing.assert_frame_equal(again.summary, comparison.summary)
    changed = recbole_poi.compare(["Popular", EXAMPLE], **asked | {"embedding_size": 4})
    assert {entry.label for entry in changed.failures} == {"LastPlaces"}


@pytest.mark.pictures
def test_a_failure_is_reported_and_labels_stay_text(cli, town):
    Path("v.yaml").write_text('"Broken": {model: SASRec, n_heads: 7}\n"=1+1 <b>$x^$|_": {model: Popular}\n')
    status, out, _ = cli("compare", **town, variants="v.yaml", output="out")
    assert status == 0
    assert "Broken failed: SASRec cannot be built" in out
    assert pd.read_csv("out/comparison.csv")["model"].tolist() == ["Broken", "'=1+1 <b>$x^$|_"]
    assert "<b>" not in Path("out/report.html").read_text(encoding="utf-8")
    assert cli("compare", **town, models="SASRec", n_heads=7)[0] == 2


@pytest.mark.pictures
def test_a_sweep_writes_a_tidy_table_and_a_figure(town):
    recbole_poi.compare(EXAMPLE, **town, sweep="embedding_size=2,4", epochs=1, output="out")
    table = pd.read_csv("out/sweep.csv").query("targets == 'valid' and metric == 'mrr'")
    assert table["embedding_size"].tolist() == [2, 4]
    assert table["value"].nunique() == 2
    assert Path("out/sweep.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("model", "rows"), [("GSBPL", 7), ("S2GRec", 5)])
def test_each_shipped_ablation_runs_and_changes_the_model(town, model, rows):
    variants = f"properties/variants/{model}-ablations.yaml"
    comparison = recbole_poi.compare(variants=variants, **town, epochs=1, embedding_size=8, train_batch_size=128)
    assert len({entry.outcome["curve"][0]["loss"] for entry in comparison.entries}) == rows


def test_nothing_to_compare_is_an_error():
    with pytest.raises(InputError, match="Say what to compare"):
        recbole_poi.compare("")


def test_a_setting_that_no_model_uses_is_an_error(town):
    with pytest.raises(InputError, match="None of these models uses --n_layers"):
        recbole_poi.compare("Popular,GSBPL", **town, n_layers=2)
