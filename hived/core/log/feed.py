"""The log as subscribers see it: numbered entries, and cursors to resume from.

A cursor is `epoch-position-mark`. The epoch changes when the database is made anew. A copy of the
file that is put back keeps its epoch, so the mark, taken from the entry at that position, tells
whether the position still means what it did.
"""

import fnmatch
import heapq
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from hive_protocol.commit import Class, Record
from hive_protocol.events import INDEX_BYTES, event_id, resolve, spell
from hive_protocol.projections import VOCABULARIES
from hive_protocol.replica import counts
from hived.api.errors import CursorError, HiveError
from hived.api.history import Entry
from hived.core.log.log import Log
from hived.core.log.notices import Notice
from hived.core.log.store import CommitRow

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso_time(time_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Filter:
    """Notices pass every filter: a subscriber must hear that what it saw has become void."""

    def __init__(self, kinds: Sequence[str], authors: set[bytes] | None, activity: bool, from_ms: int = 0) -> None:
        self.has_kinds = bool(kinds)
        self.from_ms = from_ms
        self.authors = authors
        self.matches = re.compile("|".join(map(fnmatch.translate, kinds or ["*"])), re.IGNORECASE).match
        self.classes = list(Class) if activity or kinds else [Class.MEMBERSHIP, Class.STATE]


Commits = Callable[[int, int, Filter, bool], Iterable[CommitRow]]


class Feed:
    def __init__(self, log: Log, by_kind: Commits | None = None) -> None:
        """`by_kind` does what `commits` does, but passes over those that hold no wanted kind."""
        self._by_kind = by_kind or self.commits
        self._log = log
        self._replica = log.replica

    def cursor(self, position: int) -> str:
        row = self._log.store.row_at(position) if position else None
        notices = self._log.store.notices(position, position)
        mark = row.commit.id if row else next((_notice(data).cause for _, data in notices), b"")
        return self._cursor(position, mark)

    def _cursor(self, position: int, mark: bytes) -> str:
        return f"{self._log.store.epoch}-{position}-{mark[:4].hex() or 0}"

    def position(self, cursor: str) -> int:
        parts = re.fullmatch(r"[0-9a-f]+-(\d{1,15})-[0-9a-f]+", cursor)
        if not parts:
            raise CursorError(f"{cursor} is not a cursor", "use the `cursor` of a line of `hive log --json`")
        position = int(parts[1])
        if position > self._log.position or self.cursor(position) != cursor:
            raise CursorError(
                "this cursor is from another device, or from before the log was restored",
                "read from the start, and skip the event ids that you have seen",
            )
        return position

    def scan(
        self, after: int, until: int, wanted: Filter, *, descending: bool = False
    ) -> Iterator[tuple[int, Entry | None]]:
        """Entries with their positions. A commit with none to show gives None, to mark progress."""
        stored = self._log.store.notices(after + 1, until, descending=descending)
        notices = ((position, _notice(data)) for position, data in stored)
        return heapq.merge(
            self._events(after, until, wanted, descending),
            (
                (position, self._notice_entry(position, one))
                for position, one in notices
                if one.time_ms >= wanted.from_ms
            ),
            key=lambda pair: pair[0],
            reverse=descending,
        )

    def commits(self, after: int, until: int, wanted: Filter, descending: bool) -> Iterator[CommitRow]:
        store = self._log.store
        partly_read = None if descending else store.row_at(after + 1)
        start = until if descending else partly_read.position if partly_read else after + 1
        for row in store.rows(start, classes=wanted.classes, descending=descending) if after < until else ():
            if row.position > until or row.end <= after:
                return
            yield row

    def _events(self, after: int, until: int, wanted: Filter, descending: bool) -> Iterator[tuple[int, Entry | None]]:
        for row in (self._by_kind if wanted.has_kinds else self.commits)(after, until, wanted, descending):
            commit = row.commit
            indexes = range(max(0, after + 1 - row.position), min(until, row.end) + 1 - row.position)
            by_author = wanted.authors is None or commit.header.author in wanted.authors
            may_show = commit.packed.body and by_author and commit.header.time_ms >= wanted.from_ms
            shown = [index for index in indexes if may_show and wanted.matches(commit.records[index]["kind"])]
            for index in reversed(shown) if descending else shown:
                yield row.position + index, self.entry(row, index)
            if not shown:
                yield min(until, row.end), None

    def entry(self, row: CommitRow, index: int) -> Entry:
        commit, membership = row.commit, self._replica.membership
        header, record = commit.header, commit.records[index]
        (event,) = VOCABULARIES[header.class_].read([record])
        return Entry(
            position=row.position + index,
            cursor=self._cursor(row.position + index, commit.id),
            id=spell(event_id(commit.id, index)),
            kind=event.kind,
            author=membership.name_of(header.author),
            device=header.author.hex(),
            time=iso_time(header.time_ms),
            data=_data(record, commit.id),
            void=not counts(membership, row.stored, index, event),
            summary=event.describe(),
        )

    def _notice_entry(self, position: int, notice: Notice) -> Entry:
        events = f"{len(notice.events)} earlier event{('s' if len(notice.events) != 1 else '')}"
        return Entry(
            position=position,
            cursor=self._cursor(position, notice.cause),
            id=f"notice:{position}",
            kind=notice.kind,
            author=self._replica.membership.name_of(notice.author),
            device=notice.author.hex(),
            time=iso_time(notice.time_ms),
            data={"events": [spell(id) for id in notice.events]},
            void=False,
            summary=f"made {events} {'void' if notice.kind == 'log.voided' else 'count again'}",
        )

    def find(self, spelled: str) -> tuple[CommitRow, int]:
        """An event's commit and index, from its id as `hive log` shows it, or from its position."""
        hint = "`hive log` shows each event's id, such as 3fa9c2d1:0"
        spelled, store = spelled.strip().lower(), self._log.store
        if re.fullmatch(r"\d{1,15}", spelled) and (row := store.row_at(int(spelled))):
            found, index = [row], int(spelled) - row.position
        elif parts := re.fullmatch(r"([0-9a-f]{4,64})(?::(\d{1,5}))?", spelled):
            low, high = (bytes.fromhex(parts[1].ljust(64, digit)) for digit in "0f")
            found, index = store.rows_by_id(low, high, limit=2), int(parts[2] or 0)
            if len(found) > 1 or (found and parts[2] is None and found[0].end > found[0].position):
                raise HiveError(f"{spelled} fits more than one event", hint)
        else:
            found, index = [], 0
        if not found or found[0].end > self._log.position or index >= len(found[0].commit.records):
            raise HiveError(f"there is no event {spelled}", hint)
        return found[0], index


def _notice(data: bytes) -> Notice:
    return msgspec.msgpack.decode(data, type=Notice)


def _data(record: Record, commit_id: bytes) -> dict[str, object]:
    """An event's fields as JSON values, with references to events spelled as their ids."""

    def plain(value: object, is_ref: bool = False) -> object:
        match value:
            case bytes() if is_ref and len(value) >= INDEX_BYTES:
                return spell(resolve(value, commit_id))
            case bytes():
                return value.hex()
            case list() | tuple():
                return [plain(item, is_ref) for item in value]
            case dict():
                return {key: plain(item) for key, item in value.items()}
            case float() if not math.isfinite(value):
                return None
        return value

    return {key: plain(value, key in ("replaces", "install")) for key, value in record.items() if key != "kind"}
