"""Reading the event stream, one page at a time."""

import time
from collections.abc import Iterator
from typing import Any

from hived.api.errors import DaemonGoneError
from hived.api.history import Entry, ReadEvents
from hived.client.channel import Channel

FOLLOW_WAIT_S = 10
RETRY_S = 0.1


class LoggedEvent:
    """An entry of the log. Later versions may add attributes."""

    position: int
    cursor: str
    id: str
    kind: str
    author: str
    device: str
    time: str
    data: dict[str, Any]
    void: bool
    summary: str

    def __init__(self, entry: Entry) -> None:
        vars(self).update(entry)

    def __repr__(self) -> str:
        return f"<Event {self.position} {self.kind} by {self.author}>"


class EventPages:
    """A place in the event stream. Each call to `fetch` moves it on by one page."""

    def __init__(self, channel: Channel, query: ReadEvents, follow: bool) -> None:
        self.is_over = False
        self._channel = channel
        self._query = query
        self._follow = follow
        self._has_begun = False

    def __iter__(self) -> Iterator[LoggedEvent]:
        while not self.is_over:
            yield from self.fetch()

    def fetch(self) -> list[LoggedEvent]:
        try:
            page = self._channel.poll(self._query) if self._has_begun else self._channel.call(self._query)
        except DaemonGoneError:
            time.sleep(RETRY_S)
            if not self._follow:
                raise
            return []
        self._has_begun, self.is_over = True, not (self._follow or page["more"])
        moved: dict[str, Any] = {"since": page["cursor"], "last": None, "wait": FOLLOW_WAIT_S if self._follow else 0}
        self._query = ReadEvents(**vars(self._query) | moved)
        return [LoggedEvent(entry) for entry in page["events"]]
