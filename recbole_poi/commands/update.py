"""`update`: the same weights over newer check-ins and places, or without some users."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_poi import staging
from recbole_poi.conversion.options import Options
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.later import COLUMNS, joined_places, served_task, stacked
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError
from recbole_poi.fields import PLACE, TIME, USER
from recbole_poi.files import PathLike, private_folder, whole_file
from recbole_poi.models import registry
from recbole_poi.ownership import check_not_inputs, paths_among
from recbole_poi.runs import folder as names
from recbole_poi.runs import forgetting
from recbole_poi.runs.folder import RunFolder, exclusive
from recbole_poi.runs.loading import model_of, weights_in
from recbole_poi.runs.moving import Ids, Mover
from recbole_poi.serving.additions import from_files, from_store
from recbole_poi.serving.history import inherited_options
from recbole_poi.serving.store import is_store
from recbole_poi.tensor_file import save_tensors


@dataclass(frozen=True)
class Update:
    folder: Path
    added: dict[str, int]  # checkins, users and places
    repeated: int  # check-ins that the run had
    skipped: int  # check-ins at new places without coordinates
    forgotten: int  # users whom the run or the sources had, and who are now out

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.folder}: "
            + "{checkins:,} more check-ins, {users:,} users and {places:,} places.".format(**self.added)
        ]
        notes = {
            "Check-ins that it already had": self.repeated,
            "Skipped, at new places without coordinates": self.skipped,
            "Users forgotten": self.forgotten,
        }
        return "\n".join(lines + [f"  {note}: {count:,}." for note, count in notes.items() if count])


@dataclass(frozen=True)
class _Contents:
    """A folder's data."""

    task: Task
    later: pd.DataFrame | None
    forgotten: frozenset[str]

    @cached_property
    def served(self) -> Task:
        return served_task(self.task, self.later)

    def with_places(self, more: pd.DataFrame) -> Task:
        return Task(replace(self.task.city, more_places=more if len(more) else None), self.task.history_scope)


def update(
    run_dir: PathLike,
    source: Sources | None = None,
    *,
    forget: str | int | Iterable[str | int] | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    model: str | type | None = None,
    **options: Any,
) -> Update:
    """Nothing is trained. Without `output` the folder is replaced, all at once.

    Args:
        source: files or DataFrames of check-ins or of places, and stores that `serve` wrote.
        forget: users to erase, and to keep out of every later update.
        overwrite: replace a run in `output`.
        options: those of `convert`, where they are not the training file's.
    """
    sources = [] if source is None else list(source) if isinstance(source, list | tuple) else [source]
    users = set() if forget is None else set(map(str, forget if pd.api.types.is_list_like(forget) else [forget]))  # type: ignore[arg-type]
    if not (sources or users):
        raise InputError("Say what to change: give --source=FILE, --forget=USER or both.")
    folder = RunFolder(run_dir)
    folder.result()
    target = RunFolder(output or run_dir)
    in_place = target.path.exists() and target.path.samefile(folder.path)
    check_not_inputs([target / name for name in names.CONTENTS], paths_among(sources))
    with _held(target.path):
        target.settle()
        _check_replaceable(target, overwrite or in_place)
        found, settings = model_of(folder, model, {})
        before = _Contents(
            folder.task(), folder.table_if_any(names.LATER), frozenset(folder.manifest().get("forgotten", ()))
        )
        mover = Mover(settings, found, before.task)
        mover.axes(["users", "places"])  # or the folder would no longer load
        reading = inherited_options(before.task.city.record, options, area=True)
        grown, given, skipped = _with_sources(before, sources, reading)
        everything = grown.served
        hashes = grown.forgotten | {forgetting.user_hash(user) for user in users}
        for user in sorted(users - set(everything.user_ids)):
            if forgetting.user_hash(user) not in grown.forgotten:
                raise InputError(f"--forget={user}: the run has no such user. Check the id. Nothing was changed.")
        gone = forgetting.forgotten_among(everything.user_ids.tolist(), hashes)
        after = replace(_without(grown, everything, gone), forgotten=hashes)
        draft = target.new_draft()
        try:
            _write(draft, folder, found, mover, after, everything, gone)
            target.settle()
        finally:
            with suppress(OSError):
                staging.remove(draft.path)
    old, new = before.served, after.served
    added = {
        "checkins": len(new.log) - int((~old.city.checkins[USER].isin(gone)).sum()),
        "users": len(new.user_ids.difference(old.user_ids)),
        "places": len(new.place_ids.difference(old.place_ids)),
    }
    return Update(target.path, added, given - (len(everything.log) - len(old.log)), skipped, len(gone))


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """A new folder does not outlast a failure."""
    new = not path.exists()
    try:
        with exclusive(path):
            yield
    finally:
        if new and {each.name for each in path.glob("*")} <= {".lock"}:
            staging.remove(path)


