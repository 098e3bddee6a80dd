"""The library leaves the process that it runs in alone."""

import os
import random
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import generator_states

import recbole_poi
from recbole_poi.host import ZerosForRandom

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("model", ["S2GRec", "SINE", f"{ROOT / 'docs/example/last_places.py'}:LastPlaces"])
def test_running_and_loading_put_the_generators_back(town, model):
    before = generator_states()
    folder = recbole_poi.run(model, **town, epochs=1).folder
    recbole_poi.load(folder, model).recommend("u1")
    recbole_poi.evaluate(folder, model)
    assert generator_states() == before


@pytest.mark.parametrize("model", ["GSBPL", "FEARec", "RepeatNet", "SASRecF"])
def test_another_thread_would_see_no_change_at_any_moment_of_loading_and_ranking(town, model):
    from recbole.model.sequential_recommender import repeatnet
    from recbole.trainer import trainer

    def shared():
        return sys.stdout, len(vars(np)), repeatnet.build_map, trainer.get_tensorboard, torch.initial_seed()

    def watch(frame, event, argument):
        if event == "call" and "recbole" in frame.f_code.co_filename:
            seen.add((*shared(), random.getstate()[1][:4]))

    folder, seen = recbole_poi.run(model, **town, epochs=1, MAX_ITEM_LIST_LENGTH=5).folder, set()
    torch.manual_seed(7)
    expected = (*shared(), random.getstate()[1][:4])
    sys.setprofile(watch)
    try:
        recbole_poi.evaluate(folder, use_gpu=False)
    finally:
        sys.setprofile(None)
    assert seen == {expected}


def test_the_hosts_yaml_reads_as_it_did(town):
    rules = deepcopy(yaml.FullLoader.yaml_implicit_resolvers)
    recbole_poi.run("Popular", **town)
    assert yaml.FullLoader.yaml_implicit_resolvers == rules


def test_zeros_for_random_draws_nothing():
    before = generator_states()
    with ZerosForRandom():
        layers = torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.GRU(2, 2), torch.nn.Embedding(4, 2)])
    assert not any(weight.any() for weight in layers.parameters())
    assert generator_states() == before


def test_torchs_switches_are_as_the_host_set_them(town):
    script = f"""
import gc; gc.disable()
import torch, recbole_poi
torch.backends.cuda.matmul.fp32_precision = "tf32"
switches = lambda: [torch.backends.cuda.matmul.fp32_precision, torch.is_anomaly_enabled()]
before = switches()
recbole_poi.run("GRU4Rec", **{town!r}, epochs=1, MAX_ITEM_LIST_LENGTH=5)
assert switches() == before, (switches(), before)
x = torch.randn(256, 256)
assert torch.allclose(x @ x, (x.double() @ x.double()).float(), atol=1e-3)
gc.freeze()
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
