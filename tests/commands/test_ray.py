"""A two-node Ray cluster, inside a network namespace that has only loopback. Run as a script, this is its driver."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import recbole_poi

ROOT = Path(__file__).parents[2]
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def work(asked, output, **more):
    example = f"{shutil.copytree(ROOT / 'docs/example', 'own', dirs_exist_ok=True)}/last_places.py:LastPlaces"
    Path("space").write_text("embedding_size choice [2,4,8]\n")
    comparison = recbole_poi.compare(["HabitRec", example], **asked, seeds=[1, 2], output=f"{output}/compare", **more)
    tuning = recbole_poi.tune(example, **asked, params_file="space", output=f"{output}/tune", **more)
    return [entry.outcome["test"]["mrr"] for entry in comparison.entries] + [
        *tuning.trials["valid_mrr"],
        tuning.best["test"]["mrr"],
    ]


def test_a_cluster_gives_the_figures_of_one_machine(town):
    if (
        not find_spec("ray")
        or not shutil.which("unshare")
        or subprocess.run([*ISOLATED, "true"], check=False).returncode
    ):
        pytest.skip("needs Ray, and a network namespace")
    asked = town | {"epochs": 1}
    Path("sitecustomize.py").write_text("import atexit, gc; gc.disable(); atexit.register(gc.freeze)")  # for speed
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
    environment["PYTHONPATH"] = f"{ROOT}:{Path.cwd()}"
    environment["HOME"] = str(Path.cwd())  # Ray keeps a token there
    subprocess.run([*ISOLATED, sys.executable, __file__, json.dumps(asked)], env=environment, check=True, timeout=240)
    found = json.loads(Path("found.json").read_text())
    assert found["figures"] == pytest.approx(work(asked, "local"), abs=1e-3)
    assert found["nodes used"] == 2
    assert len(recbole_poi.load(next(Path("cluster/compare/runs").glob("HabitRec-*"))).recommend("u1")) == 10


if __name__ == "__main__":
    import ray
    from ray.cluster_utils import Cluster

    from recbole_poi.report import pages

    pages.row_groups = lambda _: []  # no plots
    cluster = Cluster()
    try:
        for head in ({"include_dashboard": False}, {}):
            cluster.add_node(num_cpus=1, object_store_memory=100 << 20, node_ip_address="127.0.0.1", **head)
        figures = work(json.loads(sys.argv[1]), "cluster", ray_address=cluster.address)
        logs = [path.read_text() for path in Path("cluster").glob("*/runs/*/run.log")]
        nodes = {line.split()[-1] for log in logs for line in log.splitlines() if "Ray node" in line}
        Path("found.json").write_text(json.dumps({"figures": figures, "nodes used": len(nodes)}))
    finally:
        ray.shutdown()
        cluster.shutdown()
