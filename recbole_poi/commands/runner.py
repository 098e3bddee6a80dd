"""Carrying out many runs, here or on a Ray cluster, and reusing those that are already on disk."""

import hashlib
import io
import json
import logging
import os
import sys
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError, in_words, out_of_memory
from recbole_poi.models import registry
from recbole_poi.runs.folder import MANIFEST, RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import INCIDENTAL, Settings

Outcome = dict[str, Any] | Exception

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRequest:
    """A run to carry out. Its folder is named for its settings, data and code, so the same order finds it."""

    settings: Settings
    model: registry.Model
    task: Task
    root: Path
    test: bool = True

    @cached_property
    def folder(self) -> RunFolder:
        essential = {key: value for key, value in self.settings.items() if key not in INCIDENTAL}
        parts = [essential, self.task.fingerprint, self.model.code]
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode())
        return RunFolder(self.root / "{model}-{dataset}-{seed}-{0}".format(digest.hexdigest()[:10], **self.settings))


class Runner:
    def __init__(self, ray_address: str | None = None, overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self.ray: Any = _connect(ray_address) if ray_address else None
        self._replaced: set[Path] = set()

    @property
    def slots(self) -> int:
        """How many runs go at once."""
        return 1 if self.ray is None else max(1, int(self.ray.cluster_resources().get(self._unit, 1) // self._share))

    def carry_out(self, orders: Iterable[RunRequest]) -> Iterator[Outcome]:
        """Each order's result, or what stopped it, in order."""
        if self.ray is None:
            yield from (self._attempt(order, self._here) for order in orders)
            return
        cities: dict[str, Any] = {}
        sent: dict[Path, Any] = {}
        orders = list(orders)
        for order in orders:
            folder = order.folder
            if folder.path not in sent and self._starts_afresh(order):
                if order.task.fingerprint not in cities:
                    cities[order.task.fingerprint] = self.ray.put(order.task.city)
                sent[folder.path] = self._send(order, cities[order.task.fingerprint])

        def receive(order: RunRequest) -> dict[str, Any]:
            if (reference := sent.pop(order.folder.path, None)) is None:
                return self._here(order)
            report, archive = self.ray.get(reference)
            _unpack(archive, order.folder)
            return report

        yield from (self._attempt(order, receive) for order in orders)

    def _starts_afresh(self, order: RunRequest) -> bool:
        folder = order.folder
        if self.overwrite and folder.path not in self._replaced:
            self._replaced.add(folder.path)
            return True
        usable = folder.newest.holds(order.settings, order.task, order.model.code)
        if folder.started and not usable:
            logger.warning("The run in %s is damaged or another's, so it is trained again.", folder.path)
        return not usable

    def _here(self, order: RunRequest) -> dict[str, Any]:
        folder = order.folder
        folder.settle()
        afresh = self._starts_afresh(order)
        if not afresh and folder.newest.finished:
            logger.info("Reusing %s", folder.path)
            return folder.result()
        return ModelRun(order.settings, order.task, model=order.model).execute(folder, restart=afresh, test=order.test)

    @staticmethod
    def _attempt(order: RunRequest, work: Any) -> Outcome:
        try:
            return work(order)
        except Exception as error:  # one model's failure must not cost the others their results
            cause = getattr(error, "cause", None) or error  # Ray wraps it
            words = in_words(cause)
            logger.error("%s failed: %s", order.settings["model"], words or cause, exc_info=not words)
            return MemoryError(words) if out_of_memory(cause) else cause

    @property
    def _unit(self) -> str:
        return "GPU" if self.ray.cluster_resources().get("GPU") else "CPU"

    @property
    def _share(self) -> float:
        """A run takes one GPU or, in a cluster without any, up to four cores."""
        cores = [node["Resources"]["CPU"] for node in self.ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
        return 1 if self._unit == "GPU" else min([4, *cores])

    def _send(self, order: RunRequest, city: Any) -> Any:
        model = order.model
        own = model.name not in registry.BUILT_IN
        if own and model.cls.__module__ != "__main__":  # workers do not have its file
            self.ray.cloudpickle.register_pickle_by_value(sys.modules[model.cls.__module__])
        needs = {"num_gpus": 1} if self._unit == "GPU" else {"num_cpus": self._share}
        settings = order.settings | {"show_progress": False, "gpu_id": "0"}
        return self.ray.remote(**needs)(_work).remote(settings, city, order.test, model if own else None)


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


def _work(settings: Settings, city: City, test: bool, model: registry.Model | None) -> tuple[dict[str, Any], bytes]:
    """On a worker: the data comes in and the run folder goes back through Ray, so no disk is shared."""
    import ray

    archive = io.BytesIO()
    with TemporaryDirectory() as scratch, zipfile.ZipFile(archive, "w") as packed:
        report = ModelRun(settings, Task(city, settings["history_scope"]), model=model).execute(
            RunFolder(scratch), restart=True, test=test
        )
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
