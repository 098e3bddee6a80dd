"""Every setting applies or is refused, and what cannot work is refused early, in words."""

import errno
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.model.sequential_recommender import GRU4Rec

import recbole_poi
from recbole_poi import InputError
from recbole_poi.cli.arguments import parse
from recbole_poi.training.trainer import POITrainer

EXAMPLE = f"{Path(__file__).parents[2] / 'docs/example/last_places.py'}:LastPlaces"


def test_a_repeated_list_adds_up():
    flags = ["--models=A,B", "--models", "C", "--seeds=[1]", "--seeds=[2,3]", "--dataset=d", "--dataset=e"]
    flags += ["--columns=user=a", "--columns=place=b", "--config_files=x", "--config_files=y z"]
    assert parse(["compare", *flags])[1] == {
        "models": "A,B,C",
        "seeds": "[1,2,3]",
        "dataset": "d,e",
        "columns": "user=a,place=b",
        "config_files": ["x", "y z"],
    }


@pytest.mark.parametrize(
    "words",
    [
        "run --model=GSBPL --model=S2GRec",
        "run --refit --refit=False",
        "recommend run --top=1 --top=2",
        "convert a.csv --dataset=d --timezone=UTC --timezone=CET",
    ],
)
def test_any_other_repeated_flag_is_refused(words):
    with pytest.raises(InputError, match="is given twice"):
        parse(words.split())


def test_repeated_config_files_all_apply_and_a_switch_can_turn_theirs_off(cli, town):
    Path("a.yaml").write_text("seed: 7\nrefit: True\n")
    Path("b.yaml").write_text("model: Popular\n")
    assert cli("run", "--config_files=a.yaml", "--config_files=b.yaml", **town, refit=False, output="run")[0] == 0
    result = json.loads(Path("run/result.json").read_text())
    assert (result["seed"], result["model"], result["refit"]) == (7, "Popular", False)


def test_variants_keep_their_labels_and_their_data_sets(town, town_table):
    for name, rows in (("small", 400), ("large", 600)):
        recbole_poi.convert(town_table.head(rows), name)
    Path("v.yaml").write_text("No: {model: Popular}\nOff: {model: Popular, dataset: small}\n1.10: {model: Popular}\n")
    runs = recbole_poi.compare(variants="v.yaml", dataset="large").entries
    assert [(run.label, run.outcome["counts"]["checkins"]) for run in runs] == [
        ("No", 600),
        ("Off", 400),
        ("1.10", 600),
    ]


@pytest.mark.parametrize(
    ("variants", "flags", "message"),
    [
        ("A: {model: Popular}\nA: {model: UserMarkov}", {}, "line 2 gives 'A' a second time"),
        ("A: {model: Popular, seed: 1, seed: 2}", {}, "gives 'seed' a second time"),
        ("A: {model: Popular, seed: 3}", {"seeds": "1,2"}, "The variant 'A' fixes seed, and --seeds varies it"),
        ("A: {epochs: 3}", {"sweep": "epochs=1,2"}, "The variant 'A' fixes epochs, and --sweep varies it"),
        ("A: {model: Popular}", {"sweep": "epochs=1,2", "epochs": 3}, "--epochs fixes epochs"),
        (None, {"models": "Popular", "model": "UserMarkov"}, "--model fixes model"),
    ],
)
def test_compare_drops_no_setting(cli, town, variants, flags, message):
    Path("v.yaml").write_text(variants or "")
    status, _, err = cli("compare", **town, **flags, **({"variants": "v.yaml"} if variants else {}))
    assert (status, message in err) == (2, True)


def test_tune_refuses_a_flag_that_its_file_tunes_and_says_when_it_outranks_a_config_file(cli, town):
    Path("space").write_text("embedding_size choice [2]\n")
    Path("fixed.yaml").write_text("embedding_size: 4\n")
    asked = town | {"model": EXAMPLE, "params_file": "space", "epochs": 1}
    assert "--embedding_size fixes a setting that space tunes" in cli("tune", **asked, embedding_size=4)[2]
    status, _, err = cli("tune", **asked, config_files="fixed.yaml")
    assert (status, "in place of the config file's value" in err) == (0, True)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIASES, "over 100,000 values"),
        ("topk: " + "[" * 2000 + "]" * 2000, "nested over 20 deep"),
        ("topk: &a [*a]", "nested over 20 deep"),
        ("#" * 2_000_000, "larger than 1 MB"),
        ("embedding_size: 1000000000", "the limit is 8,192"),
        ("model: SASRec\nn_layers: 1000", "the limit is 128"),
        ("topk: [10, 1000000000]", "the limit is 10,000"),
        ("train_neg_sample_args: {sample_num: 1000000000}", "the limit is 10,000"),
    ],
    ids=range(8),
)
def test_settings_past_a_limit(cli, text, message):
    Path("c.yaml").write_text(text)
    status, _, err = cli("run", config_files="c.yaml")
    assert (status, message in err, list(Path().iterdir())) == (2, True, [Path("c.yaml")])


