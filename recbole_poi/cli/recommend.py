"""The `recommend` command, over `load`."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_poi.conversion.options import take_options
from recbole_poi.conversion.record import sources_like
from recbole_poi.errors import InputError
from recbole_poi.ownership import check_not_inputs, paths_among
from recbole_poi.printing import one_line
from recbole_poi.runs.folder import CONTENTS, RunFolder
from recbole_poi.serving.export import write_lists
from recbole_poi.serving.map import check_map
from recbole_poi.serving.recommender import load

logger = logging.getLogger(__name__)


def recommend(
    run_dir: str,
    user: list[str] | None = None,
    all_users: bool = False,
    history: list[str] | None = None,
    history_mode: str | None = None,
    exclude: list[str] | None = None,
    model: str | None = None,
    json: bool = False,
    output: str | None = None,
    map: str | None = None,
    **options: Any,
) -> str | None:
    """Returns what to print."""
    if all_users == bool(user or history):
        raise InputError("Say whose lists to make: give one of --user=ID, --all_users and --history=FILE.")
    options["exclude"] = [place for file in paths_among(exclude) for place in _ids_in(file)]
    recommender = load(run_dir, model)
    inputs = [*paths_among(history, exclude), *(RunFolder(run_dir) / name for name in CONTENTS)]
    for flag, name in {"--output": output, "--map": map}.items():
        for path in paths_among(name):
            check_not_inputs([path], inputs + sources_like(path, recommender.task.city.record), flag)
    logger.info("%s", recommender.label)
    people = recommender.people(user, history, history_mode, **take_options(options))
    if map:
        recommender.check_located("--map")
        check_map(people, Path(map))
    rows_by_user: Counter[str] = Counter()
    parts = _counted(recommender.lists(people, **options), rows_by_user)
    if map or json or not output:
        table = pd.concat(parts, ignore_index=True)
        parts = iter([table])
    if output:
        write_lists(parts, Path(output).expanduser())
        logger.info("Wrote %s: %d rows for %d users.", output, rows_by_user.total(), len(rows_by_user))
    if left_out := len(people) - len(rows_by_user):
        logger.warning("%d of the %d users got no row: no place passes the filters for them.", left_out, len(people))
    if map:
        recommender.draw(map, people, table, options.get("private_category"))
        logger.info("Wrote %s.", map)
    if json:  # all ASCII, which is UTF-8 whatever the encoding of stdout
        return table.to_json(orient="records", indent=2, double_precision=15)
    return None if output else _shown(table)


def _counted(parts: Iterator[pd.DataFrame], rows_by_user: Counter[str]) -> Iterator[pd.DataFrame]:
    for part in parts:
        rows_by_user.update(part["user"].tolist())
        yield part


def _ids_in(path: Path) -> list[str]:
    """The first column of a file of ids. A header matches no place, and does no harm."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Give place ids, one a line.") from None
    return [row[0].strip() for row in csv.reader(lines) if row and row[0].strip()]


def _shown(table: pd.DataFrame) -> str:
    if table.empty:
        return "No place passes the filters."
    unused = [name for name in ("name", "popular_fallback") if not table[name].astype(bool).any()]
    unused += [name for name in ("latitude", "longitude", "distance_km") if table["latitude"].isna().all()]
    formats = {"score": "{:.4g}".format, "distance_km": "{:.2f}".format}
    table = table.assign(**{name: table[name].map(one_line) for name in ("user", "place", "name", "category")})
    return table.drop(columns=unused).to_string(index=False, formatters=formats)
