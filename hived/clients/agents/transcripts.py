"""What an agent's program has written down about its own conversations. These formats are private, and may change."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import ClassVar, NamedTuple

import msgspec

from hived.api.environment import Variables
from hived.base.rpc import Json
from hived.clients.files import ClientFormat

CHUNK_BYTES = 1 << 20
_LINE_BYTES = 16 << 20
_REST_S = 0.0005


class Tokens(NamedTuple):
    input: int = 0
    """These were neither read from a cache nor written to one."""
    cache_read: int = 0
    cache_written: int = 0
    output: int = 0


class Called(NamedTuple):
    id: str
    time_ms: int
    conversation: str
    folder: str
    tool: str
    arguments: Json


class Spent(NamedTuple):
    id: str
    """A later entry with the same id replaces this one, so what a resumed conversation repeats is counted once."""
    time_ms: int
    conversation: str
    folder: str
    model: str
    tokens: Tokens


class Bookmark(msgspec.Struct):
    """How far one file has been read."""

    place: int = 0
    context: dict[str, str] = {}
    skipped: int = 0
    is_at_end: bool = False


class Transcripts:
    """Most programs append lines of JSON to a file for each conversation. Every method blocks."""

    client: ClassVar[ClientFormat]
    folder: ClassVar[str]
    pattern: ClassVar[str]
    marks: ClassVar[tuple[bytes, ...]] = ()
    """A line that has none of these is not parsed."""
    private_folder: ClassVar[str] = ""
    """An agent that hive starts may have them here, in its own folder."""

    def files(self, variables: Variables) -> Iterator[Path]:
        return self.client.home_file(self.folder, variables).glob(self.pattern)

    def version(self, path: Path) -> tuple[int, int]:
        """When a file was last written, in milliseconds, and its size."""
        return (found := path.stat()).st_mtime_ns // 1_000_000, found.st_size

    def read(self, path: Path, bookmark: Bookmark) -> list[Called | Spent]:
        """Read the next part, and move the bookmark."""
        found: list[Called | Spent] = []
        with path.open("rb") as file:
            start = file.seek(bookmark.place if bookmark.place <= path.stat().st_size else 0)
            bookmark.place, bookmark.is_at_end = start, False
            while bookmark.place < start + CHUNK_BYTES:
                if not (line := file.readline(_LINE_BYTES)).endswith(b"\n") and len(line) < _LINE_BYTES:
                    bookmark.is_at_end = True
                    break
                bookmark.place += len(line)
                if any(mark in line for mark in self.marks):
                    try:
                        found += map(checked, self.read_line(msgspec.json.decode(line), bookmark.context, path))
                    except (msgspec.MsgspecError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
                        bookmark.skipped += 1
                    time.sleep(_REST_S if len(found) % 16 == 15 else 0)  # A call's thread gets the interpreter.
        return found

    def read_line(self, line: Json, context: dict[str, str], path: Path) -> Iterator[Called | Spent]:
        """`context` keeps what earlier lines have said. Any error makes the line count as not understood."""
        raise NotImplementedError


def checked(entry: Called | Spent) -> Called | Spent:
    if isinstance(entry, Spent) and not all(isinstance(count, int) and 0 <= count < 1 << 40 for count in entry.tokens):
        raise ValueError("a count of tokens is none")
    msgspec.convert(entry[:5], tuple[str, int, str, str, str])
    return entry


def as_ms(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp() * 1000)
