"""The run folder: what it holds, and how it is written and read. See docs/runs.md."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml
from filelock import FileLock, Timeout

from recbole_poi import staging
from recbole_poi.conversion.atomic import City
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.files import PathLike, private_file, private_folder, sha256, whole_file, write_json, write_text
from recbole_poi.logs import LogFile, logging_to
from recbole_poi.ownership import not_ours
from recbole_poi.runs.manifest import FORMAT_VERSION, damaged, is_manifest, read_manifest
from recbole_poi.settings.merge import Settings, first_difference
from recbole_poi.settings.text import read_settings

MANIFEST = "run.json"
SETTINGS, CHECKINS, PLACES = "settings.yaml", "checkins.parquet", "places.parquet"
WEIGHTS, REFIT_WEIGHTS = "weights.npz", "refit_weights.npz"
CHECKPOINT, REFIT_CHECKPOINT = "checkpoint.npz", "refit_checkpoint.npz"
RESULT, RANKS, LOG, TENSORBOARD = "result.json", "ranks.csv", "run.log", "tensorboard"
LATER, MORE_PLACES = "later_checkins.parquet", "more_places.parquet"
START_WEIGHTS, SEEN = "start_weights.npz", "seen.npz"
_CHECKED = (SETTINGS, CHECKINS, PLACES, WEIGHTS, REFIT_WEIGHTS, RESULT, RANKS, LATER, MORE_PLACES, SEEN)
_UNTIL_FINISHED = (CHECKPOINT, REFIT_CHECKPOINT, START_WEIGHTS)
CONTENTS = (MANIFEST, *_CHECKED, *_UNTIL_FINISHED, LOG, TENSORBOARD)

Code = dict[str, str]


def new_folder(label: str) -> Path:
    """A folder under `runs/` that no other run has."""
    stem = f"{label}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(mode=0o700, parents=True)
        except FileExistsError:
            if not path.exists():
                raise
        else:
            break
    return path


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Create the folder, and hold it against other processes."""
    lock = FileLock(private_folder(path) / ".lock", timeout=0, mode=0o600)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing to {path}. Wait for it, or choose another --output.") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """`run.json` is written after the files that it vouches for: once as a run starts, and once as it finishes.

    A run that is to replace a finished one trains in the folder's `draft`, and takes its place only when it is whole.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def __truediv__(self, name: str) -> Path:
        return staging.latest(self.path, name)

    @property
    def started(self) -> bool:
        return is_manifest(self / MANIFEST)

    @property
    def finished(self) -> bool:
        return self.started and self.manifest()["finished"]

    @property
    def draft(self) -> RunFolder:
        return RunFolder(self.path / staging.DRAFT)

    @property
    def newest(self) -> RunFolder:
        """The run that was started here last."""
        return self.draft if self.draft.started else self

    def check_ours(self) -> None:
        """Refuse a folder where a run's files would replace the user's."""
        taken = [self / name for name in CONTENTS if (self / name).exists()]
        if taken and not self.started:
            raise not_ours(taken[0])

    def new_draft(self) -> RunFolder:
        self.check_ours()
        return RunFolder(staging.new_draft(self.path))

    def start(
        self, settings: Settings, task: Task, code: Code, write_more: Callable[[RunFolder], None] | None = None
    ) -> None:
        draft = self.new_draft()
        write_text(draft / SETTINGS, yaml.safe_dump(settings, sort_keys=False))
        draft.write_tables({CHECKINS: task.city.checkins, PLACES: task.city.places, MORE_PLACES: task.city.more_places})
        if write_more:
            write_more(draft)
        draft.seal({"finished": False, "data": task.city.record | {"fingerprint": task.fingerprint}, "code": code})
        self.settle()

    def write_tables(self, tables: dict[str, pd.DataFrame | None]) -> None:
        for name, table in tables.items():
            if table is not None:
                with whole_file(self / name) as scratch:
                    table.to_parquet(scratch, index=False)

    def finish(self) -> None:
        run = self.newest
        run.seal(run.manifest() | {"finished": True})
        for name in _UNTIL_FINISHED:
            for path in [run / name, *run.path.glob(f".????????.{name}")]:  # and what a kill left half written
                path.unlink(missing_ok=True)
        self.settle()

    def settle(self) -> None:
        """Let the draft take the folder over, unless it is unfinished and the folder holds a finished run."""
        staging.settle(self.path, CONTENTS)
        serves = False
        with suppress(InputError):
            serves = self.finished
        if self.draft.started and (self.draft.finished or not serves):
            self.check_ours()
            staging.commit(self.path, CONTENTS)

    def seal(self, manifest: dict[str, Any]) -> None:
        files = {name: sha256(self / name) for name in _CHECKED if (self / name).exists()}
        rest = {key: value for key, value in manifest.items() if key != "format_version"}
        write_json(self / MANIFEST, {"format_version": FORMAT_VERSION} | rest | {"files": files})

    def logging(self) -> AbstractContextManager[None]:
        return logging_to(LogFile(private_file(self / LOG), encoding="utf-8"), "%(asctime)s %(levelname)s %(message)s")

    def manifest(self) -> dict[str, Any]:
        if not (self / MANIFEST).is_file():
            raise InputError(
                f"{self.path} is not a run folder: it has no {MANIFEST}. Give the folder that `run` names."
            )
        return read_manifest(self / MANIFEST)

    def identity(self) -> str:
        """Equal for runs of equal settings, data and code."""
        manifest = self.manifest()
        parts = manifest["files"].get(SETTINGS), manifest["data"]["fingerprint"], manifest["code"]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def holds(self, settings: Settings, task: Task, code: Code) -> bool:
        """Whether this is an undamaged run, finished or not, of just these settings, data and code."""
        try:
            manifest = self.manifest()
            for name in manifest["files"]:
                self.checked(name)
            same = (manifest["data"]["fingerprint"], manifest["code"]) == (task.fingerprint, code)
            return same and not first_difference(self.settings(), settings)
        except InputError:
            return False

    def checked(self, name: str) -> Path:
        """The path of a file that is as the run wrote it."""
        manifest, path = self.manifest(), self / name
        if name not in manifest["files"] and not manifest["finished"]:
            raise InputError(
                f"The run in {self.path} has not finished. Go on with `run --resume --output={self.path}`."
            )
        if not path.is_file() or sha256(path) != manifest["files"].get(name):
            raise damaged(path)
        return path

    def settings(self) -> Settings:
        """As stored. The folder names a model, and never makes us import code."""
        settings = read_settings(self.checked(SETTINGS))
        if not str(settings.get("model")).isidentifier():
            raise damaged(self / SETTINGS)
        return settings

    def result(self) -> dict[str, Any]:
        return json.loads(self.checked(RESULT).read_text(encoding="utf-8"))

    def table(self, name: str) -> pd.DataFrame:
        try:
            return pd.read_parquet(self.checked(name))
        except pa.ArrowInvalid:
            raise damaged(self / name) from None

    def table_if_any(self, name: str) -> pd.DataFrame | None:
        return self.table(name) if name in self.manifest()["files"] else None

    def task(self) -> Task:
        """The one that the run was measured on."""
        city = City(self.table(CHECKINS), self.table(PLACES), self.manifest()["data"], self.table_if_any(MORE_PLACES))
        return Task(city, self.settings()["history_scope"])

    def state(self) -> tuple[Any, ...]:
        """Changes with each step of a replacement: what is still to move into place, and the manifest."""
        waiting = sorted((self.path / staging.COMMITTED).glob("*"))
        try:
            return waiting, (self / MANIFEST).read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return (waiting,)