def test_evaluate_has_the_limits_too(town):
    with pytest.raises(InputError, match="the limit is 10,000"):
        recbole_poi.evaluate(recbole_poi.run("Popular", **town).folder, topk="5,1000000000")


def test_a_huge_grid_is_never_listed(town):
    names = ["learning_rate", "weight_decay", "learning_rate_decay", "tail_ratio", "dropout_prob"]
    Path("space").write_text("".join(f"{name} choice {[n / 100 for n in range(1, 41)]}\n" for name in names))
    with pytest.raises(InputError, match="102,400,000 trials"):
        recbole_poi.tune("HabitRec", **town, params_file="space")
    assert len(recbole_poi.tune("HabitRec", **town, params_file="space", max_evals=1, epochs=1).trials) == 1


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("dropout_prob uniform 0.5,0.1", "must come first"),
        ("dropout_prob uniform 'a','b'", "made of numbers"),
        ("embedding_size quniform 2,8,0", "step must be above 0"),
        ("learning_rate loguniform 1,1000", "natural logarithms"),
        ("epochs choice [1]\nepochs quniform 1,3,1", "line 2, epochs: it is named a second time"),
    ],
)
def test_a_range_that_cannot_be_drawn_from(town, space, message):
    Path("space").write_text(space)
    with pytest.raises(InputError, match=message):
        recbole_poi.tune("GSBPL", **town, params_file="space", algo="random")


def leaves(value, path=()):
    yield path
    for key, part in value.items() if isinstance(value, dict) else ():
        yield from leaves(part, (*path, key))


def test_no_edit_of_the_manifest_ends_in_a_traceback(cli, town):
    recbole_poi.run("Popular", **town, output="run")
    text, refused = Path("run/run.json").read_text(), 0
    for *above, key in filter(None, leaves(json.loads(text))):
        for value in (None, "x", [1]):
            part = manifest = json.loads(text)
            for name in above:
                part = part[name]
            part.pop(key) if value is None else part.update({key: value})
            Path("run/run.json").write_text(json.dumps(manifest))
            refused += cli("recommend", "run", user="u1")[0] == 2
    assert refused > 50


def test_running_out_of_memory_is_not_blamed_on_a_setting(cli, town, monkeypatch):
    monkeypatch.setattr(GRU4Rec, "_init_weights", lambda *args: torch.empty(2**60, dtype=torch.uint8))
    for command, model in (("run", "model"), ("compare", "models")):
        status, _, err = cli(command, **town, **{model: "GRU4Rec"}, hidden_size=16)
        assert (status, "Ran out of memory" in err, "hidden_size" in err, "Traceback" in err) == (2, True, False, False)


def test_a_full_disk_names_the_file(cli, town, monkeypatch):
    def fill_up(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    assert (
        f"No space left on device: '{Path('run/weights.npz')}'" in cli("run", **town, model="Popular", output="run")[2]
    )


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_bars_are_for_terminals(cli, town, monkeypatch, terminal):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda self: terminal, raising=False)
    assert ("%|" in cli("run", **town | {"show_progress": True}, model=EXAMPLE, epochs=1)[2]) == terminal


def test_ranking_keeps_no_tensor_of_any_batch(town, monkeypatch):
    """Each would pin its batch's freed scores in the heap."""
    kept, collect = [], POITrainer._full_sort_batch_eval

    def watched(self, batch):
        kept.append(tuple(column.data_ptr() for column in self.eval_collector.ranks.values()))
        return collect(self, batch)

    folder = recbole_poi.run("Popular", **town).folder
    monkeypatch.setattr(POITrainer, "_full_sort_batch_eval", watched)
    small = recbole_poi.evaluate(folder, eval_batch_size=7, metrics="GiniIndex")
    assert len(kept[0]) == 7
    assert len(set(kept[:8])) == 1
    assert small["test"] == recbole_poi.evaluate(folder, metrics="GiniIndex")["test"]
