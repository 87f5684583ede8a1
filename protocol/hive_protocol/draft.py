"""The next commit, while commands are still adding to it."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from hive_protocol import codec, limits
from hive_protocol.commit import Class, Record, is_oversized
from hive_protocol.errors import CommitFullError, InvalidEventError, MalformedError
from hive_protocol.events import INDEXES, Event, Key, Setting
from hive_protocol.projections import VOCABULARIES
from hive_protocol.registers import Write
from hive_protocol.state import State

T = TypeVar("T")

_BODY_BYTES = limits.COMMIT_BYTES - 64 * limits.KIB  # the rest is room for the largest header


class Draft:
    """A view of the state with the pending events on top, so each command sees those before it."""

    def __init__(self, state: State, author: bytes, class_: Class) -> None:
        self.author = author
        self.class_ = class_
        self.events: list[Event] = []
        self.records: list[Record] = []
        self.screen: Callable[[Event], Event] | None = None
        """This sees each event first, and may give another in its place, or raise."""
        self._state = state
        self._holds_settings = class_ is Class.STATE
        self._latest: dict[str, dict[Key, int]] = {table: {} for table in state.tables}
        self._encoded = bytearray()

    def run(self, command: Callable[["Draft"], T]) -> T:
        """Let a command append. If it raises, or its events are unfit, none of them stays."""
        start = len(self.events)
        try:
            result = command(self)
            if len(self.events) > start:
                self._encode(start)
        except Exception:
            self._truncate(start)
            raise
        return result

    def append(self, event: Event) -> bytes:
        """Add an event, which replaces all that its register holds, and return a reference to it."""
        index = len(self.events)
        if index == limits.COMMIT_EVENTS:
            raise self._full()
        ref, event = INDEXES[index], self.screen(event) if self.screen else event
        if self._holds_settings:
            setting: Any = event
            key, latest = setting.key(self.author), self._latest[setting.table]
            if key in latest:
                setting.replaces = (INDEXES[latest[key]],)
            else:
                register = self._state.tables[setting.table].get(key)
                setting.replaces = tuple(register.live) if register else ()
            latest[key] = index
        self.events.append(event)
        return ref

    def live(self, table: str, key: Key) -> list[Write[Any]]:
        index = self._latest[table].get(key)
        if index is None:
            return self._state.live(table, key)
        event: Any = self.events[index]
        return [Write(INDEXES[index], 0, self.author, 0, event)]

    def registers(self, table: str) -> Iterable[Key]:
        return self._latest[table].keys() | self._state.registers(table)

    def alike(self, table: str, key: Key) -> Iterable[Key]:
        return {key, *self._state.alike(table, key)}

    def body(self) -> bytes:
        return codec.array_prefix(len(self.records)) + self._encoded

    def _encode(self, start: int) -> None:
        records = codec.unshaped(self.events[start:])
        try:
            VOCABULARIES[self.class_].check(records)
            encoded = codec.encode(records)[len(codec.array_prefix(len(records))) :]
        except (MalformedError, UnicodeError) as error:
            raise InvalidEventError(f"this cannot be recorded: {error}") from error
        if len(encoded) > limits.EVENT_BYTES and any(map(is_oversized, records)):
            raise InvalidEventError(f"an event may hold at most {limits.EVENT_BYTES // limits.KIB} KiB")
        if len(self._encoded) + len(encoded) > _BODY_BYTES:
            raise self._full()
        self.records += records
        self._encoded += encoded

    def _full(self) -> Exception:
        if self.records:
            return CommitFullError()
        return InvalidEventError(f"one change may hold at most {limits.COMMIT_BYTES // limits.MIB} MiB")

    def _truncate(self, length: int) -> None:
        if length == len(self.events):
            return
        del self.events[length:]
        for latest in self._latest.values():
            latest.clear()
        for index, event in enumerate(self.events):
            if isinstance(event, Setting):
                self._latest[event.table][event.key(self.author)] = index
