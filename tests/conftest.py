import os
from pathlib import Path
from typing import ForwardRef, evaluate_forward_ref

import pytest

import recbole_poi
from recbole_poi.cli import main
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.own_process import never_collected

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with never_collected():
        return (yield)


@pytest.fixture(autouse=True)
def pictures_only_where_marked(request, monkeypatch):
    """A report's plots take far longer than a small study."""
    if not request.node.get_closest_marker("pictures"):
        monkeypatch.setattr("recbole_poi.report.pages.row_groups", lambda _: [])
        monkeypatch.setattr("recbole_poi.report.pages.sweep_figures", lambda *_: [])


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    """That guards against a power cut, which no test makes."""
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public check-ins, which are not ours to ship."""
    if not (folder := os.environ.get("RECBOLE_POI_DATA")):
        pytest.skip("RECBOLE_POI_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def town_table():
    return synthetic_city(users=20, places=60, checkins=600)


@pytest.fixture(scope="session")
def town(tmp_path_factory, town_table):
    """Settings that name a small converted city."""
    folder = tmp_path_factory.mktemp("data")
    recbole_poi.convert(town_table, "town", folder)
    return {
        "dataset": "town",
        "data_path": str(folder),
        "protocol": "per_user",
        "show_progress": False,
        "use_gpu": False,
    }


@pytest.fixture
def pyg_layers(monkeypatch):
    """PyG 2.8's layers read their own type hints through a private function that Python 3.15 has changed."""

    def evaluate(hint, names):
        return evaluate_forward_ref(ForwardRef(hint), globals=names) if isinstance(hint, str) else hint

    monkeypatch.setattr("torch_geometric.inspector.eval_type", evaluate)


@pytest.fixture
def cli(capsys):
    """Runs the command. Returns its status, stdout and stderr."""

    def call(*words, **flags):
        status = main([*map(str, words), *(f"--{key}={value}" for key, value in flags.items())])
        return status, *capsys.readouterr()

    return call
