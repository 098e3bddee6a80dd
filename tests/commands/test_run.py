import errno
import gc
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_poi
from recbole_poi import InputError
from recbole_poi.files import sha256
from recbole_poi.runs.folder import exclusive
from recbole_poi.training.trainer import POITrainer

ROOT = Path(__file__).parents[2]
SMALL = {"embedding_size": 8, "n_heads": 2, "train_batch_size": 256}


def test_the_main_job_prints_a_table_and_writes_only_its_two_folders():
    command = [sys.executable, ROOT / "run_recbole_poi.py", "--epochs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "torch.jit" not in done.stderr
    out = done.stdout
    assert out.startswith("GSBPL on demo (synthetic data)")
    assert all(word in out for word in ("UserFrequency", "UserMarkov", "test_revisit", "test_new", "epoch limit"))
    assert {path.name for path in Path().iterdir()} == {"dataset_atomic", "runs"}
    assert list(Path("runs").glob("*/tensorboard/events.*"))
    assert "\x1b" not in next(Path("runs").glob("*/run.log")).read_text()


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from recbole_poi.cli import arguments; print({'torch', 'pandas', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout == "set()\n"


def test_test_figures_follow_from_the_ranks(town):
    result = recbole_poi.run("GSBPL", **town, **SMALL, epochs=2, output="run")
    assert json.loads(Path("run/result.json").read_text()) == result
    ranks = pd.read_csv("run/ranks.csv")
    assert list(ranks)[:6] == ["user_id", "timestamp", "item_id", "rank", "revisit", "target_id"]
    assert len(ranks) == result["counts"]["test"] == 60
    for name, rank in (("test", ranks["rank"]), ("test_revisit", ranks["rank"][ranks["revisit"] == 1])):
        expected = {f"recall@{k}": (rank <= k).mean() for k in (1, 5, 10)} | {"mrr": (1 / rank).mean()}
        expected |= {f"ndcg@{k}": ((rank <= k) / np.log2(rank + 1)).mean() for k in (5, 10)}
        assert result[name] == pytest.approx(expected)


def test_training_stops_after_three_epochs_without_a_gain_and_keeps_the_best(town):
    flat = recbole_poi.run("GSBPL", **town, **SMALL, learning_rate=1e-12)
    assert (len(flat["seconds"]["epochs"]), flat["best_epoch"], flat["hit_epoch_limit"]) == (4, 1, False)
    result = recbole_poi.run("HabitRec", **town, learning_rate=0.05, learning_rate_decay=1, epochs=30, eval_step=1)
    curve = [point["ndcg@10"] for point in result["curve"]]
    assert len(curve) == result["best_epoch"] + 3
    assert (
        recbole_poi.evaluate(result.folder, use_gpu=False)["valid"]["ndcg@10"]
        == max(curve)
        == result["valid"]["ndcg@10"]
    )


def test_evaluating_builds_no_optimiser(stored, monkeypatch):
    monkeypatch.delattr(torch.optim.Optimizer, "add_param_group")
    assert recbole_poi.evaluate(stored / "HabitRec", use_gpu=False)["parameters"] > 0


@pytest.mark.parametrize(("epochs", "evaluated"), [(1, [1]), (4, [2, 4]), (5, [2, 4, 5])])
def test_the_last_epoch_is_evaluated_whatever_the_step(town, epochs, evaluated):
    result = recbole_poi.run("GSBPL", **town, **SMALL, epochs=epochs, eval_step=2)
    assert [point["epoch"] for point in result["curve"]] == evaluated


def test_a_nan_loss_stops_the_run(cli, town):
    status, out, err = cli("run", **town, **SMALL, learner="sgd", learning_rate=1e30)
    assert (status, out) == (2, "")
    assert "turned NaN" in err


def test_target_time_and_sampling_are_labelled(cli, town):
    _, out, err = cli("run", **town, model="Popular", target_time=True, eval_args="{mode: uni20}")
    assert "target_time" in out.splitlines()[0]
    assert "sampled evaluation" in out.splitlines()[0]
    assert "Popular cannot use the target's time" in out
    assert "Popular cannot use the target's time" in err


def test_a_finished_run_is_replaced_only_with_overwrite(town):
    first = recbole_poi.run("Popular", **town, output="run")
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        recbole_poi.run("UserMarkov", **town, output="run")
    with pytest.raises(InputError, match="has model=Popular"):
        recbole_poi.run("UserMarkov", **town, output="run", resume=True)
    assert recbole_poi.run(output="run", resume=True) == first
    assert recbole_poi.run("UserMarkov", **town, output="run", overwrite=True)["model"] == "UserMarkov"
    assert Path("run/notes.txt").exists()


def test_two_runs_never_share_a_folder(town):
    assert len({recbole_poi.run("Popular", **town).folder for _ in range(3)}) == 3
    with exclusive(Path("run")), pytest.raises(InputError, match="Another process"):
        recbole_poi.run("Popular", **town, output="run")


def weights(folder, name="weights.npz"):
    return {key: value.tolist() for key, value in np.load(Path(folder, name)).items()}


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "GSBPL", **SMALL, "loss_type": "BPR"},
        {"model": "S2GRec", **SMALL, "sampled_softmax_above": 0},
        {"model": "HabitRec"},
        {"model": "BERT4Rec", "MAX_ITEM_LIST_LENGTH": 5},
    ],
    ids=lambda asked: asked["model"],
)
def test_resuming_after_each_interruption_ends_as_an_unbroken_run(town, asked, monkeypatch):
    asked = town | asked | {"epochs": 3, "refit": True, "train_batch_size": 256}
    unbroken = recbole_poi.run(**asked, output="unbroken")
    step, steps = POITrainer.step, []

    def interrupted(self, batch):
        steps.append(None)
        if len(steps) % 5 == 0:
            raise KeyboardInterrupt
        return step(self, batch)

    monkeypatch.setattr(POITrainer, "step", interrupted)
    for _ in range(10):
        try:
            resumed = recbole_poi.run(**asked, output="broken", resume=True)
            break
        except KeyboardInterrupt:
            torch.rand(3)
    assert len(steps) > 5
    assert (resumed["test"], resumed["curve"]) == (unbroken["test"], unbroken["curve"])
    assert weights("broken", "refit_weights.npz") == weights("unbroken", "refit_weights.npz") != weights("unbroken")


