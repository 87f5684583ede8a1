"""Getting what is sound out of a damaged database.

The file is kept aside, and every commit in it that still verifies goes into a backup file. The daemon
merges that into a new database, and keeps trying as peers fill the holes: a commit that only this
device held may have to wait for a parent that only a peer still has.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from hive_protocol import codec
from hive_protocol.commit import Packed, unpack
from hive_protocol.errors import MalformedError
from hived.api.errors import HiveError
from hived.base.paths import Folder
from hived.core.log import backup_file

_STEPS_PAST_DAMAGE = 100_000


def salvage(folder: Folder) -> tuple[Path, int]:
    """Return where the damaged file went, and how many commits were saved from it."""

    def sound() -> Iterator[Packed]:
        if folder.salvaged.exists():
            with folder.salvaged.open("rb") as earlier, suppress(HiveError):
                yield from (commit.packed for page in backup_file.Reader(earlier).pages() for commit in page)
        for columns in _readable_rows(folder.database):
            try:
                yield unpack(codec.shaped(columns, Packed)).packed
            except MalformedError:
                continue

    saved = backup_file.write(folder.salvaged, bytes.fromhex(folder.workspace), sound())
    aside = folder.path / f"damaged-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.db"
    for suffix in ("-wal", "-shm", ""):
        part = Path(f"{folder.database}{suffix}")
        if part.exists():
            part.rename(f"{aside}{suffix}")
    folder.snapshot.unlink(missing_ok=True)
    return aside, saved


def _readable_rows(database: Path) -> Iterator[list[object]]:
    select = "SELECT position, header, signature, body FROM commits WHERE position > ? ORDER BY position LIMIT 1"
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        try:
            connection.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
        except sqlite3.DatabaseError:
            return
        position = failures = 0
        while failures < _STEPS_PAST_DAMAGE:
            try:
                row = connection.execute(select, (position,)).fetchone()
            except sqlite3.DatabaseError:
                # Probe onward in growing steps, until the search lands on a sound page again.
                failures += 1
                position += 1 + failures // 100
                continue
            if row is None:
                return
            position, failures = max(row[0], position + 1), 0
            yield list(row[1:])
