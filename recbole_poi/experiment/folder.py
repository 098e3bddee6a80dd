"""The run folder: what it holds, and how it is written and read. See docs/runs.md."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml
from filelock import FileLock, Timeout

from recbole_poi.compat import POIConfig
from recbole_poi.conversion.atomic import City
from recbole_poi.data.dataset import CheckinDataset
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.experiment.migrations import upgrade_weights
from recbole_poi.files import PathLike, sha256, whole_file, write_json, write_text
from recbole_poi.logs import logging_to
from recbole_poi.models import registry
from recbole_poi.models.build import build_model
from recbole_poi.settings.resolve import Settings, resolve
from recbole_poi.settings.text import read_settings
from recbole_poi.tensor_file import load_tensors

FORMAT_VERSION = 2

MANIFEST = "run.json"
SETTINGS, CHECKINS, PLACES = "settings.yaml", "checkins.parquet", "places.parquet"
WEIGHTS, REFIT_WEIGHTS = "weights.npz", "refit_weights.npz"
CHECKPOINT, REFIT_CHECKPOINT = "checkpoint.npz", "refit_checkpoint.npz"
RESULT, RANKS, LOG, TENSORBOARD = "result.json", "ranks.csv", "run.log", "tensorboard"
_CHECKED = (SETTINGS, CHECKINS, PLACES, WEIGHTS, REFIT_WEIGHTS, RESULT, RANKS)
_CONTENTS = (MANIFEST, *_CHECKED, CHECKPOINT, REFIT_CHECKPOINT, LOG, TENSORBOARD)


def new_folder(label: str) -> Path:
    """A folder under `runs/` that no other run has."""
    stem = f"{label}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if not path.exists():
                raise
        else:
            break
    return path


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Create the folder, and hold it against other processes."""
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing to {path}. Wait for it, or choose another --output.") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """`run.json` is written after the files that it vouches for: once as a run starts, and once as it finishes."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def started(self) -> bool:
        return (self / MANIFEST).is_file()

    @property
    def finished(self) -> bool:
        return self.started and self.manifest()["finished"]

    @property
    def occupied(self) -> bool:
        return any((self / name).exists() for name in _CONTENTS)

    def clear(self) -> None:
        """Delete a run's files, and nothing else."""
        for name in _CONTENTS:
            for path in [self / name, *self.path.glob(f".*.{name}")]:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def start(self, settings: Settings, task: Task) -> None:
        self.clear()
        write_text(self / SETTINGS, yaml.safe_dump(settings, sort_keys=False))
        for name, table in ((CHECKINS, task.city.checkins), (PLACES, task.city.places)):
            with whole_file(self / name) as scratch:
                table.to_parquet(scratch, index=False)
        self._seal(task, finished=False)

    def finish(self, task: Task) -> None:
        self._seal(task, finished=True)
        for path in [self / CHECKPOINT, self / REFIT_CHECKPOINT, *self.path.glob(".*.npz")]:
            path.unlink(missing_ok=True)

    def _seal(self, task: Task, finished: bool) -> None:
        files = {name: sha256(self / name) for name in _CHECKED if (self / name).exists()}
        data = task.city.record | {"fingerprint": task.fingerprint}
        write_json(
            self / MANIFEST, {"format_version": FORMAT_VERSION, "finished": finished, "data": data, "files": files}
        )

    def logging(self) -> AbstractContextManager[None]:
        return logging_to(logging.FileHandler(self / LOG, encoding="utf-8"), "%(asctime)s %(levelname)s %(message)s")

    def manifest(self) -> dict[str, Any]:
        if not self.started:
            raise InputError(
                f"{self.path} is not a run folder: it has no {MANIFEST}. Give the folder that `run` names."
            )
        try:
            manifest = json.loads((self / MANIFEST).read_text(encoding="utf-8"))
            newer = manifest["format_version"] > FORMAT_VERSION
            whole = newer or (manifest.keys() >= {"finished", "files"} and "protocol" in manifest["data"])
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            raise self._damaged(MANIFEST)
        if newer:
            raise InputError(
                f"{self.path} has format version {manifest['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade recbole-poi."
            )
        return manifest

    def checked(self, name: str) -> Path:
        """The path of a file that is as the run wrote it."""
        manifest = self.manifest()
        if name not in manifest["files"] and not manifest["finished"]:
            raise InputError(
                f"The run in {self.path} has not finished. Go on with `run --resume --output={self.path}`."
            )
        if not (self / name).is_file() or sha256(self / name) != manifest["files"].get(name):
            raise self._damaged(name)
        return self / name

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self / name} is missing, damaged or edited. Restore it, or run again with --overwrite.")

    def settings(self) -> Settings:
        """As stored. The folder names a model, and never makes us import code."""
        settings = read_settings(self.checked(SETTINGS))
        if not str(settings.get("model")).isidentifier():
            raise self._damaged(SETTINGS)
        return settings

    def result(self) -> dict[str, Any]:
        return json.loads(self.checked(RESULT).read_text(encoding="utf-8"))

    def task(self) -> Task:
        try:
            checkins, places = (pd.read_parquet(self.checked(name)) for name in (CHECKINS, PLACES))
        except pa.ArrowException:
            raise self._damaged(CHECKINS) from None
        return Task(City(checkins, places, self.manifest()["data"]), self.settings()["history_scope"])

    def load_model(self, refit: bool, model: str | None, overrides: Settings) -> tuple[POIConfig, Any, CheckinDataset]:
        """The held-out model or, with `refit`, the one trained on all check-ins if there is one."""
        if model:
            registry.find(model)
        settings = resolve(self.settings() | {"gpu_id": "0", "use_gpu": True} | overrides, warn_unused=False)
        refit = refit and settings["refit"]
        weights = self.checked(REFIT_WEIGHTS if refit else WEIGHTS)
        task = self.task()
        config, built, dataset = build_model(settings, task.all_train() if refit else task)
        try:
            version = self.manifest()["format_version"]
            built.load_state_dict(upgrade_weights(load_tensors(weights)[0], settings["model"], version))
        except RuntimeError as error:
            raise InputError(f"{weights} does not fit the model {settings['model']}: {error}") from None
        return config, built.eval(), dataset
