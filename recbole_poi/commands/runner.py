"""Carrying out many runs, here, in other processes or on a cluster, and reusing those that are already on disk."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field

from recbole_poi.commands.processes import Processes, affordable_jobs
from recbole_poi.commands.ray_cluster import RayCluster
from recbole_poi.commands.request import Report, RunRequest
from recbole_poi.errors import InputError, in_words, out_of_memory, validated
from recbole_poi.runs.model_run import run_of

Outcome = Report | Exception

_WORTH_PROCESSES = 20_000  # train targets, over all runs: less is done before a process has imported torch

logger = logging.getLogger(__name__)


class _Jobs(BaseModel):
    jobs: int | None = Field(gt=0, le=1024)


class Runner:
    """Each run has one thread unless its settings say otherwise, so that how many go at once changes no figure."""

    def __init__(self, jobs: int | None = None, ray_address: str | None = None, overwrite: bool = False) -> None:
        self.jobs, self.overwrite = validated(_Jobs, {"jobs": jobs}).jobs, overwrite
        if self.jobs and ray_address:
            raise InputError("--jobs is for this machine, and --ray_address for a cluster. Give one of them.")
        self._cluster = RayCluster(ray_address) if ray_address else None
        self._processes: Processes | None = None
        self._replaced: set[Path] = set()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._processes:
            self._processes.close()
            self._processes = None

    def carry_out(self, requests: Iterable[RunRequest]) -> Iterator[Outcome]:
        """Each request's result, or what stopped it, in order."""
        requests = [
            replace(each, settings=each.settings | {"threads": each.settings["threads"] or 1}) for each in requests
        ]
        distinct = {request.folder.path: request for request in requests}
        afresh = {path: self._starts_afresh(request) for path, request in distinct.items()}
        to_do = [request for path, request in distinct.items() if afresh[path] or not request.folder.newest.finished]
        sent = self._send([request for request in to_do if not request.model.is_file], afresh)
        for number, request in enumerate(requests, 1):
            path, elsewhere = request.folder.path, sent.pop(request.folder.path, None)
            outcome = _attempt(request, elsewhere or partial(_here, request, afresh[path]))
            afresh[path] = afresh[path] and isinstance(outcome, Exception)
            if elsewhere and not isinstance(outcome, Exception):
                logger.info("Run %d of %d is done, in %s", number, len(requests), path)
            yield outcome

    def _starts_afresh(self, request: RunRequest) -> bool:
        folder = request.folder
        folder.settle()
        if self.overwrite and folder.path not in self._replaced:
            self._replaced.add(folder.path)
            return True
        usable = folder.newest.holds(request.settings, request.task, request.model.code)
        if folder.started and not usable:
            logger.warning("The run in %s is damaged or another's, so it is trained again.", folder.path)
        return not usable

    def _send(self, requests: list[RunRequest], afresh: dict[Path, bool]) -> dict[Path, Callable[[], Report]]:
        """Start what runs elsewhere. Returns what waits for each."""
        if self._cluster:
            return {each.folder.path: self._cluster.submit(each) for each in requests if afresh[each.folder.path]}
        if len(requests) < 2 or (jobs := self.jobs or _jobs_for(requests)) == 1:
            return {}
        if self._processes is None:
            self._processes = Processes(min(jobs, len(requests)))
            logger.info("Running %d at a time.", min(jobs, len(requests)))
        sent = {}
        for request in requests:
            try:
                sent[request.folder.path] = self._processes.submit(request, afresh[request.folder.path])
            except (pickle.PicklingError, TypeError) as error:
                logger.warning("%s cannot go to another process (%s), and runs in this one.", request.model.name, error)
        return sent


def _jobs_for(requests: list[RunRequest]) -> int:
    """Processes on one GPU would only take turns."""
    on_gpu = torch.cuda.is_available() and any(request.settings["use_gpu"] for request in requests)
    targets = [request.task.counts["train"] for request in requests if request.model.trains]
    if on_gpu or len(targets) < 2 or sum(targets) < _WORTH_PROCESSES:
        return 1
    threads = max(request.settings["threads"] for request in requests)
    return affordable_jobs(threads, max(len(request.task.log) for request in requests))


def _here(request: RunRequest, afresh: bool) -> Report:
    folder = request.folder
    if not afresh and folder.newest.finished:
        logger.info("Reusing %s", folder.path)
        return folder.result()
    return run_of(request.settings, request.task, request.model).execute(folder, afresh, request.test)


def _attempt(request: RunRequest, work: Callable[[], Report]) -> Outcome:
    try:
        return work()
    except Exception as error:  # one model's failure must not cost the others their results
        words = in_words(error)
        logger.error("%s failed: %s", request.settings["model"], words or error, exc_info=not words)
        return MemoryError(words) if out_of_memory(error) else error
