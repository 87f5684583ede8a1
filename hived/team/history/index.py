"""A cache beside the log, by kind and by time, so that a question costs what its answer holds.

It follows the log at a distance, and is made anew whenever it does not fit: deleting it loses nothing.
"""

import heapq
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

import trio

from hive_protocol.commit import Class
from hive_protocol.projections import ACTIVITY
from hive_protocol.projections.calls import (
    OWN_TOOLS,
    ActivityDropped,
    CallsCounted,
    DeviceReported,
    PromptFetched,
    ResourceRead,
    TokensSpent,
    ToolCalled,
    TrialCounted,
)
from hived.api.errors import CursorError, HiveError
from hived.base.paths import Folder
from hived.core.log.feed import Feed, Filter
from hived.core.log.store import CommitRow
from hived.core.log.writer import Writer
from hived.core.runtime.pacing import paced

T = TypeVar("T")

HOUR_MS = 3_600_000
QUIET_S = 1.0
LONGEST_LAG_S = 60.0
_CHUNK_COMMITS = 4096
_FORMAT = 3
_SCHEMA = """
CREATE TABLE reached (one PRIMARY KEY, cursor);
CREATE TABLE names (kind PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE kinds (kind, position, PRIMARY KEY (kind, position)) WITHOUT ROWID;
CREATE TABLE hours (hour INTEGER PRIMARY KEY, position);
CREATE TABLE reports (author, seq, position, PRIMARY KEY (author, seq, position)) WITHOUT ROWID;
CREATE TABLE drops (time, position, lane, seq, count, PRIMARY KEY (time, position)) WITHOUT ROWID;
CREATE TABLE calls (
    time, position, lane, seq, server, tool, decision, failed, duration, project, agent, client, rule,
    rule_id, program, session, count, serial, PRIMARY KEY (time, position)
) WITHOUT ROWID;
CREATE UNIQUE INDEX told_once ON calls (time, lane, serial) WHERE serial;
CREATE TABLE spending (
    time, lane, serial, seq, client, model, project, session, todo, tokens, microdollars,
    PRIMARY KEY (time, lane, serial)
) WITHOUT ROWID;
CREATE TABLE tallies (trial, author, seq, position, PRIMARY KEY (trial, author, seq, position)) WITHOUT ROWID;
"""
_Rows = dict[str, list[tuple[Any, ...]]]


