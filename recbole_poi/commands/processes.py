"""Runs side by side on this machine, each in a process of its own."""

import logging
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import joblib
import psutil
from joblib.externals import loky

from recbole_poi.commands.request import Report, RunRequest
from recbole_poi.commands.worker import start_worker
from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task
from recbole_poi.logs import logging_to
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import Settings

# What a run of our models needs at most: torch and the model, and the data.
_BYTES_PER_RUN, _BYTES_PER_CHECKIN = 1_000_000_000, 500
_CGROUP = Path("/sys/fs/cgroup")

logger = logging.getLogger(__name__)

_tasks: dict[tuple[str, str], Task] = {}  # in a worker: the latest, whose baselines it has measured


def affordable_jobs(threads: int, checkins: int) -> int:
    """As many runs at once as the cores and the free memory allow."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container may have less than its machine
        free = min(free, int((_CGROUP / "memory.max").read_text()) - psutil.Process().memory_info().rss)
    return max(1, min(joblib.cpu_count() // threads, free // (_BYTES_PER_RUN + _BYTES_PER_CHECKIN * checkins)))


class Processes:
    """loky starts them without running the caller's script again, so that needs no `__main__` guard."""

    def __init__(self, jobs: int) -> None:
        # loky replaces a worker whose memory has grown between two runs, as ours does, and calls that a leak.
        self._quiet = ExitStack()
        self._quiet.enter_context(catch_warnings())
        filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        self._pool = loky.ProcessPoolExecutor(jobs, initializer=start_worker, initargs=(os.getpid(),))

    def submit(self, request: RunRequest, restart: bool) -> Callable[[], Report]:
        """Returns what waits for the run."""
        task = request.task
        arguments = request.settings, request.pickled_model(), task.city, task.fingerprint
        work = (_work, *arguments, request.folder.path, restart, request.test)
        try:
            future = self._pool.submit(*work)
        except BrokenExecutor:
            return lambda: _received(_alone(work))

        def wait() -> Report:
            try:
                return _received(future.result())
            except BrokenExecutor:  # one process has died, and taken the others with it
                return _received(_alone(work))

        return wait

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._quiet.close()


def _alone(work: tuple[Any, ...]) -> tuple[Report, list[str]]:
    processes = Processes(1)
    try:
        return processes._pool.submit(*work).result()
    except BrokenExecutor:
        raise MemoryError("its process died, also when it ran alone") from None
    finally:
        processes.close()


def _received(sent: tuple[Report, list[str]]) -> Report:
    report, warnings = sent
    for warning in warnings:
        logger.warning("%s", warning)
    return report


def _work(
    settings: Settings, model: bytes, city: City, fingerprint: str, folder: Path, restart: bool, test: bool
) -> tuple[Report, list[str]]:
    """In a worker. Returns the warnings too."""
    if (key := (fingerprint, repr([settings["history_scope"], city.record]))) not in _tasks:
        _tasks.clear()
        _tasks[key] = Task(city, settings["history_scope"])
    warnings = BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    with logging_to(warnings):
        run = ModelRun(settings | {"show_progress": False}, _tasks[key], model=pickle.loads(model))
        run.shared_machine = True
        return run.execute(RunFolder(folder), restart, test), [record.getMessage() for record in warnings.buffer]
