"""The account of bad rows, and when there are too many."""

import numpy as np
import pandas as pd

from recbole_poi.conversion.layout import SourceTable
from recbole_poi.errors import InputError

UNLISTED = "place is not in the file of places"

_ALWAYS_TOLERATED = 10  # bad rows, unless they are over half of the file


def list_rejects(logs: list[SourceTable], file: np.ndarray, line: np.ndarray, causes: np.ndarray) -> pd.DataFrame:
    """With the rows that could not even be split into cells. `file` indexes `logs`."""
    found = []
    for index, table in enumerate(logs):
        here = file == index
        texts = map("\t".join, table.cells.loc[line[here]].to_numpy())
        rows = [*table.broken, *zip(line[here], causes[here], texts, strict=True)]
        found += [(table.name, *row) for row in sorted(rows)]
    return pd.DataFrame(found, columns=["file", "line", "cause", "row"])


def check_bad_share(
    logs: list[SourceTable], place_tables: list[SourceTable], rejects: pd.DataFrame, good: int, share: float | None
) -> None:
    total = good + len(rejects)
    usual = max(logs[0].layout.format.max_bad_share * total, min(_ALWAYS_TOLERATED, total / 2))
    if good and len(rejects) <= (usual if share is None else share * total):
        return
    causes = rejects["cause"].value_counts()
    first = rejects[rejects["cause"] == causes.index[0]].iloc[0]
    mend = "Check --format, --columns and --time_format, or raise --max_bad_share."
    if first["cause"] == UNLISTED:
        log, places = next(table for table in logs if table.name == first["file"]), place_tables[0]
        asked, listed = log.column("place").loc[first["line"]], places.column("place").iloc[0]
        mend = f"Its place id is {asked!r}, and {places.name} has ids such as {listed!r}. Spell them alike."
    raise InputError(
        f"{len(rejects):,} of the {total:,} rows of {', '.join(table.name for table in logs)} are bad "
        f"({', '.join(f'{cause}: {count:,}' for cause, count in causes.items())}). Line {first['line']} is "
        f"{first['row'][:200]!r}. {mend}"
    )
