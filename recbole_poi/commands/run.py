"""`run`: train one model, test it once, and leave a run folder."""

import logging
from time import perf_counter
from typing import Any

from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.errors import InputError
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.models.resolve import resolve
from recbole_poi.ownership import check_not_inputs, paths_among
from recbole_poi.runs import folder as names
from recbole_poi.runs.folder import RunFolder, exclusive, new_folder
from recbole_poi.runs.model_run import run_of
from recbole_poi.runs.result import RunResult
from recbole_poi.runs.start import Start, settings_to_keep, started_from
from recbole_poi.settings.merge import ConfigFiles, Settings, first_difference, listed_files, merge, user_settings

logger = logging.getLogger(__name__)


def run(
    model: PathLike | type | None = None,
    dataset: str | None = None,
    *,
    source: Sources | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    init_from: PathLike | None = None,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> RunResult:
    """Train `model` (GSBPL) on `dataset` (demo), test it, and write a run folder.

    Args:
        model: a name, a class, `file.py:Class`, or a file of predictions to score.
        source: files or DataFrames to convert to `dataset` first.
        output: the run folder; by default a new one under `runs/`.
        overwrite: replace a run in `output`, and a data set made from another source.
        resume: go on with the run in `output`, with its settings.
        init_from: the folder of a HabitRec run, whose weights this one starts from. `epochs=0` tests them as they are.
        settings: any setting, such as `epochs=5` or `refit=True`, and with `source` any option of `convert`.
    """
    started = perf_counter()
    asked = user_settings(config_files, {"model": model, "dataset": dataset, **settings})
    origin = RunFolder(init_from) if init_from else None
    asked |= settings_to_keep(origin, asked) if origin else {}
    tasks = Tasks(asked, source, overwrite)
    folder = RunFolder(output) if output else None
    if resume and folder is None:
        raise InputError("--resume needs --output, the folder of the run to go on with.")
    if resume and folder and folder.newest.started:
        with exclusive(folder.path):
            return RunResult(_resume(folder, asked, tasks, origin, started), folder.path)
    if resume and folder and not asked.keys() >= {"model", "dataset"}:
        raise InputError(
            f"{folder.path} holds no run to resume. Check --output, or name --model and --dataset to start one there."
        )
    if folder:
        _check_free(folder, overwrite)
    resolved = resolve(asked, started=bool(origin))
    found = registry.resolved(resolved["model"])
    if folder:
        inputs = paths_among(source, listed_files(config_files), found.files, init_from)
        check_not_inputs([folder / name for name in names.CONTENTS], inputs)
    task = tasks.get(resolved)
    model_run = run_of(resolved, task, found, started, Start.of(origin, resolved, task) if origin else None)
    folder = folder or RunFolder(new_folder(f"{resolved['model']}-{resolved['dataset']}"))
    with exclusive(folder.path):
        _check_free(folder, overwrite)  # again: another process may have used the folder while the data was prepared
        return RunResult(model_run.execute(folder, restart=True), folder.path)


def _check_free(folder: RunFolder, overwrite: bool) -> None:
    folder.check_ours()
    if folder.started and not overwrite:
        mend = "" if (folder.newest / names.RESULT).exists() else "--resume to go on with it, or "
        raise InputError(f"{folder.path} already holds a run. Add {mend}--overwrite to replace it.")


def _resume(
    folder: RunFolder, asked: Settings, tasks: Tasks, origin: RunFolder | None, started: float
) -> dict[str, Any]:
    """Go on with the folder's own settings and data. All that is asked besides must agree with them."""
    folder.settle()
    run = folder.newest
    manifest = run.manifest()
    started_with = run.settings()
    model = registry.of_run(started_with["model"], manifest["code"], asked.get("model"))
    own = model if model.name == started_with["model"] else started_with["model"]
    stored = resolve(started_with | {"model": own}, warn_unused=False, stored=True)
    resolved = resolve(merge(started_with, asked, {"model": model}), stored=True)
    if key := first_difference(resolved, stored):
        difference = f"has {key}={stored.get(key)}, not {resolved.get(key)}"
    elif not tasks.agree_with(manifest["data"]):
        difference = "was made from another --source, or with other options of `convert`"
    elif model.differs_from(manifest["code"]):
        difference = f"was started with other code of {resolved['model']}"
    elif origin and started_from(run) != origin.identity():
        difference = f"did not start from the weights in {origin.path}"
    elif run.finished:
        return run.result()
    else:
        if outdated := manifest["code"] != model.code:
            logger.warning("Another version of recbole-poi started this run, so it trains from its start.")
        return run_of(resolved, run.task(), model, started, Start.kept_in(run)).execute(folder, restart=outdated)
    raise InputError(
        f"The run in {folder.path} {difference}. Resume it as it was, or start again with --overwrite in place of "
        "--resume."
    )
