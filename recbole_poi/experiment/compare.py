"""`compare`: models × seeds × data sets, on the same targets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_poi.conversion.checkins import Sources
from recbole_poi.errors import InputError
from recbole_poi.experiment.folder import exclusive, new_folder
from recbole_poi.experiment.prepare import Tasks
from recbole_poi.experiment.result import describe_task, task_label
from recbole_poi.experiment.runner import Order, Runner
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.report.comparison import Comparison, Entry
from recbole_poi.report.pages import write_report
from recbole_poi.settings.resolve import (
    DEFAULT_DATASET,
    DEFAULT_MODEL,
    ConfigFiles,
    Settings,
    merge,
    resolve,
    shipped_or_own,
    user_settings,
)
from recbole_poi.settings.text import as_list, parse_value, read_yaml

Variants = Mapping[str, Mapping[str, Any]]


def compare(
    models: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    *,
    variants: PathLike | Variants | None = None,
    seeds: str | Sequence[int] | None = None,
    sweep: str | Mapping[str, Sequence[Any]] | None = None,
    source: Sources | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    ray_address: str | None = None,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> Comparison:
    """Run every model with every seed on every data set, and write tables and a report to `output`.

    Runs in `output` with the same data and settings are reused, or resumed, unless `overwrite`.

    Args:
        variants: in place of `models`, a mapping or YAML file from labels to settings, `model` among them.
        sweep: `"key=a,b,c"` or `{key: values}`: run each row with each value.
        settings: for all rows; each goes to the models that use it.
    """
    asked = user_settings(config_files, settings)
    tasks = Tasks(asked, source, overwrite)
    datasets = as_list(dataset or asked.get("dataset", "")) or [DEFAULT_DATASET]
    if source is not None and len(datasets) > 1:
        raise InputError("--source makes one data set, and --dataset names several. Convert each one first.")
    key, values = _sweep(sweep)
    plan = [
        (label, value, resolve(merge(asked, row, {"dataset": name}, swept, seeded), warn_unused=False))
        for name in datasets
        for label, row in _rows(models, variants, asked).items()
        for value, swept in ([(value, {key: value}) for value in values] if key else [(None, {})])
        for seeded in ([{"seed": seed} for seed in dict.fromkeys(as_list(seeds))] if seeds and as_list(seeds) else [{}])
    ]
    for unused in {*asked, *filter(None, [key])} - set().union(*(resolved for _, _, resolved in plan)):
        raise InputError(f"None of these models uses --{unused}. Remove it.")
    prepared = [tasks.get(resolved) for _, _, resolved in plan]
    runner = Runner(ray_address, overwrite)
    folder = Path(output).expanduser() if output else new_folder("compare")
    with exclusive(folder):
        orders = [Order(resolved, task, folder / "runs") for (_, _, resolved), task in zip(plan, prepared, strict=True)]
        entries = [
            Entry(label, value, task_label(describe_task(resolved, order.task)), order.task, order.folder, outcome)
            for (label, value, resolved), order, outcome in zip(plan, orders, runner.carry_out(orders), strict=True)
        ]
        if all(isinstance(entry.outcome, Exception) for entry in entries):
            raise InputError(f"Every run failed. The first: {entries[0].outcome}")
        comparison = Comparison(entries, key, folder)
        write_report(comparison)
    return comparison


def _rows(
    models: str | Sequence[str] | None, variants: PathLike | Variants | None, asked: Settings
) -> dict[str, Settings]:
    if bool(models and as_list(models)) == (variants is not None):
        raise InputError("Say what to compare: give one of --models=A,B,C and --variants=FILE.yaml.")
    if variants is None:
        return {registry.find(name).name: {"model": name} for name in as_list(models)}
    rows = variants if isinstance(variants, Mapping) else read_yaml(shipped_or_own(variants))
    if not (isinstance(rows, Mapping) and rows and all(isinstance(row, Mapping) for row in rows.values())):
        raise InputError(
            f"{variants} must map each label to its settings, as in `No graph: {{model: GSBPL, use_graph: False}}`."
        )
    found = {
        str(label): {"model": asked.get("model", DEFAULT_MODEL)} | user_settings(None, row)
        for label, row in rows.items()
    }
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
    return key, list(values)
