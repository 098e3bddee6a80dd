from pathlib import Path

import pandas as pd
import pytest
import yaml

import recbole_poi
from recbole_poi import HyperTuning, InputError, objective_function
from recbole_poi.training.trainer import POITrainer

EXAMPLE = f"{Path(__file__).parents[2] / 'docs/example/last_places.py'}:LastPlaces"


@pytest.fixture
def tested(monkeypatch):
    """The trained models that have seen test."""
    seen, measure = [], POITrainer.measure

    def watched(self, split):
        seen.extend([self.config["embedding_size"]] if split == "test" and self.optimizer else [])
        return measure(self, split)

    monkeypatch.setattr(POITrainer, "measure", watched)
    return seen


def test_trials_see_valid_and_only_the_winner_is_tested(town, tested):
    Path("space").write_text("embedding_size choice [2, 16]\n\nlearning_rate choice [0.001,0.05]  # a comment\n")
    tuning = recbole_poi.tune(EXAMPLE, **town, params_file="space", epochs=2, output="out")
    trials = pd.read_csv("out/trials.csv")
    assert len(trials) == 4
    assert not any("test" in column for column in trials)
    assert (
        tuning.best_params
        == trials.loc[trials["valid_ndcg@10"].idxmax(), ["embedding_size", "learning_rate"]].to_dict()
    )
    assert tested == [tuning.best_params["embedding_size"]]
    again = recbole_poi.run(config_files="out/best.yaml", data_path=town["data_path"], use_gpu=False)
    assert again["test"] == tuning.best["test"]


@pytest.mark.parametrize("algo", ["random", "bayes"])
def test_a_seeded_search_goes_on_after_an_interruption(town, algo, monkeypatch):
    Path("space").write_text("embedding_size quniform 2,16,2\nlearning_rate loguniform -6,-2\n")
    asked = town | {"params_file": "space", "algo": algo, "max_evals": 7, "epochs": 1}
    unbroken = recbole_poi.tune(EXAMPLE, **asked)
    fits, fit = [], POITrainer._fit

    def interrupted(self, *args, **kwargs):
        fits.append(None)
        if len(fits) == 6:
            raise KeyboardInterrupt
        return fit(self, *args, **kwargs)

    monkeypatch.setattr(POITrainer, "_fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        recbole_poi.tune(EXAMPLE, **asked, output="out")
    pd.testing.assert_frame_equal(recbole_poi.tune(EXAMPLE, **asked, output="out").trials, unbroken.trials)
    assert len(fits) == 8


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "HabitRec"])
def test_shipped_spaces_leave_fixed_settings_alone(town, model):
    tuning = recbole_poi.tune(model, **town, max_evals=1, epochs=1, learning_rate=0.02)
    assert len(tuning.best_params) == 2
    assert yaml.safe_load((tuning.folder / "best.yaml").read_text())["learning_rate"] == 0.02


def test_a_recbole_tuning_script_needs_only_its_imports_changed(town, tested):
    Path("fixed.yaml").write_text(yaml.safe_dump(town | {"model": EXAMPLE, "epochs": 1}))
    Path("space").write_text("embedding_size choice [2,4]\n")
    hp = HyperTuning(
        objective_function, algo="exhaustive", early_stop=10, max_evals=100, params_file="space",
        fixed_config_file_list=["fixed.yaml"], display_file=None,
    )  # fmt: skip
    hp.run()
    hp.export_result(output_file="hyper.result")
    assert hp.params2result[hp.params2str(hp.best_params)]["test_result"]["mrr"] > 0
    assert Path("hyper.result").read_text().count("Test result") == len(tested) == 1


def test_an_exhaustive_search_covers_its_grid_despite_early_stop():
    def objective(params, files):
        return {"best_valid_score": -params["a"] - params["b"], "valid_score_bigger": True}

    hp = HyperTuning(objective, params_dict={"choice": {"a": list(range(5)), "b": list(range(5))}}, early_stop=10)
    hp.run()
    assert (len(hp.params2result), hp.best_params) == (25, {"a": 0, "b": 0})


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("learning_rate choice [exit()]", "space, line 1"),
        ("learning_rate 0.1", "space, line 1"),
        ("learning_rate uniform 0.1,0.2", "needs `choice`"),
        ("learning_rate choice [-1]", "not allowed"),
        ("n_layers choice [1,2]", "GSBPL does not use"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(town, space, message):
    Path("space").write_text(space)
    with pytest.raises(InputError, match=message):
        recbole_poi.tune("GSBPL", **town, params_file="space")
    assert not Path("runs").exists()
