"""What a forward reads: the log, or in a CI job the file of its own calls."""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import trio

from hive_protocol import codec
from hive_protocol.events import Event
from hived.api.caller import Caller
from hived.api.errors import HiveWarning
from hived.api.history import Entry, EntryPage, ReadEvents
from hived.core.core import Core
from hived.core.log.feed import Feed, Filter, iso_time
from hived.core.log.log import now_ms
from hived.team.history.stream import EventStream

PAGE_EVENTS = 200


class Source(Protocol):
    def end(self) -> str:
        """The cursor after all that it holds now."""

    def lag(self, cursor: str) -> int: ...

    async def page(self, cursor: str, kinds: tuple[str, ...], from_ms: int) -> EntryPage:
        """An empty cursor is the start. Raises CursorError."""

    async def grown(self, cursor: str) -> None: ...


class LogSource:
    def __init__(self, core: Core, stream: EventStream) -> None:
        self._writer = core.writer
        self._log = core.writer.log
        self._feed = Feed(core.writer.log)
        self._stream = stream

    def end(self) -> str:
        return self._feed.cursor(self._log.position)

    def lag(self, cursor: str) -> int:
        return max(0, self._log.position - _position(cursor))

    async def page(self, cursor: str, kinds: tuple[str, ...], from_ms: int) -> EntryPage:
        query = ReadEvents(since=cursor, kinds=kinds, activity=True, from_ms=from_ms, limit=PAGE_EVENTS)
        return await self._stream.events(Caller(), query)

    async def grown(self, cursor: str) -> None:
        await self._writer.changed(_position(cursor))


class CallFile:
    """Each line is an entry as `hive log --json` prints it. A cursor is `file-line-offset`."""

    def __init__(self, core: Core) -> None:
        self._path: Path = core.device.folder.calls
        self._writer = core.writer
        self._replica = core.writer.replica
        self._failures = core.failures
        self._grown = trio.Event()
        self._lines = self._size = 0
        if self._path.exists():
            with self._path.open("rb") as file:
                sizes = [len(line) for line in file if line.endswith(b"\n")]
            self._lines, self._size = len(sizes), sum(sizes)

    def append(self, event: Event) -> None:
        data, key = codec.unshaped(event), self._writer.key
        entry = Entry(
            position=self._lines + 1,
            cursor="",
            id=f"{secrets.token_hex(32)}:0",
            kind=data.pop("kind"),
            author=self._replica.membership.name_of(key),
            device=key.hex(),
            time=iso_time(now_ms()),
            data=data,
            void=False,
            summary=event.describe(),
        )
        try:
            with self._path.open("ab") as file:
                file.truncate(min(self._size, file.tell()))  # a kill or a full disk may have left part of a line
                file.write(json.dumps(entry).encode() + b"\n")
                file.flush()
                self._lines, self._size = self._lines + 1, file.tell()
        except OSError as error:
            self._failures.report(
                "calls",
                HiveWarning(
                    "audit", f"a call could not be recorded in {self._path}: {error.strerror}", "free some space"
                ),
            )
        self._grown.set()
        self._grown = trio.Event()

    def end(self) -> str:
        return f"file-{self._lines}-{self._size}"

    def lag(self, cursor: str) -> int:
        return max(0, self._lines - _position(cursor))

    async def page(self, cursor: str, kinds: tuple[str, ...], from_ms: int) -> EntryPage:
        line, offset, events = _position(cursor), int(cursor.rpartition("-")[2] or 0), list[Entry]()
        if offset > self._size:  # the file was taken away
            line = offset = 0
        wanted, until = Filter(kinds, None, True), min(self._lines, line + PAGE_EVENTS)
        if line < until:
            with self._path.open("rb") as file:
                file.seek(offset)
                while line < until:
                    line, text = line + 1, file.readline()
                    with suppress(ValueError):  # someone has edited it
                        entry: Entry = json.loads(text) | {"cursor": f"file-{line}-{file.tell()}"}
                        events += (
                            [entry] if wanted.matches(entry["kind"]) and entry["time"] >= iso_time(from_ms) else []
                        )
                offset = file.tell()
        return EntryPage(events=events, cursor=f"file-{line}-{offset}", more=line < self._lines)

    async def grown(self, cursor: str) -> None:
        if not self.lag(cursor):
            await self._grown.wait()


def _position(cursor: str) -> int:
    return int(cursor.split("-")[1]) if cursor else 0
