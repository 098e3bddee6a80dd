"""`compare`: models × seeds × data sets, on the same targets."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recbole_poi.commands.request import RunRequest
from recbole_poi.commands.runner import Runner
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.errors import InputError
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.models.resolve import DEFAULT_DATASET, DEFAULT_MODEL, resolve
from recbole_poi.ownership import paths_among
from recbole_poi.report.comparison import ComparedRun, Comparison
from recbole_poi.report.pages import report_files, write_report
from recbole_poi.runs.result import describe_task, task_label
from recbole_poi.runs.study import RUNS, study_folder
from recbole_poi.settings.merge import ConfigFiles, Settings, listed_files, merge, shipped_or_own, user_settings
from recbole_poi.settings.recbole_keys import RECBOLE_KEYS, say_what_had_no_effect
from recbole_poi.settings.text import as_list, parse_value, read_yaml

Variants = Mapping[str, Mapping[str, Any]]


class _Asked(NamedTuple):
    label: str
    value: Any  # of the swept setting
    settings: Settings
    model: registry.Model


def compare(
    models: str | Sequence[str | type] | None = None,
    dataset: str | Sequence[str] | None = None,
    *,
    variants: PathLike | Variants | None = None,
    seeds: str | Sequence[int] | None = None,
    sweep: str | Mapping[str, Sequence[Any]] | None = None,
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
        models: names, classes, and the groups `ours`, `counting`, `rivals`, `stock` and `all`.
        variants: in place of `models`, a mapping or YAML file from labels to settings, `model` among them.
        sweep: `"key=a,b,c"` or `{key: values}`: run each row with each value.
        jobs: how many runs go at once; by default as many as the cores and the memory allow.
        settings: for all rows; each goes to the models that use it.
    """
    asked = user_settings(config_files, settings)
    tasks = Tasks(asked, source, overwrite)
    key, values = _sweep(sweep)
    rows = _rows(models, variants, asked)
    seeded = [{"seed": seed} for seed in dict.fromkeys(as_list(seeds or []))] or [{}]
    varied = {"model": models and "--models", "seed": seeded != [{}] and "--seeds", key or "": "--sweep"}
    _check_not_varied(varied, settings, rows if variants is not None else {})
    datasets = list(dict.fromkeys(as_list(dataset or asked.get("dataset", "")))) or [DEFAULT_DATASET]
    runs = [
        _Asked(label, value, resolve(run, warn_unused=False), registry.find(row["model"]))
        for name in datasets
        for label, row in rows.items()
        if name == datasets[0] or "dataset" not in row
        for value, swept in ([(value, {key: value}) for value in values] if key else [(None, {})])
        for run in (merge(asked, {"dataset": name}, row, swept, seed) for seed in seeded)
    ]
    if source is not None and len({run.settings["dataset"] for run in runs}) > 1:
        raise InputError("--source makes one data set, and these runs name several. Convert each one first.")
    unused = {*asked, *filter(None, [key])}.difference(*(run.settings for run in runs))
    say_what_had_no_effect({name: asked[name] for name in asked if name in unused})
    if unused := unused - (RECBOLE_KEYS - {key}):
        raise InputError(f"None of these models uses --{min(unused)}. Remove it.")
    prepared = [tasks.get(run.settings) for run in runs]
    runner = Runner(jobs, ray_address, overwrite)
    inputs = paths_among(source, listed_files(config_files), variants)
    with study_folder(output, "compare", report_files(swept=bool(key)), inputs) as folder, runner:
        requests = [
            RunRequest(run.settings, run.model, task, folder.path / RUNS)
            for run, task in zip(runs, prepared, strict=True)
        ]
        entries = []
        for run, request, outcome in zip(runs, requests, runner.carry_out(requests), strict=True):
            label = task_label(describe_task(run.settings, request.task))
            entries.append(ComparedRun(run.label, run.value, label, request.task, request.folder, outcome))
        if all(isinstance(entry.outcome, Exception) for entry in entries):
            raise InputError(f"Every run failed. The first: {entries[0].outcome}")
        comparison = Comparison(entries, key, folder.path)
        write_report(comparison, folder)
    return comparison


def _check_not_varied(varied: dict[str, Any], settings: Settings, variants: dict[str, Settings]) -> None:
    """`varied` has, for a setting, the flag that varies it, if one does."""
    for name, flag in varied.items():
        fixed = [f"--{name}"] * (name in settings)
        fixed += [f"The variant {label!r}" for label, row in variants.items() if name in row]
        if flag and fixed:
            raise InputError(f"{fixed[0]} fixes {name}, and {flag} varies it. Give one of them.")


def _rows(
    models: str | Sequence[str | type] | None, variants: PathLike | Variants | None, asked: Settings
) -> dict[str, Settings]:
    if bool(models and as_list(models)) == (variants is not None):
        raise InputError("Say what to compare: give one of --models=A,B,C and --variants=FILE.yaml.")
    if variants is None:
        classes = {registry.find(name).cls: name for each in as_list(models) for name in registry.members(each)}
        names = [cls.__name__ for cls in classes]  # two files may each have a class of one name
        return {
            short if names.count(short) == 1 else str(name): {"model": name}
            for short, name in zip(names, classes.values(), strict=True)
        }
    rows = variants if isinstance(variants, Mapping) else read_yaml(shipped_or_own(variants))
    if not (isinstance(rows, Mapping) and rows and all(isinstance(row, Mapping) for row in rows.values())):
        raise InputError(
            f"{variants} must map each label to its settings, as in `No graph: {{model: GSBPL, use_graph: False}}`."
        )
    found = {
        str(label): {"model": asked.get("model", DEFAULT_MODEL)} | user_settings(None, row)
        for label, row in rows.items()
    }
    if len(found) < len(rows):
        raise InputError("Two variants have the same label. Give each its own.")
    for label, row in found.items():
        for unused in row.keys() - resolve(row, warn_unused=False).keys():
            raise InputError(f"The variant {label!r} sets {unused}, which {row['model']} does not use.")
    return found


def _sweep(sweep: str | Mapping[str, Sequence[Any]] | None) -> tuple[str | None, list[Any]]:
    if sweep is None:
        return None, []
    if isinstance(sweep, str):
        key, _, text = sweep.partition("=")
        sweep = {key: parse_value(f"[{text}]")}
    (key, values), *others = sweep.items()
    if others or isinstance(values, str) or not values or key in ("model", "dataset", "seed"):
        raise InputError("--sweep takes one setting and its values, as in --sweep=embedding_size=25,50,100.")
    return key, list({repr(value): value for value in values}.values())
