"""The `recommend` command, over `load`."""

import csv
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_poi.conversion.options import take_options
from recbole_poi.errors import InputError
from recbole_poi.experiment.folder import CHECKINS, PLACES, RANKS
from recbole_poi.serving.export import write_lists
from recbole_poi.serving.map import check_map
from recbole_poi.serving.recommender import load

logger = logging.getLogger(__name__)


def recommend(
    run_dir: str,
    user: list[str] | None = None,
    all_users: bool = False,
    history: list[str] | None = None,
    model: str | None = None,
    json: bool = False,
    output: str | None = None,
    map: str | None = None,
    **options: Any,
) -> None:
    if all_users == bool(user or history):
        raise InputError("Say whose lists to make: give one of --user=ID, --all_users and --history=FILE.")
    if "exclude" in options:
        options["exclude"] = _ids_in(Path(options["exclude"]))
    inputs = [*(Path(file) for file in history or []), *(Path(run_dir, name) for name in (CHECKINS, PLACES, RANKS))]
    if output and Path(output).resolve() in (file.resolve() for file in inputs):
        raise InputError(f"--output={output} would replace an input. Choose another name.")
    recommender = load(run_dir, model)
    logger.info("%s", recommender.label)
    reading = take_options(options)
    people = recommender.people(user, history, **reading)
    if map:
        check_map(people, Path(map))
    parts = recommender.lists(people, **options)
    if map or json or not output:
        table = pd.concat(parts, ignore_index=True)
        parts = iter([table])
    if output:
        logger.info("Wrote %s: %d rows for %d users.", output, write_lists(parts, Path(output)), len(people))
    if map:
        recommender.draw(map, people, table)
        logger.info("Wrote %s.", map)
    if json:
        print(table.to_json(orient="records", indent=2, force_ascii=False, double_precision=15))
    elif not output:
        print(_shown(table))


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
    formats = {"score": "{:.4g}".format, "distance_km": "{:.2f}".format}
    return table.drop(columns=unused).to_string(index=False, formatters=formats)
