"""The whole replay path on a CPU, with a stand-in for what CUDA records."""

import logging
from pathlib import Path

import pytest
import torch
from helpers import tiny
from torch import nn

import recbole_poi
from recbole_poi import InputError, Needs, NextPlaceModel
from recbole_poi.batches import cutting, train_loader
from recbole_poi.batches.cutting import Capacities
from recbole_poi.batches.plan import Labels
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.models import registry, stock
from recbole_poi.models.gsbpl.model import GSBPL
from recbole_poi.training import replay
from recbole_poi.training.replayable import why_not_replayable

WITH_PLAN = f"{Path(__file__).parents[2] / 'docs/example/recent_places.py'}:RecentPlaces"


class Recording(nn.Module):
    """Like `make_graphed_callables`: it reads only the buffers that it was made with, and overwrites its result."""

    def __init__(self, module, buffers, allow_unused_input):
        super().__init__()
        assert module.training and allow_unused_input and not torch.is_anomaly_enabled()
        assert all(weight.grad is None for weight in module.parameters())
        self.module, self.buffers_, self.result, self.calls = module, buffers, None, 0

    def forward(self, *tensors):
        for buffer, tensor in zip(self.buffers_, tensors, strict=True):
            assert (buffer.shape, buffer.dtype) == (tensor.shape, tensor.dtype), "not the recorded shape"
            assert buffer.untyped_storage().nbytes() == buffer.nbytes, "writing here would spoil a later batch"
            buffer.copy_(tensor)
        if self.result is not None:
            self.result.detach().fill_(torch.nan)
        self.result, self.calls = self.module(*self.buffers_), self.calls + 1
        return self.result


@pytest.fixture
def recordings(monkeypatch):
    made = []

    def record(*args, **kwargs):
        made.append(Recording(*args, **kwargs))
        return made[-1]

    monkeypatch.setattr(replay, "can_replay_on", lambda device: True)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", record)
    monkeypatch.setattr(replay.gc, "collect", lambda: 0)  # slow, and only real recordings need it
    return made


def losses(result):
    return torch.tensor([epoch["loss"] for epoch in result["curve"]])


SMALL = {"embedding_size": 8, "dropout_prob": 0}
SAMPLED = {"sampled_softmax_above": 0, "softmax_samples": 8}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("GSBPL", SMALL | {"n_heads": 2, "clip_grad_norm": {"max_norm": 1}}),
        ("GSBPL", SMALL | SAMPLED),
        ("GSBPL", SMALL | {"loss_type": "BPR"}),
        ("S2GRec", SMALL | SAMPLED),
        ("S2GRec", SMALL | {"n_layers": 2, "MAX_ITEM_LIST_LENGTH": 6}),
        ("S2GRec", SMALL | {"use_graph_encodings": False}),
        ("HabitRec", SMALL | {"target_time": True, "id_dropout_prob": 0}),
        ("SASRec", {"MAX_ITEM_LIST_LENGTH": 5}),
        (WITH_PLAN, {}),
    ],
)
def test_replay_trains_the_model_that_eager_steps_do(model, settings, town, recordings):
    asked = town | settings | {"epochs": 2, "train_batch_size": 100, "matmul_precision": "highest", "learner": "sgd"}
    eager = recbole_poi.run(model, **asked, cuda_graphs=False)
    assert not recordings
    replayed = recbole_poi.run(model, **asked)
    assert (eager["cuda_graphs"], replayed["cuda_graphs"]) == (False, True)
    torch.testing.assert_close(losses(replayed), losses(eager), rtol=1e-4, atol=1e-5)
    steps = eager["counts"]["train"] // 100 + (model != "SASRec")  # the last windows are too few, and run eagerly
    assert sum(recording.calls for recording in recordings) == 2 * steps


def test_a_batch_that_outgrows_the_recording_gets_a_new_one(town, recordings, monkeypatch):
    monkeypatch.setattr(cutting, "_SPARE_SLOTS", 1)
    monkeypatch.setattr(cutting, "_HEADROOM", 1)
    monkeypatch.setitem(train_loader._CHUNK_BYTES, "cpu", 1)
    result = recbole_poi.run("HabitRec", **town, epochs=2, train_batch_size=50)
    steps = 2 * -(-result["counts"]["train"] // 50)
    assert 1 < len(recordings) < steps == sum(recording.calls for recording in recordings)


def obstacle(model, **settings):
    built, _ = tiny(model, **settings)
    loader = TrainLoader(built.batcher)
    loader.padding = Capacities()
    before = [weight.clone() for weight in built.model.parameters()]
    found = why_not_replayable(built.model, next(iter(loader)))
    assert all(map(torch.equal, built.model.parameters(), before, strict=True))
    return found


@pytest.mark.parametrize("model", registry.REPLAYED)
def test_what_is_replayed_by_default_passes_the_check(model):
    assert obstacle(model, MAX_ITEM_LIST_LENGTH=6) is None


@pytest.mark.parametrize("model", ["GCSAN", "HRM", "SHAN", "SRGNN", "TransRec"])
def test_what_is_known_to_fail_on_a_gpu_does_not(model):
    assert model not in stock.REPLAYABLE
    assert obstacle(model, MAX_ITEM_LIST_LENGTH=6)


class NotAsking(stock.model_class("GRU4Rec")):
    pass


class NotAskingEither(GSBPL):
    pass


class Asking(NotAsking):
    needs = Needs(replay=True)


class AskingInVain(Asking):
    def calculate_loss(self, interaction):
        return super().calculate_loss(interaction) * bool(interaction["item_length"].any())


@pytest.mark.parametrize(("model", "replayed"), [(NotAsking, 0), (NotAskingEither, 0), (Asking, 1), (AskingInVain, 0)])
def test_a_users_model_is_replayed_only_if_it_asks_and_passes(model, replayed, town, recordings, caplog):
    base = "GSBPL" if model is NotAskingEither else "GRU4Rec"
    Path("own.yaml").write_text(str(registry.find(base).defaults).replace("None", "~"))
    recbole_poi.register(model, "own.yaml")
    with caplog.at_level(logging.WARNING):
        result = recbole_poi.run(model.__name__, **town, epochs=1, MAX_ITEM_LIST_LENGTH=5)
    assert result["cuda_graphs"] == len(recordings) == replayed
    assert ("trains without replay" in caplog.text) == (model is AskingInVain)


def test_histories_have_no_fixed_shape_to_replay(town):
    recbole_poi.register(type("Ragged", (NextPlaceModel,), {"needs": Needs(replay=True)}))
    with pytest.raises(InputError, match="Make it a PlannedModel"):
        recbole_poi.run("Ragged", **town)


@pytest.mark.parametrize(
    ("model", "settings"),
    [("GSBPL", SAMPLED), ("S2GRec", {"n_layers": 2}), ("HabitRec", {"target_time": True}), (WITH_PLAN, {})],
)
def test_plans_and_networks_make_every_tensor_on_the_device_of_their_inputs(model, settings):
    """Here the inputs are on the CPU, and a tensor made without a device lands elsewhere."""
    built, task = tiny(model, **settings)
    queries = task.queries("train")[torch.arange(50)]
    histories = built.batcher.histories(queries, queries.begin, torch.arange(50) // 30)
    labels = Labels(queries.targets.place, torch.ones(50), None)
    with torch.device("meta"):
        plans = built.model.plan(histories, labels), built.model.plan(histories, None)
        results = [*plans[0].tensors(), *plans[1].tensors(), built.model(plans[1])]
    assert {tensor.device.type for tensor in results} == {"cpu"}
