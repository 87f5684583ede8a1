"""Commits in SQLite, in the order in which they reached this device.

Every event has a *position* in that order, and a commit's row is keyed by that of its first event.
Notices, which tell subscribers that earlier events changed standing, take positions too.

One connection writes, on a worker thread; another reads, on the caller's. Reads are fetched in
whole chunks, because a cursor left open would pin the reader to an old version of the file.
"""

import heapq
import itertools
import os
import secrets
import sqlite3
import struct
import tempfile
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import trio

from hive_protocol import limits
from hive_protocol.commit import Class, Commit, Packed, unpack_trusted
from hive_protocol.graph import Place, Span, Stored
from hived.api.errors import HiveError

T = TypeVar("T")

FORMAT = 1
_ERA_BITS = 14
_SCHEMA = f"""
CREATE TABLE commits (
    position INTEGER PRIMARY KEY,
    id BLOB NOT NULL,
    class INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    header BLOB NOT NULL,
    signature BLOB NOT NULL,
    body BLOB
);
CREATE INDEX by_id ON commits (position >> {_ERA_BITS}, substr(id, 1, 4));
CREATE UNIQUE INDEX by_lane ON commits (lane, seq);
CREATE INDEX membership ON commits (position) WHERE class = 0;
CREATE TABLE notices (position INTEGER PRIMARY KEY, notice BLOB NOT NULL);
CREATE TABLE store (epoch TEXT NOT NULL);
"""
_COLUMNS = "position, lane, seq, depth, checksum, header, signature, body"
_SELECT = f"SELECT {_COLUMNS} FROM commits"
_BY_ID = f"""
WITH RECURSIVE eras(era) AS (
    SELECT max(position) >> {_ERA_BITS} FROM commits UNION ALL SELECT era - 1 FROM eras WHERE era > 0
)
SELECT {{}} FROM eras CROSS JOIN commits ON position >> {_ERA_BITS} = era
WHERE substr(id, 1, 4) BETWEEN substr(?1, 1, 4) AND substr(?2, 1, 4) AND id BETWEEN ?1 AND ?2 LIMIT ?3
"""
"""Ids are random, so each batch would rewrite most pages of a plain index. This one is cut into eras of positions,
and searched from the latest back. A database that release 1 made has the plain index, which serves the same query.
"""
_PLACE_BY_ID = _BY_ID.format("lane, seq, depth")
_CHUNK_ROWS = 32
_ROOM_BYTES = 256 * limits.KIB
"""How much the disk must take before a store that failed is tried again."""
_WAL_PAGES = 200  # a short WAL is soon overwritten in place, and that syncs faster than a growing file
_BULK_WAL_PAGES = 4000  # while history pours in, a long one saves copying the indexes' pages again and again
_NUMBERS = struct.Struct("<4q")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class DamagedError(HiveError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"the log's database is damaged: {cause}", "run `hive verify --repair`")
        self.cause = str(cause)


class CommitRow(NamedTuple):
    position: int
    stored: Stored

    @property
    def end(self) -> int:
        return self.position + self.commit.header.count - 1

    @property
    def commit(self) -> Commit:
        return self.stored.commit


