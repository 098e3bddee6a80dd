"""`export`: the exact task, for other people's code."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_poi import staging
from recbole_poi.conversion.exported import EXPORT, ExportRecord, export_in
from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.errors import InputError, needs_coordinates, unknown
from recbole_poi.exchange import benchmark, getnext, json_lines
from recbole_poi.exchange.tables import checkins_table, targets_table, write_long_csv
from recbole_poi.files import PathLike, write_json
from recbole_poi.models.resolve import resolve
from recbole_poi.ownership import check_not_inputs, not_ours, paths_among
from recbole_poi.runs.folder import exclusive, new_folder
from recbole_poi.runs.result import describe_task, task_label
from recbole_poi.settings.merge import ConfigFiles, listed_files, user_settings

TARGETS = "targets.csv"
# Each has `names`, which gives its files and those of them that hold the data, and `write`.
LAYOUTS = {"jsonl": json_lines, "getnext": getnext, "recbole": benchmark}


@dataclass(frozen=True)
class Export:
    folder: Path
    task: str
    files: list[str]
    counts: dict[str, int]
    notes: list[str]

    def __str__(self) -> str:
        targets = "Targets: {train:,} train, {valid:,} valid, {test:,} test.".format(**self.counts)
        return "\n".join([self.task, targets, f"Wrote {self.folder}: {', '.join(self.files)}.", *self.notes])


def export(
    dataset: str | None = None,
    layout: str = "jsonl",
    output: PathLike | None = None,
    *,
    source: Sources | None = None,
    overwrite: bool = False,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> Export:
    """Write `targets.csv`, and the task in a `layout`: `jsonl`, `getnext` or `recbole`.

    Args:
        overwrite: replace an export in `output`, and a data set made from another source.
        settings: the protocol and the filter, `target_time`, and `MAX_ITEM_LIST_LENGTH`, which caps each history.
    """
    if (writer := LAYOUTS.get(layout := str(layout).lower())) is None:
        raise unknown("layout", layout, LAYOUTS)
    asked = user_settings(config_files, {"dataset": dataset, **settings})
    tasks = Tasks(asked, source, overwrite)
    resolved = resolve(asked | {"model": "Popular"}, warn_unused=False)
    task, dataset = tasks.get(resolved), resolved["dataset"]
    task.check_trainable()
    if layout == "getnext" and not task.located:
        raise needs_coordinates("GETNext's layout", dataset)
    folder = Path(output).expanduser() if output else new_folder(f"export-{dataset}")
    stem = folder.resolve().name if layout == "recbole" else dataset  # RecBole finds files by their folder's name
    files, data = writer.names(stem)
    label, by_trajectory = task_label(describe_task(resolved, task)), task.protocol.name == "trajectory"
    record = ExportRecord(
        exported_by="recbole-poi",
        task=label,
        layout=layout,
        protocol="trajectory" if by_trajectory else "given",
        files=[TARGETS, *files],
        data=data,
    )
    inputs = paths_among(source, listed_files(config_files), Path(resolved["data_path"], dataset))
    with exclusive(folder):
        staging.settle(folder, [EXPORT, *record.files])
        replaced = _replaceable(folder, record.files, overwrite, inputs)
        draft = staging.new_draft(folder)
        try:
            checkins = checkins_table(task)
            write_long_csv(draft / TARGETS, targets_table(checkins))
            writer.write(draft, stem, task, checkins, resolved)
            write_json(draft / EXPORT, record.model_dump())
            staging.commit(folder, replaced)
        finally:
            with suppress(OSError):
                staging.remove(draft)
    notes = [f"Each history holds its last {resolved['MAX_ITEM_LIST_LENGTH']} check-ins: see --MAX_ITEM_LIST_LENGTH."]
    if layout == "getnext":
        notes = ["Predict each row that has a target_id. GETNext's own code would choose other targets."]
    return Export(folder, label, record.files, task.counts, notes)


def _replaceable(folder: Path, files: list[str], overwrite: bool, inputs: list[Path]) -> list[str]:
    """The files of the new export and of any that it replaces, once it is sure that nothing else is lost."""
    earlier = export_in(folder)
    ours = [EXPORT, *earlier.files] if earlier else []
    names = list(dict.fromkeys([EXPORT, *files, *ours]))
    check_not_inputs([folder / name for name in names], inputs)
    for name in names:
        if name not in ours and (folder / name).exists():
            raise not_ours(folder / name)
    if earlier and not overwrite:
        raise InputError(f"{folder} already holds an export. Add --overwrite to replace it.")
    return names
