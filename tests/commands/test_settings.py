import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import tiny

from recbole_poi.files import PROPERTIES
from recbole_poi.models.resolve import resolve
from recbole_poi.settings.merge import merge, user_settings
from recbole_poi.settings.text import parse_value


def test_precedence_and_nested_merging():
    Path("a.yaml").write_text("epochs: 4\nlearning_rate: 1e-4\nseed: 1\ntrain_neg_sample_args: {sample_num: 5}\n")
    Path("b.yaml").write_text("seed: 2\nitem_inter_num_interval: [10,20]\n")
    settings = resolve(user_settings("a.yaml b.yaml", {"model": "sasrec", "epochs": "7"}))
    assert [settings[key] for key in ("model", "epochs", "learning_rate", "seed", "n_heads")] == [
        "SASRec",
        7,
        1e-4,
        2,
        2,
    ]
    assert settings["train_neg_sample_args"].items() >= {"sample_num": 5, "distribution": "uniform"}.items()
    assert settings["item_inter_num_interval"] == "[10,20]"
    assert resolve(settings) == settings


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2012/12", "2012/12"),
        ("exit()", "exit()"),
        ("[10,inf)", "[10,inf)"),
        ("1e-3", 0.001),
        ("None", None),
        ("{'RS':[8,1,1]}", {"RS": [8, 1, 1]}),
    ],
)
def test_text_is_parsed_and_never_evaluated(text, value):
    assert parse_value(text) == value


def test_recboles_config_reads_no_arguments_and_changes_no_globals(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["x", "--epochs=99"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    config = tiny("Popular", epochs=2)[0].config
    assert (config["epochs"], config["device"].type, os.environ["CUDA_VISIBLE_DEVICES"]) == (2, "cpu", "3")
    assert "float" not in vars(np)


@pytest.mark.parametrize("path", sorted((PROPERTIES / "paper").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_papers_settings_apply_from_any_folder(path):
    asked = user_settings(f"properties/paper/{path.name}", {"model": path.stem.split("-")[0]})
    assert merge(resolved := resolve(asked), asked) == resolved


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model": "GSBLP"}, "Did you mean 'GSBPL'"),
        ({"dataset": "twon"}, "Did you mean 'town'"),
        ({"dataset": "../up"}, "cannot name a data set"),
        ({"epohcs": 3}, "Did you mean 'epochs'"),
        ({"tau": 0.8}, "Unknown setting 'tau'"),
        ({"normalize_all": True}, "normalize_all=True cannot be honoured"),
        ({"epochs": 0}, "--epochs=0 is not allowed"),
        ({"popularity_share": 2}, "less than or equal to 1"),
        ({"learning_rate": "fast"}, "valid number"),
        ({"model": "SASRec", "n_heads": 7}, "cannot be built with --n_heads=7"),
        ({"model": "SASRec", "hidden_size": -1}, "hidden_size"),
        ({"model": "SASRec", "n_layers": 0}, "greater than 0"),
        ({"model": "TransRec", "train_neg_sample_args": None}, "needs negatives"),
        ({"model": "S3Rec", "pre_model_path": "a.pth"}, "both stages in one run"),
        ({"metrics": "GiniIndex", "topk": 1000}, "can list only"),
        ({"metrics": "Recal"}, "Did you mean 'recall'"),
        ({"valid_metric": "Hit@3"}, "valid_metric"),
        ({"eval_args": "{order: RO}"}, "train on the future"),
        ({"eval_args": "{split: {LS: test_only}}"}, "train, valid and test"),
        ({"eval_args": "{mode: uni100}"}, "needs over 100 places"),
        ({"history_scope": "train_and_trajectory"}, "needs --protocol=trajectory"),
        ({"user_inter_num_interval": "10"}, "Write an interval"),
        ({"user_inter_num_interval": "[1000,inf)"}, "leaves none"),
        ({"source": "missing.txt"}, "missing.txt does not exist"),
        ({"config_files": "missing.yaml"}, "missing.yaml"),
        ({"timezone": "UTC"}, "--source"),
        ({"resume": True}, "--resume needs --output"),
    ],
)
def test_a_mistake_gives_one_message_status_2_and_no_output(cli, town, flags, message):
    status, out, err = cli("run", **town | flags)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert list(Path().iterdir()) == []
