"""Which tables hold check-ins and which hold places, and whether together they hold all that is needed."""

from recbole_poi.conversion.layout import SourceTable, plain
from recbole_poi.conversion.options import Options
from recbole_poi.errors import InputError, unknown

_COORDINATES = ("latitude", "longitude")


def sort_tables(
    tables: list[SourceTable], options: Options, history: bool
) -> tuple[list[SourceTable], list[SourceTable]]:
    """The tables of check-ins, and those of places. A `history` needs no coordinates, nor every named column."""
    if not history:
        _check_named_columns(tables, options)
    with_users = any("user" in table.layout.position for table in tables)
    logs = [table for table in tables if not _may_be_places(table, with_users)]
    # A table of places may say when each was created. It is told from one person's visits by the other tables.
    logs = logs or [table for table in tables if table.has_time]
    places = [table for table in tables if table not in logs]
    if not logs:
        raise InputError(
            f"{tables[0].name} holds places only{_columns_of(tables[0])}. Give the file of check-ins with it, or if "
            "this is that file, name its columns with --columns=user=NAME,time=NAME."
        )
    located = history or has_coordinates(tables)
    for table in logs:
        roles = table.layout.position.keys() | ({"user"} if options.one_user else set())
        missing = [role for role in ("user", "place") if role not in roles] + ["time"] * (not table.has_time)
        _refuse(table, missing + ([] if located else _overlooked(table)), "--columns")
        if options.one_user and "user" in table.layout.position and not history:
            raise InputError(f"{table.name} has a column of users{_columns_of(table)}. Leave --one_user out.")
    check_place_tables(places)
    return logs, places


def check_place_tables(tables: list[SourceTable]) -> None:
    for table in tables:
        described = "category" in table.layout.position
        missing = _overlooked(table) if described else _missing_coordinates(table)
        _refuse(table, ["place"] * ("place" not in table.layout.position) + missing, "--place_columns")


def holds_places_only(tables: list[SourceTable]) -> bool:
    return not any(table.has_time or "user" in table.layout.position for table in tables)


def _missing_coordinates(table: SourceTable) -> list[str]:
    roles = table.layout.position
    return [] if "point" in roles else [axis for axis in _COORDINATES if axis not in roles]


def _overlooked(table: SourceTable) -> list[str]:
    """Data may lack coordinates, but not have only one of them, or have them under names that we do not know."""
    missing = _missing_coordinates(table)
    return missing if len(missing) == 1 or table.layout.unnamed_degrees else []


def has_coordinates(tables: list[SourceTable]) -> bool:
    return any(not _missing_coordinates(table) for table in tables)


def _may_be_places(table: SourceTable, beside_users: bool) -> bool:
    position = table.layout.position
    if "user" in position or "place" not in position:
        return False
    if not table.has_time:
        return True
    created = beside_users and table.layout.is_at("time", "created_at")
    return not _missing_coordinates(table) and (created or table.column("place").is_unique)


def _columns_of(table: SourceTable) -> str:
    return f" (its columns are: {', '.join(filter(None, table.layout.header))})" if table.layout.header else ""


def _refuse(table: SourceTable, missing: list[str], flag: str) -> None:
    if not missing:
        return
    mends = [f"Name {'them' if missing[1:] else 'it'} with {flag}={','.join(f'{role}=NAME' for role in missing)}."]
    if "user" in missing:
        mends.append("If all rows are one person's, give --one_user.")
    if "latitude" in missing and flag == "--columns":
        mends.append("Coordinates may also come in a second file, of places.")
    raise InputError(
        f"{table.name} has no column for the {', the '.join(missing)}{_columns_of(table)}. {' '.join(mends)}"
    )


def _check_named_columns(tables: list[SourceTable], options: Options) -> None:
    """Each column that the user names must have taken its role."""
    headers = [name for table in tables for name in table.layout.header]
    names = ", ".join(table.name for table in tables)
    for flag, mapped in (("--columns", options.columns), ("--place_columns", options.place_columns)):
        for role, name in mapped.items():
            if any(table.layout.is_at(role, name) for table in tables):
                continue
            if plain(name) not in map(plain, headers) and not name.isdigit():
                raise unknown(f"column of {names}", name, headers)
            mend = "Numbers are for a file without a header." if name.isdigit() else "Check the other columns."
            raise InputError(f"{flag} gives {name!r} as the {role}, and no table of {names} fits that. {mend}")
