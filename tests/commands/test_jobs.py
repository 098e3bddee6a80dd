"""Runs side by side, and the threads of each."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from helpers import tiny

import recbole_poi
from recbole_poi import InputError
from recbole_poi.commands import processes, runner
from recbole_poi.training import threads
from recbole_poi.training.trainer import POITrainer

ROOT = Path(__file__).parents[2]
EXAMPLE = f"{ROOT / 'docs/example/last_places.py'}:LastPlaces"

SCRIPT = """
import gc, os, sys, time, recbole_poi
gc.disable()
sys.path.append({example!r})
from last_places import LastPlaces

with open("started", "a") as file:
    file.write("once")


class Mine(LastPlaces):
    def prepare(self, dataset):
        print("noise", flush=True)
        open(f"pid-{{os.getpid()}}", "w").close()
        time.sleep(90)


recbole_poi.register(Mine, {example!r} + "/LastPlaces.yaml")
recbole_poi.compare("Mine", **{town!r}, seeds=[1, 2], epochs=1, jobs=2)
"""


def workers():
    return [int(path.name[4:]) for path in Path().glob("pid-*")]


def test_jobs_change_no_figure_and_no_bayes_trial(town):
    Path("space").write_text("embedding_size quniform 2,16,2\nlearning_rate loguniform -6,-2\n")
    asked = town | {"params_file": "space", "algo": "bayes", "max_evals": 10, "epochs": 1}
    alone, together = (recbole_poi.tune(EXAMPLE, **asked, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(together.trials, alone.trials, check_exact=True)
    assert (together.best["test"], together.best["threads"]) == (alone.best["test"], 1)
    assert not [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


def test_workers_need_no_main_guard_keep_off_stdout_and_do_not_outlive_a_killed_parent(town):
    def alive():
        return [pid for pid in workers() if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.1)
        return condition()

    Path("script.py").write_text(SCRIPT.format(town=town, example=str(ROOT / "docs/example")))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True, env=environment) as script:
        started = wait_for(alive)
        script.kill()
        assert started and script.pid not in workers()
        assert wait_for(lambda: not alive())
        assert (script.stdout.read(), Path("started").read_text()) == ("", "once")


def test_jobs_follow_the_cores_and_the_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(processes.joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(processes, "_CGROUP", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 40 * 10**9}))
    asked = [(1, 100_000), (4, 100_000), (1, 8_000_000), (32, 100)]
    assert [processes.affordable_jobs(*each) for each in asked] == [16, 4, 8, 1]
    (tmp_path / "memory.max").write_text("1000\n")
    assert processes.affordable_jobs(1, 100) == 1


def test_only_enough_training_starts_processes(town, monkeypatch):
    started = []
    monkeypatch.setattr(runner, "affordable_jobs", lambda *_: started.append(None) or 1)
    recbole_poi.compare(EXAMPLE, **town, seeds=[1, 2], epochs=1)
    monkeypatch.setattr(runner, "_WORTH_PROCESSES", 100)
    recbole_poi.compare("Popular,UserMarkov", **town)
    assert not started
    recbole_poi.compare(EXAMPLE, **town, seeds=[1, 2], epochs=1)
    assert started


@pytest.mark.parametrize("flag", [{"jobs": 0}, {"jobs": "many"}, {"threads": 0}, {"jobs": 2, "ray_address": "x"}])
def test_bad_counts_are_refused(town, flag):
    with pytest.raises(InputError, match=f"--{next(iter(flag))}"):
        recbole_poi.compare("Popular", **town, **flag)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [({}, 1), ({"train_batch_size": 40_000}, 3), ({"train_batch_size": 400_000}, 6), ({"threads": 12}, 12)],
)
def test_threads_follow_the_work(asked, expected, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 6)
    assert POITrainer.of(tiny("GSBPL", **asked)[0]).threads == expected


def test_a_run_trains_and_ranks_on_its_threads_and_puts_the_hosts_back(town, monkeypatch):
    seen, before, model = set(), torch.get_num_threads(), recbole_poi.models.registry.find(EXAMPLE).cls
    scores = model.scores
    monkeypatch.setattr(model, "scores", lambda *args: seen.add(torch.get_num_threads()) or scores(*args))
    assert recbole_poi.run(EXAMPLE, **town, epochs=1, threads=3)["threads"] == 3
    assert (seen, torch.get_num_threads()) == ({3}, before)


def test_local_classes_go_to_workers_a_dying_run_costs_only_itself_and_one_that_cannot_go_runs_here(town, caplog):
    class Local(recbole_poi.get_model("GRU4Rec")):
        def calculate_loss(self, interaction):
            Path(f"pid-{os.getpid()}").touch()
            return super().calculate_loss(interaction)

    class Dying(Local):
        def calculate_loss(self, interaction):
            os._exit(9)

    locked = type("Locked", (Local,), {"lock": threading.Lock()})
    asked = town | {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 5, "valid_metric": "Acc@1"}
    found = recbole_poi.compare([Local, Dying, locked], **asked, jobs=2)
    elsewhere, died, here = (entry.outcome for entry in found.entries)
    assert elsewhere["test"] == here["test"]
    assert "its process died" in str(died)
    assert len(workers()) > 1 and os.getpid() in workers()
    assert "Locked cannot go to another process" in caplog.text
    assert "CPU × 1, shared" in str(found)