class Store:
    """The `Archive` of a replica."""

    def __init__(
        self,
        path: Path,
        *,
        on_damage: Callable[[DamagedError], None] = lambda _: None,
        interrupt: Callable[[], None] | None = None,
    ) -> None:
        """A store that is given `interrupt` only reads, and calls that often so that it can raise."""
        self.path = path
        self._on_damage = on_damage
        self._interrupt = interrupt
        self._connections: list[sqlite3.Connection] = []
        self._reopening = threading.RLock()
        try:
            if not path.exists():
                path.touch(0o600)
            self._writer, self._reader = (self._connect(),) * 2 if interrupt else self._connect_both()
            epochs = self._query("SELECT epoch FROM store")
            if not epochs:
                raise DamagedError("it has no epoch")
        except BaseException as error:
            self.close()
            self._name_damage(error)
            raise
        self.epoch: str = epochs[0][0]

    def _connect_both(self) -> tuple[sqlite3.Connection, sqlite3.Connection]:
        try:
            writer = self._connect(f"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
            reader = self._connect()
            version = writer.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            # Two connections share an index file, and a full disk has no room for one.
            self.close()
            writer = reader = self._connect("PRAGMA locking_mode = EXCLUSIVE")
            version = writer.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise HiveError(f"{self.path} was written by a newer hive", "upgrade hive")
        if version == 0:
            epoch = f"INSERT INTO store VALUES ('{secrets.token_hex(4)}');"
            writer.executescript(f"BEGIN; {_SCHEMA} {epoch} PRAGMA user_version = {FORMAT}; COMMIT;")
        return writer, reader

    @property
    def lacks_room(self) -> bool:
        """Whether it was opened on a full disk."""
        return self._writer is self._reader

    def reopen(self, *, check: bool) -> None:
        """Recover from a failed write. Raises OSError or sqlite3.Error while the disk still takes none.

        After a failed fsync, nothing that the old connections cached can be believed, and the write may or may not have
        landed. New ones read the journal again, and a checkpoint writes and syncs all that they find in it.
        """
        with tempfile.TemporaryFile(dir=self.path.parent, buffering=0) as probe:
            while probe.tell() < _ROOM_BYTES:
                probe.write(os.urandom(_ROOM_BYTES // 4))
            os.fsync(probe.fileno())
        with self._reopening:
            self.close()
            self._writer, self._reader = self._connect_both()
            self._writer.execute("PRAGMA wal_checkpoint(FULL)")
        if check and (found := self._writer.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise self._report(DamagedError(found))

    def _connect(self, first: str = "") -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        self._connections.append(connection)
        connection.executescript(f"{first}; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        return connection

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    def append(self, rows: Sequence[CommitRow], notices: Sequence[tuple[int, bytes]] = ()) -> None:
        """All of it is durable on return, or none of it is stored."""
        insert = "INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        try:
            if len(rows) == 1 and not notices:
                self._writer.execute(insert, _columns(rows[0]))
                return
            self._writer.execute(f"PRAGMA wal_autocheckpoint = {_BULK_WAL_PAGES}")
            with self._writer:
                self._writer.execute("BEGIN")
                self._writer.executemany(insert, map(_columns, rows))
                self._writer.executemany("INSERT INTO notices VALUES (?, ?)", notices)
            self._writer.execute(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
        except sqlite3.DatabaseError as error:
            self._name_damage(error)
            raise

    def last_position(self) -> int:
        last = next(self.rows(descending=True), None)
        notice = self._query("SELECT max(position) FROM notices")[0][0]
        return max(last.end if last else 0, notice or 0)

    def place_of(self, commit_id: bytes) -> Place | None:
        found = self._query(_PLACE_BY_ID, commit_id, commit_id, 1)
        return Place(*found[0]) if found else None

    def id_at(self, lane: int, seq: int) -> bytes:
        return bytes(self._query("SELECT id FROM commits WHERE lane = ? AND seq = ?", lane, seq)[0][0])

    def ids(self, low: int, high: int) -> dict[int, bytes]:
        """The ids under which the commits between two positions are filed."""
        return dict(self._query("SELECT position, id FROM commits WHERE position BETWEEN ? AND ?", low, high))

    def spans(self, spans: Iterable[Span]) -> Iterator[Stored]:
        return (self._row(columns).stored for columns in self._columns_in(spans))

    def packed(self, spans: Iterable[Span]) -> Iterator[Packed]:
        return map(self._intact, self._columns_in(spans))

    def _columns_in(self, spans: Iterable[Span]) -> Iterator[tuple[Any, ...]]:
        positions = heapq.merge(*map(self._positions, spans))
        while chunk := list(itertools.islice(positions, _CHUNK_ROWS)):
            marks = ",".join("?" * len(chunk))
            yield from self._query(f"{_SELECT} WHERE position IN ({marks}) ORDER BY position", *chunk)

    def _positions(self, span: Span) -> Iterator[int]:
        select = "SELECT position FROM commits WHERE lane = ? AND seq > ? AND seq <= ? ORDER BY seq"
        for after in range(span.after, span.until, _CHUNK_ROWS):
            until = min(span.until, after + _CHUNK_ROWS)
            found = self._query(select, span.lane, after, until)
            if len(found) != until - after:
                raise self._report(DamagedError("commits are missing from it"))
            yield from [position for (position,) in found]

    def of_class(self, class_: Class) -> Iterator[Stored]:
        return (row.stored for row in self.rows(classes=[class_]))

    def rows(
        self, start: int | None = None, *, classes: Collection[Class] = tuple(Class), descending: bool = False
    ) -> Iterator[CommitRow]:
        """Commits in order, from the one that starts at or next beyond a position."""
        wanted = " OR ".join(f"class = {class_.value}" for class_ in classes)
        bound, order, step = ("<=", "DESC", -1) if descending else (">=", "", 1)
        select = f"{_SELECT} WHERE position {bound} ? AND ({wanted}) ORDER BY position {order} LIMIT ?"
        position, size = (2**62 * -step if start is None else start), 2
        while True:
            chunk = self._query(select, position, size)
            yield from map(self._row, chunk)
            if len(chunk) < size:
                return
            position, size = chunk[-1][0] + step, min(size * 4, _CHUNK_ROWS)

    def row_at(self, position: int) -> CommitRow | None:
        """The commit that holds the event at a position."""
        row = next(self.rows(position, descending=True), None)
        return row if row and position <= row.end else None

    def rows_by_id(self, low: bytes, high: bytes, limit: int) -> list[CommitRow]:
        found = self._query(_BY_ID.format(_COLUMNS), low, high, limit)
        return [self._row(columns) for columns in found]

    def notices(self, low: int, high: int, *, descending: bool = False) -> Iterator[tuple[int, bytes]]:
        order = "DESC" if descending else ""
        select = f"SELECT position FROM notices WHERE position BETWEEN ? AND ? ORDER BY position {order}"
        for (position,) in self._query(select, low, high):
            yield position, self._query("SELECT notice FROM notices WHERE position = ?", position)[0][0]

    def check_file(self) -> list[str]:
        """One long statement, so SQLite itself has to ask whether to go on."""

        def is_interrupted() -> bool:
            try:
                if self._interrupt:
                    self._interrupt()
            except BaseException:
                return True
            return False

        self._reader.set_progress_handler(is_interrupted, 100_000)
        try:
            return [line for (line,) in self._query("PRAGMA integrity_check(8)") if line != "ok"]
        finally:
            self._reader.set_progress_handler(None, 0)

    def _row(self, columns: tuple[Any, ...]) -> CommitRow:
        return CommitRow(columns[0], Stored(unpack_trusted(self._intact(columns)), Place(*columns[1:4])))

    def _intact(self, columns: tuple[Any, ...]) -> Packed:
        position, lane, seq, depth, checksum, header, signature, body = columns
        try:
            if checksum == _checksum(position, lane, seq, depth, header, signature, body):
                return Packed(header, signature, body)
        except (TypeError, struct.error):
            pass
        raise self._report(DamagedError(f"the commit at position {position} fails its checksum"))

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        if self._interrupt:
            self._interrupt()
        try:
            with self._reopening:
                return self._reader.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            if self._interrupt:
                self._interrupt()
            self._name_damage(error)
            raise

    def _name_damage(self, error: BaseException) -> None:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            raise self._report(DamagedError(error)) from error

    def _report(self, damage: DamagedError) -> DamagedError:
        self._on_damage(damage)
        return damage

    def read_apart(self, read: Callable[["Store"], T]) -> T:
        """Read on a worker thread, with a reader of its own that stops at its next query when it is cancelled."""
        with self._reopening:
            is_exclusive = self.lacks_room
        if is_exclusive:  # it lets no other connection in
            return read(self)
        with closing(Store(self.path, interrupt=trio.from_thread.check_cancelled)) as store:
            return read(store)


def _columns(row: CommitRow) -> tuple[object, ...]:
    position, stored = row
    commit, place, packed = stored.commit, stored.place, stored.commit.packed
    where, parts = (place.lane, place.seq, place.depth), (packed.header, packed.signature, packed.body)
    return (position, commit.id, int(commit.header.class_), *where, _checksum(position, *where, *parts), *parts)


def _checksum(
    position: int, lane: int, seq: int, depth: int, header: bytes, signature: bytes, body: bytes | None
) -> int:
    """SQLite notices a broken page, but not a flipped bit inside a value."""
    return zlib.crc32(body or b"", zlib.crc32(_NUMBERS.pack(position, lane, seq, depth) + header + signature))


async def read_in_thread(store: Store, read: Callable[[Store], T]) -> T:
    return await trio.to_thread.run_sync(store.read_apart, read)
