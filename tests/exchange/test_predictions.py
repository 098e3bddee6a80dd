from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_poi
from recbole_poi import InputError, NextPlaceModel
from recbole_poi.training.trainer import POITrainer


@pytest.fixture(scope="module")
def markov(town, tmp_path_factory):
    """A run, and its ten best places for each test target."""
    folder = tmp_path_factory.mktemp("markov")
    result = recbole_poi.run("UserMarkov", **town, output=folder / "run")
    recbole_poi.evaluate(result.folder, lists=folder / "lists.csv")
    return result, pd.read_csv(folder / "lists.csv")


class Tied(NextPlaceModel):
    def scores(self, histories):
        return (torch.arange(self.n_items) // 4).float().expand(len(histories), -1)


def without_mrr(table):
    return {name: value for name, value in table.items() if name != "mrr"}


@pytest.mark.parametrize(("model", "file"), [("UserMarkov", "a.csv"), ("UserMarkov", "a.jsonl"), (Tied, "a.parquet")])
def test_a_runs_own_lists_give_its_figures(town, model, file):
    run = recbole_poi.run(model, **town)
    recbole_poi.evaluate(run.folder, lists=file)
    scored = recbole_poi.run(Path(file), **town)
    for kind in ("test", "test_revisit"):
        assert without_mrr(scored[kind]) == without_mrr(run[kind])
    assert 0 < scored["test"]["mrr"] < run["test"]["mrr"]
    assert scored["predictions"]["cut"]["test"] == ["mrr"]
    assert "lower bounds: test mrr" in str(scored)
    assert (scored["model"], scored["baselines"]["UserFrequency"]) == ("a", run["baselines"]["UserFrequency"])


def test_whole_lists_give_every_figure_and_nothing_is_cut(town, markov):
    recbole_poi.evaluate(markov[0].folder, lists="all.csv", topk=1000)
    scored = recbole_poi.run("all.csv", **town)
    assert not any(scored["predictions"]["cut"].values())
    for name in ("test", "test_revisit", "test_new", "test_standard_error"):
        assert scored[name] == pytest.approx(markov[0][name])
    assert (scored.folder / "ranks.csv").read_bytes() == (markov[0].folder / "ranks.csv").read_bytes()


def test_a_missing_target_is_a_miss_and_short_lists_are_labelled(town, markov):
    run, lists = markov
    ranks = pd.read_csv(run.folder / "ranks.csv")
    dropped = ranks.query("rank == 1")["target_id"][:4]
    lists[(lists["rank"] <= 5) & ~lists["target_id"].isin(dropped)].to_csv("short.csv", index=False)
    scored = recbole_poi.run("short.csv", **town)
    assert scored["test"]["recall@5"] == scored["test"]["recall@10"] == pytest.approx(run["test"]["recall@5"] - 4 / 60)
    assert scored["predictions"]["missing_targets"] == 4
    assert scored["predictions"]["cut"]["test"] == ["recall@10", "ndcg@10", "mrr"]
    assert "recall@5" in scored["predictions"]["cut"]["test_new"]  # visited places take up some of the five
    found = pd.read_csv(scored.folder / "ranks.csv")
    assert found["rank"].isna().tolist() == ((ranks["rank"] > 5) | ranks["target_id"].isin(dropped)).tolist()
    with pytest.raises(InputError, match="holds no model"):
        recbole_poi.load(scored.folder)


SAVED = {
    "semicolons.csv": lambda table, path: table.to_csv(path, sep=";", index=False, encoding="utf-8-sig"),
    "index.tsv": lambda table, path: table.assign(score=0.5)[::-1].to_csv(path, sep="\t"),
    "floats.csv.gz": lambda table, path: table.astype({"rank": float}).to_csv(path, index=False),
    "titled.csv": lambda table, path: path.write_text(
        "My model\n\nTarget ID, Rank, Item ID\n" + table.to_csv(index=False, header=False).replace("\n", "\n\n")
    ),
    "sheet.xlsx": lambda table, path: table[["item_id", "rank", "target_id"]].to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same(town, markov, name):
    SAVED[name](markov[1], Path(name))
    assert without_mrr(recbole_poi.run(name, **town)["test"]) == without_mrr(markov[0]["test"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("target_id", "17", "line 3: the target_id '17' is no test target"),
        ("target_id", "test-00000000-1", "made for another split"),
        ("target_id", "valid-KEY-1", "is a valid target"),
        ("target_id", "test-KEY-61", "is no test target"),
        ("item_id", "nowhere", "line 3: the item_id 'nowhere' is no place"),
        ("item_id", "FIRST", "line 3: the item_id .* comes twice"),
        ("rank", "1", "line 3: the rank '1' comes twice"),
        *(("rank", rank, "is not a whole number from 1") for rank in ("0", "2.5", "", "first", "1e30")),
    ],
)
def test_a_fault_in_the_file_is_named_and_nothing_is_written(town, markov, column, value, message):
    lists = markov[1].astype(str)
    lists.loc[1, column] = value.replace("KEY", lists["target_id"][0].split("-")[1]).replace(
        "FIRST", lists["item_id"][0]
    )
    lists.to_csv("bad.csv", index=False)
    with pytest.raises(InputError, match=message):
        recbole_poi.run("bad.csv", **town)
    assert not Path("runs").exists()


def test_what_a_file_cannot_do_is_refused(cli, town, markov, monkeypatch):
    markov[1].to_csv("a.csv", index=False)
    markov[1].drop(columns="rank").to_csv("b.csv", index=False)
    monkeypatch.delattr(POITrainer, "train")
    for command, flags, message in [
        ("run", {"model": "a.csv", "protocol": "temporal"}, "made for another split"),
        ("compare", {"models": "GSBPL,a.csv", "protocol": "temporal"}, "made for another split"),
        ("run", {"model": "b.csv"}, "has the named columns"),
        ("run", {"model": "c.csv"}, "There is no file"),
        ("run", {"model": "a.csv", "refit": True}, "--refit"),
        ("run", {"model": "a.csv", "metrics": "ItemCoverage"}, "only metrics of the target's rank"),
        ("run", {"model": "a.csv", "eval_args": "{mode: uni10}"}, "Use mode full"),
        ("tune", {"model": "a.csv"}, "cannot be tuned"),
    ]:
        status, _, err = cli(command, **town | flags)
        assert (status, message in err) == (2, True), err
    assert "would replace an input" in cli("evaluate", markov[0].folder, lists=markov[0].folder / "ranks.csv")[2]
    assert "must end in" in cli("evaluate", markov[0].folder, lists="lists.pdf")[2]


def test_a_file_is_a_row_on_the_data_set_that_it_was_made_for(town, markov, town_table):
    recbole_poi.convert(town_table, "town")
    recbole_poi.convert(town_table.head(400), "small")
    markov[1].to_csv("UserMarkov.csv", index=False)
    asked = {"protocol": "per_user", "seeds": [1, 2], "reference": "UserMarkov", "output": "out"}
    found = recbole_poi.compare("UserMarkov,Popular,UserMarkov.csv", "town,small", **asked, table_metrics="Acc@5,MRR")
    assert found.summary["model"].tolist() == ["UserMarkov", "Popular", "UserMarkov.csv", "UserMarkov", "Popular"]
    assert found.summary.loc[2, ["seeds", "p_value", "missing_targets"]].tolist() == [1, 1, 0]
    by_model = found.breakdown.query("dataset == 'town' and metric == 'ndcg@10'").groupby("model")["value"]
    assert np.array_equal(by_model.get_group("UserMarkov.csv"), by_model.get_group("UserMarkov"))
    assert "(cut)" in str(found)
    assert r"\dagger" in Path("out/paper.tex").read_text()
    markov[1][markov[1]["rank"] > 1].to_csv("UserMarkov.csv", index=False)
    assert recbole_poi.compare("UserMarkov.csv,Popular", "town", **asked).summary["test recall@1"][0] == 0
