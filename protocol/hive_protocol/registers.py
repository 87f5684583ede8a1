"""The multi-value register, hive's one CRDT.

A write names the writes that it replaces. The live writes are the counted ones that no counted
write replaces, directly or through a chain of void writes. That is a function of the set of
writes, so a register must reach it from any order of arrival, while remembering little:

- `live` is the answer so far.
- `named` holds ids that were replaced while not live. Such a write may still be on its way, and
  must then be dead on arrival.
- `void` holds what each void write would have replaced, until a counted write names it.

Only `live` is the same on every peer; the other two depend on order and stay out of the digest.
"""

from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct, field

from hive_protocol.events import INDEX_BYTES, Key, Setting, resolve

S = TypeVar("S", bound=Setting)


class Write(Struct, Generic[S], array_like=True, gc=False):
    id: bytes
    depth: int
    author: bytes
    time_ms: int
    event: S

    def resolve(self, ref: bytes) -> bytes:
        """The id of an event that this one refers to."""
        return resolve(ref, self.id[:-INDEX_BYTES])


class Register(Struct, Generic[S], array_like=True, gc=False):
    live: dict[bytes, Write[S]] = field(default_factory=dict)
    named: set[bytes] = field(default_factory=set)
    void: dict[bytes, list[bytes]] = field(default_factory=dict)

    def count(self, write: Write[S], commit_id: bytes) -> None:
        live = self.live
        for ref in write.event.replaces:
            id = commit_id + ref if len(ref) == INDEX_BYTES else ref  # `resolve`, without the call
            if live.pop(id, None) is None:
                self._bury([id])
        if self.named and write.id in self.named:
            self.named.remove(write.id)
        else:
            live[write.id] = write

    def discount(self, write: Write[S]) -> None:
        replaced = [write.resolve(ref) for ref in write.event.replaces]
        if write.id in self.named:
            self._bury(replaced)
        else:
            self.void[write.id] = replaced

    def _bury(self, ids: list[bytes]) -> None:
        while ids:
            replaced = ids.pop()
            if replaced in self.void:
                ids += self.void.pop(replaced)
            elif self.live.pop(replaced, None) is None:
                self.named.add(replaced)

    def ranked(self) -> list[Write[S]]:
        """The live writes, winner first."""
        if len(self.live) == 1:
            return list(self.live.values())
        return ranked(self.live.values())


def ranked(writes: Iterable[Write[S]]) -> list[Write[S]]:
    return sorted(writes, key=lambda w: (w.event.precedence(), w.depth, w.id), reverse=True)


class View(Protocol):
    """Registers to read: the state, or the state with a draft's pending writes on top."""

    def live(self, table: str, key: Key) -> list[Write[Any]]:
        """A register's live writes, winner first."""

    def registers(self, table: str) -> Iterable[Key]:
        """The keys of a table."""

    def alike(self, table: str, key: Key) -> Iterable[Key]:
        """The keys of a table that are this one in some letter case."""
