"""`stats`: the counts that papers print, and what kind of targets a protocol gives."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from recbole_poi.conversion.sources import Sources
from recbole_poi.data.prepare import Tasks
from recbole_poi.data.task import Task
from recbole_poi.fields import PLACE, SPLITS, TIME, TRAJECTORY, USER
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.result import describe_task, task_label
from recbole_poi.settings.merge import ConfigFiles, user_settings


@dataclass(frozen=True)
class Stats:
    label: str
    counts: pd.DataFrame  # before and after the filter
    targets: pd.DataFrame  # for each split, its targets and the shares of each kind
    period: tuple[pd.Timestamp, pd.Timestamp]  # UTC, after the filter
    categories: int
    trajectories: int | None
    duplicates: int  # check-ins that repeat another's user, place and time, after the filter

    def __str__(self) -> str:
        whole = "{:,}".format
        counts = self.counts.to_string(
            formatters=dict.fromkeys(self.counts.columns[:3], whole), float_format="{:.1f}".format
        )
        targets = self.targets.to_string(formatters={"targets": whole}, float_format="{:.1%}".format, na_rep="-")
        facts = (
            f"Period: {self.period[0]:%Y-%m-%d} to {self.period[1]:%Y-%m-%d} (UTC). Categories: {self.categories:,}."
        )
        facts += f" Trajectories: {self.trajectories:,}." if self.trajectories else ""
        facts += f" Duplicate check-ins: {self.duplicates:,}."
        return "\n\n".join([self.label, counts, facts, targets])


def stats(
    dataset: str | None = None,
    *,
    source: Sources | None = None,
    overwrite: bool = False,
    config_files: ConfigFiles = None,
    **settings: Any,
) -> Stats:
    """Describe a data set under the filter and protocol that `run` would use with the same settings."""
    asked = user_settings(config_files, {"dataset": dataset, **settings})
    tasks = Tasks(asked, source, overwrite)
    resolved = resolve({"model": "Popular"} | asked, warn_unused=False)  # the default model takes seconds to import
    task = tasks.get(resolved)
    checkins, removed = task.city.checkins, task.city.record["filter_removed"]
    counts = pd.DataFrame(
        {name: [task.counts[name] + removed[name], task.counts[name]] for name in ("checkins", "users", "places")},
        index=["before the filter", "after the filter"],
    )
    counts["per user"], counts["per place"] = (
        counts["checkins"] / counts["users"],
        counts["checkins"] / counts["places"],
    )
    return Stats(
        task_label(describe_task(resolved, task)),
        counts,
        pd.DataFrame([_target_shares(task, split) for split in SPLITS], index=SPLITS),
        (pd.Timestamp(checkins[TIME].min(), unit="s"), pd.Timestamp(checkins[TIME].max(), unit="s")),
        len(task.category_ids),
        checkins[TRAJECTORY].nunique() if TRAJECTORY in checkins else None,
        int(checkins.duplicated([USER, PLACE, TIME]).sum()),
    )


def _target_shares(task: Task, split: str) -> dict[str, float]:
    queries = task.queries(split)
    if not len(queries):
        return {"targets": 0}
    # A target is a revisit if its place first appears, among the check-ins visible from its `begin`, before its `end`.
    visible = queries.log.place[queries.visible]
    sequence = torch.searchsorted(queries.begin, torch.arange(len(visible)), right=True)
    seen = pd.DataFrame({USER: sequence, PLACE: visible}).reset_index().groupby([USER, PLACE])["index"].min()
    asked = [torch.searchsorted(queries.begin, queries.begin, right=True).numpy(), queries.targets.place.numpy()]
    cold = task.not_in_train(split)
    return {
        "targets": len(queries),
        "revisits": (seen.reindex(pd.MultiIndex.from_arrays(asked)).to_numpy() < queries.end.numpy()).mean(),
        "same as previous place": (visible[queries.end - 1] == queries.targets.place).numpy().mean(),
        "user not in train": cold["user"] / len(queries),
        "place not in train": cold["place"] / len(queries),
    }