class LogIndex:
    def __init__(self, writer: Writer, folder: Folder) -> None:
        self._writer = writer
        self._log = writer.log
        self._feed = Feed(writer.log)
        self._path = folder.path / "index.db"
        self._reader: sqlite3.Connection | None = None
        self._reached = 0
        self._lock = trio.StrictFIFOLock()

    async def run(self) -> None:
        """While commits pour in, storing them comes first."""
        while True:
            with suppress(HiveError):  # as on a full disk; whoever asks a question is told
                await self.catch_up()
            await self._writer.changed(self._reached if self._reader else self._log.position)
            position = -1
            with trio.move_on_after(LONGEST_LAG_S):
                while position != (position := self._log.position):
                    await trio.sleep(QUIET_S)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader, self._reached = None, 0

    @property
    def is_far_behind(self) -> bool:
        return self._log.position - self._reached > _CHUNK_COMMITS

    async def catch_up(self) -> None:
        await self.read(lambda connection: None)

    async def read(self, query: Callable[[sqlite3.Connection], T], *, is_retry: bool = False) -> T:
        """Ask on a worker thread, once all that the log holds now is in."""

        def ask() -> T:
            with closing(self._connect()) as connection:
                return query(connection)

        try:
            async with self._lock:
                await self._extend(self._log.position)
            return await trio.to_thread.run_sync(ask)
        except (sqlite3.Error, OSError, CursorError) as error:
            async with self._lock:
                self._discard()
            if is_retry:
                raise HiveError(f"the log's index cannot be written: {error}", "free some disk space") from error
        return await self.read(query, is_retry=True)

    def _discard(self) -> None:
        self.close()
        for file in self._path.parent.glob(f"{self._path.name}*"):
            file.unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        self._path.touch(0o600)
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _open(self) -> tuple[sqlite3.Connection, str | None]:
        connection = self._connect()
        try:
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) == 0:
                connection.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN; {_SCHEMA} PRAGMA user_version = {_FORMAT}; COMMIT"
                )
            elif version != _FORMAT:
                raise sqlite3.DatabaseError("it is another version's")
            return connection, connection.execute("SELECT max(cursor) FROM reached").fetchone()[0]
        except sqlite3.Error:
            connection.close()
            raise

    async def _extend(self, until: int) -> None:
        if not self._reader:
            self._reader, cursor = await trio.to_thread.run_sync(self._open)
            self._reached = self._feed.position(cursor) if cursor else 0
        while self._reached < until:
            rows = itertools.takewhile(lambda row: row.end <= until, self._log.store.rows(self._reached + 1))
            tables: _Rows = {
                name: [] for name in ("kinds", "hours", "reports", "drops", "calls", "spending", "tallies")
            }
            ends: list[int] = await paced(_add(tables, row) for row in itertools.islice(rows, _CHUNK_COMMITS))
            reached = ends[-1] if len(ends) == _CHUNK_COMMITS else until
            tables["names"] = list({(kind,) for kind, _ in tables["kinds"]})
            await trio.to_thread.run_sync(self._write, tables, self._feed.cursor(reached))
            self._reached = reached

    def _write(self, tables: _Rows, cursor: str) -> None:
        with closing(self._connect()) as connection, connection:
            connection.execute("BEGIN")
            connection.execute("REPLACE INTO reached VALUES (1, ?)", (cursor,))
            for name, rows in tables.items():
                if rows:
                    connection.executemany(
                        f"INSERT OR IGNORE INTO {name} VALUES ({','.join('?' * len(rows[0]))})", rows
                    )

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        """Run a query whose answer is small. Raises sqlite3.Error."""
        return self._reader.execute(sql, parameters).fetchall() if self._reader else []

    def before(self, time_ms: int) -> int:
        """A position up to which every event is older than that."""
        with suppress(sqlite3.Error):
            for (first,) in self._rows("SELECT min(position) FROM hours WHERE hour >= ?", time_ms // HOUR_MS):
                return int(self._reached if first is None else first - 1)
        return 0

    def commits(self, after: int, until: int, wanted: Filter, descending: bool) -> Iterable[CommitRow]:
        """Those between two positions that may hold a wanted kind. What is not in the index yet is read through."""
        middle = min(max(after, self._reached), until)
        try:
            kinds = [kind for (kind,) in self._rows("SELECT kind FROM names") if wanted.matches(kind)]
        except sqlite3.Error:
            middle, kinds = after, []
        partly_read = self._log.store.row_at(after + 1)
        first = partly_read.position if partly_read else after + 1
        merged = heapq.merge(*(self._positions(kind, first, middle, descending) for kind in kinds), reverse=descending)
        indexed = filter(None, (self._log.store.row_at(position) for position, _ in itertools.groupby(merged)))
        parts = [indexed if middle > after else (), self._feed.commits(middle, until, wanted, descending)]
        return itertools.chain(*(reversed(parts) if descending else parts))

    def _positions(self, kind: str, low: int, high: int, descending: bool) -> Iterator[int]:
        order = "DESC" if descending else ""
        select = f"SELECT position FROM kinds WHERE kind = ? AND position BETWEEN ? AND ? ORDER BY 1 {order} LIMIT 64"
        while True:
            reached = self._reached
            try:
                found = self._rows(select, kind, low, high) if high <= reached else None
            except sqlite3.Error:
                found = None
                self._discard()
            if found is None:
                raise HiveError("the log's index is being rebuilt", "try again")
            if not found:
                return
            yield from (position for (position,) in found)
            low, high = (low, found[-1][0] - 1) if descending else (found[-1][0] + 1, high)


def _add(tables: _Rows, row: CommitRow) -> int:
    commit, place = row.commit, row.stored.place
    time_ms = commit.header.time_ms
    tables["kinds"] += [(kind, row.position) for kind in {record["kind"] for record in commit.records}]
    if not tables["hours"] or tables["hours"][-1][0] != time_ms // HOUR_MS:
        tables["hours"].append((time_ms // HOUR_MS, row.position))
    for position, event in enumerate(
        ACTIVITY.read(commit.records) if commit.header.class_ is Class.ACTIVITY else (), row.position
    ):
        where = time_ms, position, place.lane, place.seq
        match event:
            case ToolCalled() | PromptFetched() | ResourceRead():
                outcome = event.decision, event.failed, min(max(event.duration_ms, 0), 2**53)
                source = event.project, event.agent, event.client, f"{event.policy}:{event.rule}" if event.rule else ""
                more = event.rule_id, event.program, event.session or "", 1, event.serial
                made = event.time_ms or time_ms, *where[1:], event.server, _name(event)
                tables["calls"].append((*made, *outcome, *source, *more))
            case CallsCounted():
                counted = event.time_ms, *where[1:], OWN_TOOLS, event.tool, "allowed", False, None, event.project
                rest = event.agent, event.client, "", "", event.program, event.session, event.count, event.serial
                tables["calls"].append((*counted, *rest))
            case TokensSpent():
                names = event.client, event.model, event.project, event.session, event.todo
                tables["spending"].append(
                    (event.time_ms, place.lane, event.serial, place.seq, *names, sum(event.tokens), event.microdollars)
                )
            case TrialCounted():
                tables["tallies"].append((event.trial, commit.header.author, place.seq, position))
            case ActivityDropped():
                tables["drops"].append((*where, event.count))
            case DeviceReported():
                tables["reports"].append((commit.header.author, place.seq, position))
    return row.end


def _name(call: ToolCalled | PromptFetched | ResourceRead) -> str:
    if isinstance(call, ToolCalled):
        return call.tool
    return f"prompt:{call.prompt}" if isinstance(call, PromptFetched) else f"resource:{call.scheme}"
