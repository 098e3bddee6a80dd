"""Saying what was understood of the sources, so that a misreading shows at once."""

from datetime import datetime, timedelta, timezone

import pandas as pd

from recbole_poi.conversion.layout import SourceTable, plain
from recbole_poi.fields import OFFSET, PLACE, TIME, USER

NO_COORDINATES = (
    "Warning: no coordinates were found, so GSBPL, S2GRec and HabitRec cannot run on this data. If the source has "
    "them, name them with --columns=latitude=A,longitude=B, or give the file of places too."
)
_MERGE_COUNTS = {"numrepeat", "clicktimes"}  # RecBole's columns for the visits behind a merged row
_SURELY_MERGED_ROWS = 1000


def describe_table(table: SourceTable, of_places: bool) -> list[str]:
    layout = table.layout
    names = layout.header or [f"column {number}" for number in range(1, layout.width + 1)]
    used = {role: column for role, column in layout.position.items() if not (of_places and role in ("time", "date"))}
    unused = [name for column, name in enumerate(names) if name.strip() and column not in used.values()]
    lines = [f"{table.name}: {len(table.cells):,} rows of {'places' if of_places else 'check-ins'}"]
    lines.append("  " + ", ".join(f"{role} = {names[column].strip()}" for role, column in used.items()))
    return lines + ([f"  Unused: {', '.join(unused)}"] if unused else [])


def first_checkin(checkins: pd.DataFrame) -> str:
    first = checkins.iloc[checkins[TIME].argmin()]
    zone = timezone(timedelta(minutes=round(first[OFFSET])))
    local = datetime(1970, 1, 1) + timedelta(seconds=first[TIME] + 60 * first[OFFSET])
    return f"First check-in: user {first[USER]} at {first[PLACE]}, on {local:%a %Y-%m-%d %H:%M} local time ({zone})."


def merged_warning(table: SourceTable) -> str | None:
    """RecBole publishes each data set twice, and one has a single row for each user and place."""
    if table.layout.format.name != "recbole":
        return None
    telling = _MERGE_COUNTS & set(map(plain, table.layout.header)) or len(table.cells) >= _SURELY_MERGED_ROWS
    if not telling or table.by_role().duplicated(["user", "place"]).any():
        return None
    return (
        f"Warning: {table.name} has one row for each user and place, as RecBole's merged files have. The revisits are "
        "gone, and they are most of what there is to predict. Use its not-merged files (the folder not_merged, as in "
        "gowalla-not-merged or foursquare-nyc-not-merged), or the publisher's own."
    )
