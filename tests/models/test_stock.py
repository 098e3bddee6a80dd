from functools import cache

import pytest
import torch
from helpers import assert_same_with_gradients, generator_states, tiny
from recbole.model.sequential_recommender import RepeatNet

import recbole_poi
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.models.stock import RUNNABLE, UNSUPPORTED
from recbole_poi.testing.probes import scores_of, tiny_city

PROTOCOLS = ["per_user", "temporal", "trajectory", "leave_one_out"]


@cache
def fingerprint(**asked):
    return recbole_poi.run("Popular", **asked)["fingerprint"]


@pytest.mark.parametrize("model", RUNNABLE)
def test_trains_loads_and_recommends(model, town, capsys):
    protocol = PROTOCOLS[RUNNABLE.index(model) % 4]
    asked = town | {"protocol": protocol, "epochs": 1, "MAX_ITEM_LIST_LENGTH": 10}
    result, before = recbole_poi.run(model, **asked), generator_states()
    assert result["curve"][0]["loss"] > 0
    assert result["fingerprint"] == fingerprint(**asked)
    assert recbole_poi.evaluate(result.folder, use_gpu=False, show_progress=False)["test"] == result["test"]
    assert recbole_poi.load(result.folder).recommend("u3", top=3)["rank"].tolist() == [1, 2, 3]
    assert capsys.readouterr().out == ""
    assert generator_states() == before


@pytest.mark.parametrize("model", UNSUPPORTED)
def test_the_others_say_what_they_need(model):
    with pytest.raises(recbole_poi.InputError, match=f"{model} cannot run here: it .*needs"):
        recbole_poi.run(model)


def test_repeatnet_equals_recboles_and_trains_on_true_targets():
    built, task = tiny("RepeatNet", shuffle=False)
    batch = next(iter(TrainLoader(built.batcher)))
    assert torch.equal(batch["item_id"], task.queries("train").targets.place[:256])
    model, window = built.model, (batch["item_id_list"], batch["item_length"])
    stock = RepeatNet(built.config, built.view).eval()
    stock.load_state_dict(model.state_dict())
    assert_same_with_gradients(model(*window), stock(*window), list(model.parameters()), list(stock.parameters()))


def test_bert4rec_survives_a_batch_with_nothing_masked():
    built, task = tiny("BERT4Rec")
    batch = built.batcher.for_training(task.queries("train")[torch.tensor([0])], torch.tensor([0]))
    assert built.model.calculate_loss(batch) == 0


def test_fearec_ends_when_all_rows_of_a_target_share_their_window():
    built, task = tiny("FEARec", tiny_city(planted=True), MAX_ITEM_LIST_LENGTH=4)
    assert all(len(rows) <= 4 for rows in built.model.same_item_index.values())
    assert (
        built.model.calculate_loss(
            built.batcher.for_training(task.queries("train")[torch.arange(20)], torch.arange(20))
        )
        > 0
    )


def test_shan_is_scored_on_the_windows_that_it_trains_on():
    built, task = tiny("SHAN", reg_weight=[0, 0])
    queries = task.queries("train")[torch.arange(10)]
    batch = built.batcher.interaction(queries)
    logits = built.model.full_sort_predict(batch)
    assert built.model.calculate_loss(batch).item() == pytest.approx(
        torch.nn.functional.cross_entropy(logits, batch["item_id"]).item()
    )
    assert torch.equal(logits[:, 1:], scores_of(built, queries))
