"""What a device remembers of its log outside of it, so that nothing which happens to the log widens access.

It remembers which restrictions it has in force. One that a removal makes void stays in force here until an admin has
decided. If one is lost with the log's file, calls are refused until it is back. It also remembers its own last commit,
since a device that wrote without that would fork its chain.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from hive_protocol.events import INDEX_BYTES, Setting
from hive_protocol.graph import Span
from hive_protocol.projections import SETTINGS, kept
from hive_protocol.registers import Write
from hive_protocol.replica import Replica, counts
from hive_protocol.state import State
from hived.core.device.device import Device

_TABLES = {
    kind.table for kind in SETTINGS.kinds if issubclass(kind, Setting) and kind.restricts is not Setting.restricts
}


class _Remembered(Struct):
    restrictions: list[bytes] = []
    own_tips: list[bytes] = []


class LogMemory:
    def __init__(self, replica: Replica, device: Device) -> None:
        self._replica = replica
        self._key = device.identity.key
        self._stored = device.private.document("log memory", _Remembered())
        self._kept: list[Write[Any]] = []
        self.lost_restrictions = self._stored.value.restrictions
        self.lost_tips = self._stored.value.own_tips
        self.follow(replica.state)

    def kept(self) -> list[Write[Any]]:
        return self._kept

    def follow(self, before: State) -> bool:
        """Take in a change of the log. Returns whether something that was lost is back."""
        replica, lost = self._replica, (self.lost_restrictions, self.lost_tips)
        if replica.state is before and not (self._kept or any(lost)):
            return False
        doubtful = {write.id for write in restrictions(before)} if replica.state is not before else set()
        doubtful |= {*self.lost_restrictions, *(write.id for write in self._kept)}
        doubtful -= {id for table in _TABLES for one in replica.state.tables[table].values() for id in one.live}
        self.lost_restrictions = [id for id in doubtful if not replica.place_of(id[:-INDEX_BYTES])]
        self.lost_tips = [id for id in self.lost_tips if not replica.place_of(id)]
        self._kept = [write for write in self.void_writes(doubtful) if not kept.is_settled(replica.state, write.id)]
        replica.state.kept = {}
        for write in self._kept:
            replica.state.kept.setdefault((write.event.table, write.event.key(write.author)), []).append(write)
        return list(map(len, lost)) != [len(self.lost_restrictions), len(self.lost_tips)]

    def void_writes(self, ids: Iterable[bytes]) -> Iterator[Write[Any]]:
        """Those of some restrictions that the log holds, and that do not count."""
        replica = self._replica
        for id in sorted(ids):
            if place := replica.place_of(id[:-INDEX_BYTES]):
                (stored,) = replica.archive.spans([Span(place.lane, place.seq - 1, place.seq)])
                header, index = stored.commit.header, int.from_bytes(id[-INDEX_BYTES:])
                for event in SETTINGS.read(stored.commit.records[index : index + 1]):
                    is_void = not counts(replica.membership, stored, index, event)
                    if is_void and isinstance(event, Setting) and event.restricts():
                        yield Write(id, place.depth, header.author, header.time_ms, event)

    async def save(self) -> None:
        async with self._stored.edit() as stored:
            in_force = (write.id for write in restrictions(self._replica.state))
            stored.restrictions = sorted({*in_force, *self.lost_restrictions})
            stored.own_tips = self.lost_tips or [lane.tip for lane in self._replica.graph.lanes_of(self._key)]

    async def accept_loss(self, *, of_restrictions: bool) -> None:
        self.lost_tips = []
        self.lost_restrictions = [] if of_restrictions else self.lost_restrictions
        await self.save()


def restrictions(state: State) -> Iterator[Write[Any]]:
    writes = (write for table in _TABLES for key in state.registers(table) for write in state.live(table, key))
    return (write for write in writes if write.event.restricts())
