"""RecBole's two usual scripts, with only their imports changed."""

import logging
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from recbole.trainer import Trainer as RecBoleTrainer
from recbole.utils import init_logger

import recbole_poi
from recbole_poi import (
    GSBPL,
    Config,
    InputError,
    create_dataset,
    data_preparation,
    full_sort_scores,
    full_sort_topk,
    get_model,
    get_trainer,
    init_seed,
    load_data_and_model,
    run_recbole,
)

SMALL = {"epochs": 2, "embedding_size": 8, "MAX_ITEM_LIST_LENGTH": 8}


def long_script(model, settings, construct=None, **fitting):
    config = Config(model=model, dataset=settings["dataset"], config_dict=settings)
    init_seed(config["seed"], config["reproducibility"])
    dataset = create_dataset(config)
    train_data, valid_data, test_data = data_preparation(config, dataset)
    assert "The number of users: 21" in str(dataset).replace("\x1b[0m", "") and str(config)
    network = (construct or get_model(config["model"]))(config, train_data.dataset).to(config["device"])
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, network)
    score, valid = trainer.fit(train_data, valid_data, **fitting)
    return trainer, score, valid, trainer.evaluate(test_data), test_data


@pytest.mark.parametrize("model", [GSBPL, "S2GRec", "HabitRec", "GRU4Rec", "FPMC", "UserMarkov"])
def test_both_scripts_give_the_figures_of_run(model, town):
    expected = recbole_poi.run(model, **town, **SMALL)
    assert run_recbole(model, "town", config_dict=town | SMALL) == {
        "best_valid_score": expected["valid"]["ndcg@10"],
        "valid_score_bigger": True,
        "best_valid_result": expected["valid"],
        "test_result": expected["test"],
    }
    trainer, score, valid, test, _ = long_script(model, town | SMALL)
    assert (score, valid, test) == (expected["valid"]["ndcg@10"], expected["valid"], expected["test"])
    assert isinstance(trainer, RecBoleTrainer)
    assert recbole_poi.evaluate(trainer.saved_model_file, use_gpu=False)["test"] == test
    assert {path.name for path in Path().iterdir()} == {"runs"}


@pytest.mark.parametrize("model", ["HabitRec", "GRU4Rec"])
def test_a_case_study_ranks_each_users_last_test_target(model, town):
    folder = run_recbole(model, config_dict=town | SMALL).folder
    config, network, dataset, _, _, test_data = load_data_and_model(model_file=folder)
    last = pd.read_csv(folder / "ranks.csv").groupby("user_id").last().loc[["u7", "u2", "u11", "u2"]]
    users = dataset.token2id(dataset.uid_field, last.index.tolist())
    scores, places = full_sort_topk(users, network, test_data, k=dataset.item_num - 1, device=config["device"])
    lists = dataset.id2token(dataset.iid_field, places.cpu())
    assert [list(each).index(place) + 1 for each, place in zip(lists, last["item_id"], strict=True)] == [*last["rank"]]
    everything = full_sort_scores(users, network, test_data)
    assert torch.equal(everything.gather(1, places), scores) and everything[:, 0].isneginf().all()
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, network)
    assert trainer.evaluate(test_data, model_file=folder) == recbole_poi.evaluate(folder, use_gpu=False)["test"]
    with pytest.raises(InputError, match="token2id"):
        full_sort_topk(["u7"], network, test_data, 3)


def test_a_user_without_a_target_gets_their_next_visit(town):
    split = {"split": {"RS": [98, 1, 1]}, "group_by": "none"}
    folder = run_recbole("UserMarkov", config_dict=town | {"eval_args": split, "protocol": None}).folder
    _, network, dataset, _, _, test_data = load_data_and_model(folder)
    without = sorted(set(dataset.field2id_token["user_id"][1:]) - set(pd.read_csv(folder / "ranks.csv")["user_id"]))
    places = full_sort_topk(dataset.token2id("user_id", without), network, test_data, 3).indices
    served = recbole_poi.load(folder).recommend(without, top=3, min_visitors=0)
    assert len(without) > 10
    assert dataset.id2token("item_id", places.flatten()).tolist() == served["place"].tolist()


def test_unsaved_runs_leave_nothing_and_callbacks_see_each_epoch(town):
    seen = []
    long_script("GRU4Rec", town | SMALL, saved=False, callback_fn=lambda *args: seen.append(args[0]))
    assert run_recbole("Popular", config_dict=town, saved=False).folder is None
    assert (seen, list(Path().iterdir())) == ([0, 1], [])


