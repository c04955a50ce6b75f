"""A sweep's journal: every finished run goes into SQLite at once, and into Parquet at the end."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from mcfl_abm.errors import InputError
from mcfl_abm.store.tables import SCHEMAS
from mcfl_abm.types import Rows

JOURNAL = "journal.sqlite"
_COLUMNS = {name: schema.names for name, schema in SCHEMAS.items()}


class Entry(msgspec.Struct, array_like=True):
    """One run's result. Its rows are lists in the order of the table's columns."""

    tables: dict[str, list[list[Any]]] = {}
    warnings: list[str] = []
    error: str | None = None


def pack(rows: Rows, warnings: list[str]) -> bytes:
    tables = {
        name: [list(map(row.get, _COLUMNS[name])) for row in table]
        for name, table in rows.items()
        if table
    }
    return msgspec.msgpack.encode(Entry(tables, warnings))


def pack_failure(error: str) -> bytes:
    return msgspec.msgpack.encode(Entry(error=error))


Finished = tuple[str, bool, bytes]
"""A run's id, whether it succeeded, and its packed entry."""


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._decoder = msgspec.msgpack.Decoder(Entry)

    def record(self, runs: Iterable[Finished]) -> None:
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", runs)

    def has_succeeded(self, run_id: str) -> bool:
        query = "SELECT 1 FROM runs WHERE id = ? AND succeeded"
        return self._connection.execute(query, (run_id,)).fetchone() is not None

    def entry(self, run_id: str) -> Entry | None:
        row = self._connection.execute("SELECT entry FROM runs WHERE id = ?", (run_id,)).fetchone()
        return None if row is None else self._decoder.decode(row[0])


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    path = folder / JOURNAL
    try:
        connection = sqlite3.connect(path)
        try:
            # Exclusive locking lets the write-ahead log work on network disks too.
            connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, succeeded INT, entry BLOB);"
            )
            yield Journal(connection)
        finally:
            connection.close()
    except sqlite3.OperationalError as error:
        raise InputError(
            f"{path} cannot be written: {error}. The runs finished so far are kept: "
            "free some space, and give the same command again."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged: {error}. Delete it to redo the runs.") from None
