"""Runs on a Ray cluster. The data goes out and the run folder comes back through Ray, so no disk is shared."""

import io
import logging
import os
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_poi.commands.request import Report, RunRequest
from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.runs.folder import MANIFEST, RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import Settings

logger = logging.getLogger(__name__)


class RayCluster:
    def __init__(self, address: str) -> None:
        self._ray = _connect(address)
        self._cities: dict[str, Any] = {}

    def submit(self, request: RunRequest) -> Callable[[], Report]:
        """A run takes one GPU or, in a cluster without any, a core for each thread. Returns what waits for it."""
        ray, task, threads = self._ray, request.task, request.settings["threads"]
        if task.fingerprint not in self._cities:
            self._cities[task.fingerprint] = ray.put(task.city)
        most_cores = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        needs = {"num_gpus": 1} if ray.cluster_resources().get("GPU") else {"num_cpus": min(threads, most_cores or 1)}
        settings = request.settings | {"show_progress": False, "gpu_id": "0"}
        work = ray.remote(**needs)(_work)
        reference = work.remote(settings, self._cities[task.fingerprint], request.test, request.pickled_model())

        def wait() -> Report:
            try:
                report, archive = ray.get(reference)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            _unpack(archive, request.folder)
            return report

        return wait


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError('--ray_address needs Ray. Install the package with its extra: pip install ".[ray]".') from None
    try:
        ray.init(address, ignore_reinit_error=True, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {address} ({error}). Start one with `ray start --head`."
        ) from None
    return ray


def _work(settings: Settings, city: City, test: bool, model: bytes) -> tuple[Report, bytes]:
    import ray

    archive = io.BytesIO()
    with TemporaryDirectory() as scratch, zipfile.ZipFile(archive, "w") as packed:
        run = ModelRun(settings, Task(city, settings["history_scope"]), model=pickle.loads(model))
        run.shared_machine = True
        report = run.execute(RunFolder(scratch), restart=True, test=test)
        with RunFolder(scratch).logging():
            logger.info("Ran on Ray node %s", ray.get_runtime_context().get_node_id())
        for path in Path(scratch).rglob("*"):
            packed.write(path, path.relative_to(scratch))
    return report, archive.getvalue()


def _unpack(archive: bytes, folder: RunFolder) -> None:
    draft = folder.new_draft()
    with zipfile.ZipFile(io.BytesIO(archive)) as packed:
        for entry in sorted(packed.infolist(), key=lambda entry: entry.filename == MANIFEST):  # the manifest last
            if not entry.is_dir():
                Path(packed.extract(entry, draft.path)).chmod(0o600)
    folder.settle()
