"""Event streams. Subscribers pull pages, so the daemon keeps nothing for one that is slow or gone."""

from collections.abc import Iterator
from typing import Annotated

import trio
from msgspec import Meta

from hive_protocol.limits import MIB
from hive_protocol.membership import RECOVERY_NAME
from hived.api.errors import HiveError, nearest
from hived.commands import Caller, Who, command
from hived.core.log.feed import Feed, Filter
from hived.core.log.writer import Writer, paced
from hived.reports import Entry, EntryPage

PAGE_EVENTS = 1000
PAGE_BYTES = 1 * MIB
LONGEST_WAIT_S = 60


class Stream:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._feed = Feed(writer.log)

    @command("events", Who.ANYONE)
    async def events(
        self,
        caller: Caller,
        *,
        since: str | None = None,
        last: Annotated[int, Meta(ge=0)] | None = None,
        kinds: tuple[str, ...] = (),
        author: str | None = None,
        activity: bool = False,
        wait: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_S)] = 0,
        limit: Annotated[int, Meta(ge=1, le=PAGE_EVENTS)] = PAGE_EVENTS,
    ) -> EntryPage:
        """The next events after a cursor, waiting up to `wait` seconds for the first."""
        log, wanted = self._writer.log, Filter(kinds, self._keys_of(author), activity)
        position = self._feed.position(since) if since else 0
        if last is not None:
            (position,) = await paced(self._before_last(last, position, wanted))
        deadline, events = trio.current_time() + wait, list[Entry]()
        while True:
            until = log.position
            (position,) = await paced(self._fill(events, position, until, wanted, limit))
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

    def _keys_of(self, author: str | None) -> set[bytes] | None:
        if author is None:
            return None
        membership = self._writer.replica.membership
        names = {key: membership.name_of(key) for key in membership.storable}
        found = {key for key, name in names.items() if author.lower() in (name.lower(), key.hex())}
        if not found:
            hint = nearest(author, set(names.values()) - {RECOVERY_NAME}, "see `hive members list`")
            raise HiveError(f"there is no member {author}", hint)
        return found