def _check_replaceable(target: RunFolder, allowed: bool) -> None:
    target.check_ours()
    if target.started and not allowed:
        raise InputError(f"{target.path} already holds a run. Add --overwrite to replace it.")
    if target.draft.started:
        raise InputError(
            f"{target.path} also holds an unfinished run that is to replace this one. Finish it with `run --resume "
            f"--output={target.path}`, or delete {target.draft.path}."
        )


def _with_sources(contents: _Contents, sources: list[Any], options: Options) -> tuple[_Contents, int, int]:
    """Also how many usable check-ins they hold, and how many others."""
    stores = [path for path in paths_among(sources) if is_store(path)]
    files = [each for each in sources if not any(path in stores for path in paths_among(each))]
    given = skipped = 0
    readers = [partial(from_files, files, options)] * bool(files) + [partial(from_store, path) for path in stores]
    for read in readers:
        known = contents.served
        more = read(known)
        had = known.city.checkins[COLUMNS]
        had = had[had[TIME].isin(more.checkins[TIME])]
        repeated = stacked(had, more.checkins).duplicated([USER, PLACE, TIME]).to_numpy()[len(had) :]
        later = stacked(contents.later, more.checkins[~repeated]).astype({USER: str, PLACE: str})
        task = contents.with_places(joined_places(contents.task.city.more_places, more.places))
        contents = _Contents(task, later, contents.forgotten.union(more.forgotten))
        given, skipped = given + len(more.checkins), skipped + more.skipped
    return contents, given, skipped


def _without(contents: _Contents, everything: Task, users: set[str]) -> _Contents:
    if not users:
        return contents
    checkins, later = everything.city.checkins, contents.later
    theirs = checkins[USER].isin(users)
    theirs_alone = set(checkins[PLACE][theirs]) - set(checkins[PLACE][~theirs])
    task = forgetting.task_without(contents.task, users, theirs_alone)
    return replace(contents, task=task, later=None if later is None else later[~later[USER].isin(users)])


def _write(
    draft: RunFolder,
    folder: RunFolder,
    model: registry.Model,
    mover: Mover,
    contents: _Contents,
    everything: Task,
    gone: set[str],
) -> None:
    manifest, task = folder.manifest(), contents.task
    tables = {names.CHECKINS: task.city.checkins, names.PLACES: task.city.places}
    draft.write_tables(tables | {names.MORE_PLACES: task.city.more_places, names.LATER: contents.later})
    for name in manifest["files"].keys() & {names.WEIGHTS, names.REFIT_WEIGHTS}:
        save_tensors(draft / name, mover.move(weights_in(folder, name, model), Ids.of(mover.task), Ids.of(task)))
    if gone:
        forgetting.copy_ranks(folder, draft, gone)
        if names.SEEN in manifest["files"]:
            forgetting.copy_marks(folder, draft, everything, gone)
    for name in (*manifest["files"], names.LOG, names.TENSORBOARD):
        source = folder.checked(name) if name in manifest["files"] else folder / name
        if source.exists() and not (draft / name).exists():
            _copy(source, draft / name)
    data = task.city.record | {"fingerprint": task.fingerprint}
    draft.seal(manifest | {"data": data, "forgotten": sorted(contents.forgotten)})


def _copy(source: Path, copy: Path) -> None:
    if source.is_dir():
        private_folder(copy)
        for each in source.iterdir():
            _copy(each, copy / each.name)
    else:
        with whole_file(copy) as scratch:
            shutil.copyfile(source, scratch)
