"""The commands `recommend` and `replay`, which take files where their functions take values."""

import csv
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import recbole_poi
from recbole_poi.conversion.options import take_options
from recbole_poi.conversion.record import sources_like
from recbole_poi.errors import InputError
from recbole_poi.files import write_text
from recbole_poi.ownership import check_not_inputs, paths_among
from recbole_poi.printing import one_line
from recbole_poi.runs.folder import CONTENTS, RunFolder
from recbole_poi.serving.export import write_lists
from recbole_poi.serving.map import check_map, map_page
from recbole_poi.serving.recommender import load, warn_of_empty

logger = logging.getLogger(__name__)


def recommend(
    run_dir: str,
    user: list[str] | None = None,
    all_users: bool = False,
    history: list[str] | None = None,
    history_mode: str | None = None,
    at: str | None = None,
    near: str | None = None,
    exclude: list[str] | None = None,
    model: str | None = None,
    json: bool = False,
    output: str | None = None,
    map: str | None = None,
    **options: Any,
) -> str | None:
    """Returns what to print."""
    if near and not (user or history or all_users):  # someone who is new in town
        user = [""]
    if all_users == bool(user or history):
        raise InputError("Say whose lists to make: give one of --user=ID, --all_users and --history=FILE.")
    options["exclude"] = _excluded(exclude)
    recommender = load(run_dir, model)
    inputs = paths_among(
        history, exclude, options.get("suggest_file"), [RunFolder(run_dir) / name for name in CONTENTS]
    )
    for flag, name in {"--output": output, "--map": map}.items():
        for path in paths_among(name):
            check_not_inputs([path], inputs + sources_like(path, recommender.task.city.record), flag)
    logger.info("%s", recommender.label)
    users = user[0] if user and len(user) == 1 else user
    people = recommender.people(users, history, history_mode, near, **take_options(options))
    rules, tally = recommender.rules(options), _Tally()
    if map:
        recommender.check_located("--map")
        check_map(people, Path(map))
    parts = tally.counted(recommender.tables(people, at, rules))
    if map or json or not output:
        table = pd.concat(parts, ignore_index=True)
        parts, table.attrs["no_list"] = iter([table]), tally.no_list
    if output:
        write_lists(parts, Path(output).expanduser())
        logger.info("Wrote %s: %d rows for %d users.", output, tally.rows, len(people) - len(tally.no_list))
    warn_of_empty(tally.no_list, len(people))
    if map:
        write_text(Path(map).expanduser(), map_page(recommender, people, table, rules.filters))
        logger.info("Wrote %s.", map)
    if json:  # all ASCII, which is UTF-8 whatever the encoding of stdout
        return table.to_json(orient="records", indent=2, double_precision=15)
    return None if output else _shown(table)


def replay(run_dir: str, json: bool = False, exclude: list[str] | None = None, **options: Any) -> str:
    if "source" not in options:
        raise InputError("`replay` needs --source, a file of later check-ins.")
    result = recbole_poi.replay(run_dir, exclude=_excluded(exclude), **options)
    if json:
        logger.info("%s", " ".join(result.notes))
    return result.as_json() if json else str(result)


@dataclass
class _Tally:
    rows: int = 0
    no_list: dict[str, str] = field(default_factory=dict)

    def counted(self, parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for part in parts:
            self.rows += len(part)
            self.no_list |= part.attrs.pop("no_list")
            yield part


def _excluded(files: list[str] | None) -> list[str]:
    return [place for file in paths_among(files) for place in _ids_in(file)]


def _ids_in(path: Path) -> list[str]:
    """The first column of a file of ids. A header matches no place, and does no harm."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Give place ids, one a line.") from None
    return [row[0].strip() for row in csv.reader(lines) if row and row[0].strip()]


def _shown(table: pd.DataFrame) -> str:
    if table.empty:
        return "\n".join(f"{cause[0].upper()}{cause[1:]}." for cause in sorted(set(table.attrs["no_list"].values())))
    unused = [name for name in ("user", "name", "popular_fallback") if not table[name].astype(bool).any()]
    unused += [name for name in ("latitude", "longitude", "distance_km") if table["latitude"].isna().all()]
    formats = {"score": "{:.4g}".format, "distance_km": "{:.2f}".format}
    table = table.assign(**{name: table[name].map(one_line) for name in ("user", "place", "name", "category")})
    return table.drop(columns=unused).to_string(index=False, formatters=formats)
