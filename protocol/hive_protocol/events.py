"""What all events share: their ids, their base types, and reading them totally."""

import functools
import operator
from collections.abc import Iterable
from types import GenericAlias
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from hive_protocol import codec, limits
from hive_protocol.commit import Record
from hive_protocol.errors import MalformedError

INDEX_BYTES = 2
INDEXES = tuple(index.to_bytes(INDEX_BYTES) for index in range(limits.COMMIT_EVENTS))

Ref = Annotated[bytes, Meta(min_length=INDEX_BYTES, max_length=32 + INDEX_BYTES)]
"""An event's id (its commit's id, then its index), or the index alone within the same commit."""

Key = tuple[Any, ...]
Name = Annotated[str, Meta(min_length=1, max_length=256)]


def event_id(commit_id: bytes, index: int) -> bytes:
    return commit_id + index.to_bytes(INDEX_BYTES)


def resolve(ref: bytes, commit_id: bytes) -> bytes:
    return commit_id + ref if len(ref) == INDEX_BYTES else ref


def spell(event: bytes) -> str:
    """An event's id as people and JSON see it."""
    return f"{event[:-INDEX_BYTES].hex()}:{int.from_bytes(event[-INDEX_BYTES:])}"


class Event(Struct, tag_field="kind", kw_only=True, omit_defaults=True, gc=False):
    must: bool = False
    """A peer that cannot read this event has to stop enforcing and ask to be upgraded."""

    admin_only: ClassVar[bool] = False
    exact: ClassVar[tuple[str, ...]] = ()
    """These fields say what runs, what is allowed or where to connect, so a secret in them cannot just be masked."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def describe(self) -> str:
        """What happened, to follow the author's name in a sentence."""
        raise NotImplementedError


class Setting(Event, kw_only=True):
    """An event that writes one register. All replicated state is made of these."""

    replaces: tuple[Ref, ...] = ()

    table: ClassVar[str]
    all_hold: ClassVar[bool] = False
    """Whether concurrent writes all have their effect, and not only the winner."""

    def key(self, author: bytes) -> Key:
        """Which register of `table` this writes. A key that holds `author` has one writer."""
        raise NotImplementedError

    def subject(self) -> str:
        """That register, in words."""
        raise NotImplementedError

    def precedence(self) -> int:
        """Among concurrent writes the highest wins. Stricter values rank higher."""
        return 0

    def restricts(self) -> bool:
        """Whether more might be allowed if this write were lost."""
        return False

    def meaning(self) -> object:
        """Concurrent writes that mean the same are no conflict."""
        return msgspec.structs.replace(self, replaces=())

    def blank(self) -> "Setting | None":
        """The write that undoes this one when it replaced nothing, if there is such a write."""
        return None


class Unreadable(Event):
    """Stands in for an event of a newer kind, or with a bad payload. It has no effect."""

    claimed_kind: str

    @property
    def kind(self) -> str:
        return self.claimed_kind

    def describe(self) -> str:
        return f"wrote a {self.kind} event that this version cannot read"


class Vocabulary:
    """The event kinds that one class of commit may hold."""

    def __init__(self, kinds: Iterable[type[Event]]) -> None:
        self.kinds = tuple(kinds)
        self.union: Any = functools.reduce(operator.or_, self.kinds)
        # msgspec compiles a Struct's type once, but a bare `list[...]` on every call.
        events = GenericAlias(list, self.union)
        self._body: Any = msgspec.defstruct("Body", [("events", events)], array_like=True)

    def check(self, records: list[Record]) -> list[Event]:
        events: list[Event] = codec.shaped((records,), self._body).events
        return events

    def read(self, records: list[Record]) -> list[Event]:
        """Never fails: what cannot be read is the same no-op on every peer."""
        try:
            return self.check(records)
        except MalformedError:
            return [self._read_one(record) for record in records]

    def _read_one(self, record: Record) -> Event:
        try:
            return self.check([record])[0]
        except MalformedError:
            return Unreadable(record["kind"], must=record.get("must") is True)
