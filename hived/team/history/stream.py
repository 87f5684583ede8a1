"""Event streams. Subscribers pull pages, so the daemon keeps nothing for one that is slow or gone."""

from collections.abc import Iterator

import trio

from hive_protocol.limits import MIB
from hive_protocol.membership import RECOVERY_NAME, Membership
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.history import Entry, EntryPage, ReadEvents
from hived.core.log.feed import Feed, Filter
from hived.core.log.writer import Writer
from hived.core.runtime.pacing import paced
from hived.team.history.index import LogIndex

PAGE_BYTES = 1 * MIB


class EventStream:
    def __init__(self, writer: Writer, index: LogIndex) -> None:
        self._index = index
        self._writer = writer
        self._replica = writer.replica
        self._feed = Feed(writer.log, index.commits)

    @ReadEvents.handler
    async def events(self, caller: Caller, request: ReadEvents) -> EntryPage:
        log, wanted = (
            self._writer.log,
            Filter(request.kinds, keys_of(self._replica.membership, request.author), request.activity, request.from_ms),
        )
        if not request.since and not request.wait:  # a follower hears of them within a second
            await self._writer.flush_activity()
        position = self._feed.position(request.since) if request.since else 0
        position = max(position, self._index.before(request.from_ms)) if request.from_ms else position
        if request.last is not None:
            (position,) = await paced(self._before_last(request.last, position, wanted))
        deadline, events = trio.current_time() + request.wait, list[Entry]()
        while True:
            until = log.position
            (position,) = await paced(self._fill(events, position, until, wanted, request.limit))
            if events or trio.current_time() >= deadline:
                return EntryPage(events=events, cursor=self._feed.cursor(position), more=position < until)
            with trio.move_on_at(deadline):
                await self._writer.changed(position)

    def _fill(self, events: list[Entry], after: int, until: int, wanted: Filter, limit: int) -> Iterator[int | None]:
        """Steps for `paced`. The result is the position that the page reaches."""
        size = 0
        for position, entry in self._feed.scan(after, until, wanted):
            if entry:
                events.append(entry)
                size += len(repr(entry["data"]))
                if len(events) == limit or size >= PAGE_BYTES:
                    until = position
                    break
            yield None
        yield until

    def _before_last(self, count: int, after: int, wanted: Filter) -> Iterator[int | None]:
        """Steps for `paced`. The result is the position after which `count` events follow."""
        for position, entry in self._feed.scan(after, self._writer.log.position, wanted, descending=True):
            count -= entry is not None
            if count < 0:
                after = position
                break
            yield None
        yield after


def keys_of(membership: Membership, author: str | None) -> set[bytes] | None:
    if author is None:
        return None
    names = {key: membership.name_of(key) for key in membership.storable}
    found = {key for key, name in names.items() if author.lower() in (name.lower(), key.hex())}
    if not found:
        hint = nearest(author, set(names.values()) - {RECOVERY_NAME}, "see `hive members list`")
        raise HiveError(f"there is no member {author}", hint)
    return found