def test_assignments_to_a_config_count_and_are_checked(town):
    config = Config("GRU4Rec", config_dict=town)
    config["device"], config["epochs"] = "as assigned", 1
    assert (config["epochs"], config.settings["epochs"], config["device"]) == (1, 1, "as assigned")
    with pytest.raises(InputError, match="--epochs=0"):
        config["epochs"] = 0


def test_an_assignment_keeps_the_batch_size_that_the_data_decided(town):
    config = Config("HabitRec", config_dict=town)
    train_data, _, _ = data_preparation(config, create_dataset(config))
    config["epochs"] = 1
    assert (config["train_batch_size"], len(train_data)) == (32, 15)


def test_a_subclass_inherits_its_bases_settings_and_takes_those_that_its_code_names(town):
    class Warm(get_model("GRU4Rec")):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.heat = config["temperature"] or 1

        def forward(self, *window):
            return super().forward(*window) / self.heat

    trainer, *_, test, _ = long_script(Warm, town | SMALL | {"temperature": 0.5})
    assert (trainer.model.heat, trainer.model.hidden_size) == (0.5, 128)
    assert load_data_and_model(trainer.saved_model_file, Warm)[1].heat == 0.5
    assert recbole_poi.run(Warm, **town, **SMALL, temperature=0.5)["test"] == test
    with pytest.raises(InputError, match="Did you mean 'temperature'"):
        Config(Warm, config_dict={"temperatur": 0.5})
    under_another_name = long_script("GRU4Rec", town | SMALL, construct=Warm)[0]
    assert type(load_data_and_model(under_another_name.saved_model_file)[1]) is Warm


@pytest.mark.parametrize("model", ["GSBPL", "GRU4Rec"])
def test_a_training_loop_of_ones_own(model, town):
    config = Config(model, config_dict=town | {"train_batch_size": 100})
    train_data, valid_data, _ = data_preparation(config, dataset := create_dataset(config))
    network, batches = get_model(model)(config, dataset), list(train_data)
    assert (len(batches), sum(len(batch["item_id"]) for batch in batches)) == (len(train_data), 460)
    losses = network.calculate_loss(batches[0].to(config["device"]))
    assert (losses[0] if model == "GSBPL" else losses).requires_grad
    ((interaction, _, row, place),) = valid_data
    assert network.full_sort_predict(interaction)[row, place].shape == (60,)


def test_recboles_own_objects_are_told_which_import_to_change(town):
    config = Config("GSBPL", config_dict=town)
    stock_dataset = type("SequentialDataset", (), {})()
    for call in (lambda: GSBPL(config, stock_dataset), lambda: data_preparation(config, stock_dataset)):
        with pytest.raises(InputError, match="from recbole_poi import Config, create_dataset"):
            call()
    with pytest.raises(InputError, match="from recbole_poi import Config"):
        create_dataset({})


def test_test_data_cannot_choose_the_epoch(town):
    config = Config("GRU4Rec", config_dict=town)
    train_data, _, test_data = data_preparation(config, create_dataset(config))
    with pytest.raises(InputError, match="Test is for `evaluate` alone"):
        get_trainer()(config, get_model("GRU4Rec")(config, train_data.dataset)).fit(train_data, test_data)


def test_recboles_folder_of_data_sets_is_found_and_its_logger_starts(town, monkeypatch, caplog):
    shutil.copytree(Path(town["data_path"], "town"), "dataset/town")
    monkeypatch.setattr(sys, "argv", ["script.py", "--epochs=3", "--tb=short"])
    config = Config("Popular", "town")
    assert (create_dataset(config).user_num, config["epochs"]) == (21, 30)
    assert "The command line is not read here. Put epochs into config_dict." in caplog.text
    monkeypatch.setattr(logging, "basicConfig", lambda handlers, **_: [handler.close() for handler in handlers])
    monkeypatch.setattr("recbole.utils.logger.init", lambda **_: None)
    init_logger(config)
    assert list(Path("log/Popular").iterdir())


def test_the_scripts_of_the_docs_run_as_they_stand(town_table, capsys):
    recbole_poi.convert(town_table, "demo")
    page = (Path(__file__).parents[2] / "docs/recbole.md").read_text(encoding="utf-8")
    for script in re.findall(r"```python\n(from recbole_poi .*?)```", page, re.DOTALL):
        exec(script, {})
    assert re.match(r"\[\['.*\]\]\n.*'ndcg@10'", capsys.readouterr().out, re.DOTALL)
