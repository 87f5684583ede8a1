"""`private.db` on disk: JSON records in SQLite, each under a collection and a key. All of this blocks.

The file only ever appears by a rename, complete, so one that is empty or has no version is damaged. It keeps a
rollback journal and overwrites what it deletes, so that a secret which is unset lingers in no page.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.atomic import write_atomically
from hived.base.paths import Folder

FORMAT = 1
LOSSES = ("store", "has_losses")
"""A record that exists from when anything is set aside until the features have drawn their conclusions."""

RecordKey = tuple[str, str]
Records = dict[RecordKey, bytes]

_SCHEMA = f"""
CREATE TABLE records (
    collection TEXT NOT NULL,
    key TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (collection, key)
);
PRAGMA user_version = {FORMAT};
"""
_UPSERT = """
INSERT INTO records VALUES (?, ?, ?, ?)
ON CONFLICT (collection, key) DO UPDATE SET checksum = excluded.checksum, value = excluded.value
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def read(path: Path) -> tuple[Records, bool]:
    """Every sound record, oldest first, and whether that is all of them."""
    records, is_whole = Records(), True
    with closing(_connect(path)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        try:
            connection.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
            if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise HiveError(f"{path} was written by a newer hive", "upgrade hive")
            for collection, key, checksum, value in connection.execute("SELECT * FROM records ORDER BY rowid"):
                if isinstance(value, bytes) and checksum == _checksum((collection, key), value):
                    records[collection, key] = value
                else:
                    is_whole = False
            return records, is_whole and connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGE:
                raise
            return records, False


def create(path: Path, records: Records) -> None:
    """Create the database in one step, in place of any file that is there."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(_SCHEMA)
        _apply(connection, records)
        Path(f"{path}-journal").unlink(missing_ok=True)
        write_atomically(path, connection.serialize())


def write(path: Path, changes: Mapping[RecordKey, bytes | None]) -> None:
    """All of it is durable on return, or none of it is stored. None deletes."""
    with closing(_connect(path)) as connection:
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;")
        _apply(connection, changes)


def set_aside(folder: Folder, name: str, content: bytes) -> None:
    """Keep what could not be read. `hive status` warns for as long as the copy exists."""
    write_atomically(folder.path / f"unreadable-{hashlib.sha256(content).hexdigest()[:8]}-{name}", content)


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)


def _apply(connection: sqlite3.Connection, changes: Mapping[RecordKey, bytes | None]) -> None:
    with connection:
        for record_key, value in changes.items():
            if value is None:
                connection.execute("DELETE FROM records WHERE collection = ? AND key = ?", record_key)
            else:
                connection.execute(_UPSERT, (*record_key, _checksum(record_key, value), value))


def _checksum(record_key: RecordKey, value: bytes) -> int:
    """SQLite notices a broken page, but not a flipped bit inside a value."""
    return zlib.crc32(value, zlib.crc32(json.dumps(record_key).encode()))
