"""`compare`: models × seeds × data sets, on the same targets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from recbole_poi.commands.line_up import Models, Sweep, Variant, Variants, line_up, read_sweep
from recbole_poi.commands.request import RunRequest
from recbole_poi.commands.runner import Runner
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.data.task import Task
from recbole_poi.errors import InputError, unknown
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.models.resolve import DEFAULT_DATASET, DEFAULT_MODEL, changed_settings, resolve, uses
from recbole_poi.ownership import paths_among
from recbole_poi.report.comparison import Comparison, Wishes
from recbole_poi.report.measures import Measure
from recbole_poi.report.pages import report_files, write_report
from recbole_poi.report.rows import ComparedRun, RowName, check_reference
from recbole_poi.runs.lists import OtherTask
from recbole_poi.runs.predictions_run import PredictionsRun
from recbole_poi.runs.result import describe_task, task_label
from recbole_poi.runs.study import RUNS, study_folder
from recbole_poi.settings.merge import ConfigFiles, Settings, merge, read_config_files, user_settings
from recbole_poi.settings.recbole_keys import RECBOLE_KEYS, say_what_had_no_effect
from recbole_poi.settings.text import as_list
from recbole_poi.settings.tuned import ConfigFile, applied, warn_of_unused

_TABLE_METRICS = ("Recall@1", "Recall@10", "NDCG@10")


@dataclass(frozen=True)
class _Asked:
    name: RowName
    settings: Settings
    model: registry.Model


def compare(
    models: Models = None,
    dataset: str | Sequence[str] | None = None,
    *,
    variants: PathLike | Variants | None = None,
    seeds: str | Sequence[int] | None = None,
    sweep: Sweep = None,
    reference: str | None = None,
    test_metric: str = "NDCG@10",
    table_metrics: str | Sequence[str] | None = None,
    source: Sources | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    ray_address: str | None = None,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> Comparison:
    """Run every model with every seed on every data set, and write tables and a report to `output`.

    Runs in `output` with the same data and settings are reused, or resumed, unless `overwrite`.

    Args:
        models: names, classes, files of predictions, and the groups `ours`, `counting`, `rivals`, `stock` and `all`.
        variants: in place of `models`, a mapping or YAML file from labels to settings, `model` among them.
        sweep: `"key=a,b,c"`, several of those, or `{key: values}`: run each row at each point that its model uses.
        reference: the row that the others are tested against; by default an ablation's first, or else the best.
        test_metric: of that test, and of the plots.
        table_metrics: the columns of `paper.tex`.
        jobs: how many runs go at once; by default as many as the cores and the memory allow.
        settings: for all rows; each goes to the models that use it.
    """
    files, flags, grid = read_config_files(config_files), user_settings(None, settings), read_sweep(sweep)
    shared = merge(*(file.settings for file in files if not file.tuned), flags)
    tasks, rows = Tasks(shared, source, overwrite), line_up(models, variants)
    seeded = list(dict.fromkeys(as_list(seeds or [])))
    varied = {"model": models and "--models", "seed": seeded and "--seeds"} | dict.fromkeys(grid, "--sweep")
    _check_not_varied(varied, settings, rows if variants is not None else [])
    datasets = _datasets(dataset, files, rows)
    if source is not None and len({row.layer.settings.get("dataset", name) for row in rows for name in datasets}) > 1:
        raise InputError("--source makes one data set, and these runs name several. Convert each one first.")
    runs = list(_runs(rows, datasets, files, flags, tasks, grid, seeded))
    _check_used(shared, grid, runs)
    warn_of_unused(files, [run.model.name for run in runs])
    runs = _with_checked_predictions(runs, tasks)
    columns = (Measure.of(name, "--table_metrics") for name in as_list(table_metrics or ()) or _TABLE_METRICS)
    wishes = Wishes(
        _reference(reference, rows if variants is not None else [], runs, tasks),
        Measure.of(test_metric, "--test_metric"),
        list(dict.fromkeys(columns)),
    )
    runner = Runner(jobs, ray_address, overwrite)
    read = [*(file.path for file in files), *(run.model.files[0] for run in runs if run.model.is_file)]
    inputs = paths_among(source, read, variants)
    with study_folder(output, "compare", report_files(swept=bool(grid)), inputs) as folder, runner:
        requests = [RunRequest(run.settings, run.model, tasks.get(run.settings), folder.path / RUNS) for run in runs]
        entries = []
        for run, request, outcome in zip(runs, requests, runner.carry_out(requests), strict=True):
            changed, label = changed_settings(run.settings, run.model), _label(run, request.task)
            entries.append(ComparedRun(run.name, changed, label, request.task, request.folder, outcome))
        if all(isinstance(entry.outcome, Exception) for entry in entries):
            raise InputError(f"Every run failed. The first: {entries[0].outcome}")
        comparison = Comparison(entries, list(grid), wishes, folder.path)
        write_report(comparison, folder)
    return comparison


def _datasets(given: str | Sequence[str] | None, files: list[ConfigFile], rows: list[Variant]) -> list[str]:
    """Those that are asked for, or else those that the config files or the variants name."""
    in_files = merge(*(file.settings for file in files)).get("dataset")
    in_rows = [name for row in rows for name in row.by_dataset]
    in_their_files = [
        file.settings["dataset"] for row in rows for file in row.layer.files if "dataset" in file.settings
    ]
    datasets = [str(name) for name in as_list(given or in_files or in_rows or in_their_files or DEFAULT_DATASET)]
    for name in in_rows:
        # A variants file may serve more data sets than one command names. A near miss is a slip, though.
        if name not in datasets and name.lower() in map(str.lower, datasets):
            raise unknown("data set in the variants", name, datasets)
    return list(dict.fromkeys(datasets)) or [DEFAULT_DATASET]


def _runs(
    rows: list[Variant],
    datasets: list[str],
    files: list[ConfigFile],
    flags: Settings,
    tasks: Tasks,
    grid: dict[str, list[Any]],
    seeds: list[Any],
) -> Iterator[_Asked]:
    default = merge(*(file.settings for file in files), flags).get("model", DEFAULT_MODEL)
    for name, row in product(datasets, rows):
        if "dataset" in row.layer.settings and name != datasets[0]:
            continue
        name = row.layer.settings.get("dataset", name)
        given = row.model(name, default)
        asked = merge(*applied(files, given, name), flags, row.settings(name, given))
        asked = {key: value for key, value in asked.items() if key not in type(tasks.options).model_fields}
        model = asked["model"] = registry.find(given)
        keys = [key for key in grid if uses(model, key, asked | {key: grid[key][0]})]
        for values in product(*(grid[key] for key in keys)):
            swept = dict(zip(keys, values, strict=True))
            for seed in [{"seed": seed} for seed in (seeds[:1] if model.is_file else seeds)] or [{}]:
                yield _Asked(RowName(row.label, swept, row.latex), resolve(merge(asked, swept, seed), False), model)


def _check_not_varied(varied: dict[str, Any], settings: Settings, variants: list[Variant]) -> None:
    """`varied` has, for a setting, the flag that varies it, if one does."""
    for name, flag in varied.items():
        fixed = [f"--{name}"] * (name in settings)
        fixed += [f"The variant {row.label!r}" for row in variants for layer in row.layers() if name in layer.settings]
        if flag and fixed:
            raise InputError(f"{fixed[0]} fixes {name}, and {flag} varies it. Give one of them.")


def _check_used(shared: Settings, grid: dict[str, list[Any]], runs: list[_Asked]) -> None:
    unused = set(shared).difference(*(run.settings for run in runs))
    say_what_had_no_effect({name: shared[name] for name in shared if name in unused})
    if unused := (unused - RECBOLE_KEYS) | set(grid).difference(*(run.name.swept for run in runs)):
        raise InputError(f"None of these models uses --{min(unused)}. Remove it.")


def _with_checked_predictions(runs: list[_Asked], tasks: Tasks) -> list[_Asked]:
    """A fault in a file stops all before any training. Among several tasks, a file joins those that it was made for."""
    kept, other_task = [], {}
    for run in runs:
        task = tasks.get(run.settings)
        try:
            if run.model.is_file:
                PredictionsRun(run.settings, task, None, run.model)
            kept.append(run)
        except OtherTask as error:
            other_task[run.model.files] = error
    for files, mismatch in other_task.items():
        if not any(run.model.files == files for run in kept):
            raise mismatch
    return kept


def _label(run: _Asked, task: Task) -> str:
    return task_label(describe_task(run.settings, task))


def _reference(given: str | None, variants: list[Variant], runs: list[_Asked], tasks: Tasks) -> str | None:
    """Variants of one model are an ablation, whose first row is the full model. A sweep has no such row."""
    if given is None:
        marked = [row for row in variants if row.is_reference]
        candidates = marked or (variants[:1] if len({run.model.name for run in runs}) == 1 else [])
        unswept = [
            row.label for row in candidates if not any(run.name.swept for run in runs if run.name.label == row.label)
        ]
        return unswept[0] if unswept else None
    names = defaultdict(list)
    for run in runs:
        task = tasks.get(run.settings)
        names[_label(run, task), task.fingerprint].append(run.name)
    check_reference(list(names.values()), str(given))
    return str(given)