def test_resuming_after_a_kill(town):
    asked = town | SMALL | {"epochs": 12, "stopping_step": 12}
    flags = [f"--{key}={value}" for key, value in asked.items()]
    with subprocess.Popen([sys.executable, ROOT / "run_recbole_poi.py", "--output=run", *flags]) as process:
        while not Path("run/checkpoint.npz").exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(InputError, match="has not finished"):
        recbole_poi.load("run")
    assert recbole_poi.run(output="run", resume=True)["curve"] == recbole_poi.run(**asked)["curve"]


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, town, monkeypatch):
    savez = np.savez

    def fill_up(file, **arrays):
        if Path("run/checkpoint.npz").exists():
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **arrays)

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_up)
        status, _, err = cli("run", **town, **SMALL, epochs=3, output="run")
    assert (status, "No space left" in err) == (2, True)
    assert "Resuming after 1 finished" in cli("run", resume=True, output="run")[2]


@pytest.fixture
def stored():
    return Path(shutil.copytree(ROOT / "tests/stored/run_v1", "moved"))


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "S2GRec-deep", "HabitRec"])
def test_a_run_of_format_1_gives_its_figures_and_scores_without_its_data_set(stored, model):
    kept = json.loads((stored / model / "result.json").read_text())
    found = recbole_poi.evaluate(stored / model, use_gpu=False)
    assert all(found[table] == pytest.approx(kept[table]) for table in ("valid", "test", "test_new"))
    ranked = recbole_poi.load(stored / model, use_gpu=False).recommend("u1", top=5, min_visitors=0)
    scores = json.loads((stored / "scores.json").read_text())[model]
    assert ranked.set_index("place")["score"].to_dict() == pytest.approx(scores, abs=1e-5)


def test_an_unfinished_run_of_format_1_resumes_with_its_own_settings_and_data(stored):
    result = recbole_poi.run(output=stored / "unfinished", resume=True)
    assert [point["epoch"] for point in result["curve"]] == [1, 2, 3]
    assert result["fingerprint"] == json.loads((stored / "GSBPL/result.json").read_text())["fingerprint"]
    assert recbole_poi.load(result.folder).config["embedding_size"] == 4


def test_atomic_files_of_format_1_give_the_stored_runs_data(stored):
    result = recbole_poi.run("Popular", "village", data_path=ROOT / "tests/stored/atomic_v1")
    assert result["counts"] == json.loads((stored / "GSBPL/result.json").read_text())["counts"]


@pytest.mark.parametrize(
    "name", ["run.json", "settings.yaml", "checkins.parquet", "places.parquet", "weights.npz", "result.json"]
)
def test_a_damaged_file_is_named(stored, name):
    path = stored / "GSBPL" / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is missing, damaged"):
        recbole_poi.evaluate(path.parent)


def reseal(folder, **changes):
    manifest = json.loads((folder / "run.json").read_text())
    manifest["files"] = {name: sha256(folder / name) for name in manifest["files"]}
    (folder / "run.json").write_text(json.dumps(manifest | changes))


def test_a_newer_format_is_refused(stored):
    reseal(stored / "GSBPL", format_version=99)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        recbole_poi.load(stored / "GSBPL")


def test_loading_unpickles_nothing_and_imports_nothing(stored):
    np.savez(stored / "GSBPL/weights.npz", output=np.array([{}], dtype=object))
    Path("code.py").write_text("open('ran', 'w')")
    (path := stored / "S2GRec/settings.yaml").write_text(
        path.read_text().replace("model: S2GRec", "model: code.py:Model")
    )
    for model in ("GSBPL", "S2GRec"):
        reseal(stored / model)
        with pytest.raises(InputError, match="damaged"):
            recbole_poi.load(stored / model)
    assert not Path("ran").exists()


def test_the_command_goes_on_collecting_garbage_after_its_imports(cli):
    gc.unfreeze()
    assert cli("models")[0] == 0
    assert gc.get_freeze_count() and gc.isenabled()
