"""The server's SQLite file: every check-in that it has acknowledged, and the users who are to stay out."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from recbole_poi.errors import InputError
from recbole_poi.files import private_file, private_folder
from recbole_poi.runs.forgetting import user_hash
from recbole_poi.serving.checkins import Checkin

_MAGIC = b"SQLite format 3\0"
_APPLICATION, _VERSION = 0x52504F49, 1  # "RPOI"
_TABLES = (
    "CREATE TABLE checkins (id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, checkin TEXT NOT NULL, "
    "UNIQUE (user, checkin))",
    "CREATE TABLE forgotten (id INTEGER PRIMARY KEY AUTOINCREMENT, hash TEXT NOT NULL UNIQUE)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_VERSION}",
)
_WAIT_SECONDS = 30


class StoreError(InputError):
    """The file cannot be read or written."""


def is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


@dataclass(frozen=True)
class Entries:
    checkins: list[Checkin]
    forgotten: list[str]
    read_to: tuple[int, int]  # the last row of each


class Store:
    """The first write makes the file, so a server that is only asked for lists has none.

    It keeps SQLite's rollback journal: all that was acknowledged is then in the one file, and what was deleted in none.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def since(self, read_to: tuple[int, int] = (0, 0)) -> Entries:
        if not self.path.exists():
            return Entries([], [], read_to)
        with self._transaction("DEFERRED") as database:
            if not self._has_tables(database):
                return Entries([], [], read_to)
            checkins, forgotten = (
                database.execute(f"SELECT id, {column} FROM {table} WHERE id > ? ORDER BY id", [after]).fetchall()
                for (table, column), after in zip(
                    [("checkins", "checkin"), ("forgotten", "hash")], read_to, strict=True
                )
            )
        last = checkins[-1][0] if checkins else read_to[0], forgotten[-1][0] if forgotten else read_to[1]
        return Entries(
            [Checkin.model_validate_json(text) for _, text in checkins], [each for _, each in forgotten], last
        )

    def add(self, checkins: Sequence[Checkin]) -> None:
        """They are on the disk when this returns."""
        rows = [(each.user, each.model_dump_json(exclude_defaults=True), user_hash(each.user)) for each in checkins]
        with self._writing() as database:
            database.executemany(
                "INSERT OR IGNORE INTO checkins (user, checkin) SELECT ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM forgotten WHERE hash = ?)",
                rows,
            )

    def forget(self, user: str) -> int:
        """Returns how many check-ins were erased."""
        with self._writing() as database:
            database.execute("INSERT OR IGNORE INTO forgotten (hash) VALUES (?)", [user_hash(user)])
            return database.execute("DELETE FROM checkins WHERE user = ?", [user]).rowcount

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("IMMEDIATE") as database:
            if not self._has_tables(database):
                for statement in _TABLES:
                    database.execute(statement)
            yield database

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            if not self.path.exists():
                private_file(private_folder(self.path.parent) / self.path.name)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
                database.execute("PRAGMA secure_delete = ON")
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute(f"BEGIN {kind}")
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use {self.path} as the store of check-ins: {error}.") from None

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        application, version, tables = (
            database.execute(query).fetchone()[0]
            for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
        )
        if tables and application != _APPLICATION:
            raise StoreError(f"{self.path} is another program's database, and no store that `serve` wrote.")
        if version > _VERSION:
            raise StoreError(f"{self.path} was written by a newer release. Upgrade recbole-poi.")
        return bool(tables)
