"""The record's database. A call only joins a list, and is on disk within half a second."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import trio

from hived.api.errors import HiveError
from hived.core.runtime.pacing import paced

T = TypeVar("T")
FLUSH_S = 0.5
_WAITING_CALLS = 50_000


class RecordedCall(NamedTuple):
    time_ms: int
    origin: Literal["hook", "gateway", "transcript"]
    client: str
    conversation: str
    folder: str
    project: str
    """This is the name that the team may see, and is empty outside the workspace's projects."""
    repository: str
    tool: str
    text: str
    actions: bytes
    server: str = ""
    agent: str = ""
    session: str = ""
    branch: str = ""
    program: str = ""
    decision: str = ""
    """It is empty for a call that only a transcript tells of."""
    policy: str = ""
    rule: int = 0
    rule_id: str = ""
    scope: str = ""
    risks: str | None = None
    """These were found at the time, and are None if nobody looked."""
    is_owed: bool = False
    """Whether the log is yet to hear of it."""
    key: str | None = None
    """This keeps what a transcript repeats from being stored twice."""


COLUMNS = ", ".join(RecordedCall._fields)
INSERT_CALL = f"INSERT OR IGNORE INTO calls ({COLUMNS}) VALUES ({', '.join('?' * len(RecordedCall._fields))})"
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
BEGIN;
CREATE TABLE IF NOT EXISTS calls (id INTEGER PRIMARY KEY AUTOINCREMENT, {COLUMNS});
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (time_ms);
CREATE INDEX IF NOT EXISTS calls_owed ON calls (id) WHERE is_owed;
CREATE UNIQUE INDEX IF NOT EXISTS calls_by_key ON calls (key) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS calls_unheard ON calls (time_ms) WHERE origin = 'transcript';
CREATE TABLE IF NOT EXISTS latest (client, origin, time_ms, PRIMARY KEY (client, origin));
CREATE TABLE IF NOT EXISTS usage (
    id PRIMARY KEY, time_ms, client, conversation, project, session, model,
    input, cache_read, cache_written, output, microdollars, is_owed, told DEFAULT '[0,0,0,0,0]'
);
CREATE INDEX IF NOT EXISTS usage_by_time ON usage (time_ms);
CREATE INDEX IF NOT EXISTS usage_owed ON usage (id) WHERE is_owed;
CREATE TABLE IF NOT EXISTS bookmarks (path PRIMARY KEY, version, bookmark);
CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, value);
COMMIT;
"""
NOTE_LATEST = "INSERT INTO latest VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET time_ms = max(time_ms, excluded.time_ms)"


class CallRecord:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.damaged_copy = path.with_name(f"unreadable-{path.name}")
        self._waiting: list[Callable[[], RecordedCall]] = []
        self._added = trio.Event()
        self._lock = trio.StrictFIFOLock()
        self._flushing = trio.Lock()
        self.last_id = 0
        self.grown = trio.Event()
        self._connection: sqlite3.Connection | None = None

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been recorded yet, so that there is not even a file."""
        return not self._waiting and not self._path.exists()

    def add(self, describe: Callable[[], RecordedCall]) -> None:
        """The call is described later, when it has been answered."""
        if len(self._waiting) < _WAITING_CALLS:
            self._waiting.append(describe)
            self._added.set()

    async def run(self) -> None:
        try:
            while True:
                await self._added.wait()
                await trio.sleep(FLUSH_S)
                await self.flush()
        finally:
            with trio.CancelScope(shield=True), suppress(HiveError):
                await self.flush()

    async def flush(self) -> None:
        async with self._flushing:
            if taken := self._waiting[:]:
                calls = await paced(describe() for describe in taken)
                with trio.CancelScope(shield=True):
                    self.last_id = await self.write(lambda database: _store(database, calls))
                    self.grown.set()
                    self.grown = trio.Event()
                    del self._waiting[: len(taken)]
            if not self._waiting and self._added.is_set():
                self._added = trio.Event()

    async def write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Run one transaction on a worker thread."""
        async with self._lock:
            return await trio.to_thread.run_sync(self._write, change)

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Run a query of any length on a worker thread, while calls go on being recorded."""

        def read() -> T:
            with closing(sqlite3.connect(":memory:" if is_empty else self._path)) as database:
                if is_empty:
                    database.executescript(_SCHEMA)
                return query(database)

        if not (is_empty := self.is_empty):
            await self.flush()
            await self.write(lambda database: None)
        try:
            return await trio.to_thread.run_sync(read, abandon_on_cancel=True)
        except sqlite3.Error as error:
            raise self._fault(error) from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _write(self, change: Callable[[sqlite3.Connection], T], *, is_retry: bool = False) -> T:
        """A record that is damaged is set aside, and a new one begun."""
        try:
            if self._connection is None or not self._path.exists():
                self.close()
                self._path.touch(0o600)
                self._connection = sqlite3.connect(self._path, check_same_thread=False)
                self._connection.executescript(_SCHEMA)
            with self._connection:
                return change(self._connection)
        except (sqlite3.Error, OSError) as error:
            self.close()
            if is_retry or type(error) is not sqlite3.DatabaseError:
                raise self._fault(error) from error
        self._path.replace(self.damaged_copy)
        return self._write(change, is_retry=True)

    def _fault(self, error: Exception) -> HiveError:
        return HiveError(f"the record of calls cannot be used: {error}", f"free some space, or delete {self._path}")


def _store(database: sqlite3.Connection, calls: list[RecordedCall]) -> int:
    database.executemany(INSERT_CALL, calls)
    latest = {(call.client, call.origin): call.time_ms for call in calls}
    database.executemany(NOTE_LATEST, [(*key, time_ms) for key, time_ms in latest.items()])
    return int(database.execute("SELECT max(id) FROM calls").fetchone()[0])
