"""Activity that waits in memory, so that much of it shares one commit and no call waits for the disk."""

from collections.abc import Iterable
from contextlib import suppress

import trio

from hive_protocol.events import Event
from hive_protocol.projections.calls import ActivityDropped

WAITING_EVENTS = 4096
BATCH_EVENTS = 256
DELAY_S = 1.0


class WaitingActivity:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._dropped = 0
        self._noted = trio.Event()

    def __bool__(self) -> bool:
        return bool(self._events or self._dropped)

    def note(self, event: Event) -> None:
        if len(self._events) < WAITING_EVENTS:
            self._events.append(event)
            self._noted.set()
        else:
            self._dropped += 1

    async def due(self) -> None:
        """Wait until something has waited long enough, or much has gathered."""
        await self._noted.wait()
        deadline = trio.current_time() + DELAY_S
        while trio.current_time() < deadline and len(self._events) < WAITING_EVENTS // 4:
            await trio.sleep(DELAY_S / 20)
        self._noted = trio.Event()

    def take(self) -> list[list[Event]]:
        """Returns all of it in batches, which end with the count of what was dropped."""
        events = [*self._events, ActivityDropped(self._dropped)] if self._dropped else self._events
        self._events, self._dropped = [], 0
        return [events[start : start + BATCH_EVENTS] for start in range(0, len(events), BATCH_EVENTS)]

    def put_back(self, events: Iterable[Event]) -> None:
        """These could not be stored, and go in with the next batch."""
        self._events += events

    def drop(self, events: Iterable[Event]) -> None:
        self._dropped += sum(event.count if isinstance(event, ActivityDropped) else 1 for event in events)

    def forget(self, events: Iterable[Event]) -> None:
        """These were put back, but had reached the disk after all."""
        for event in events:
            with suppress(ValueError):
                self._events.remove(event)

    def retry(self) -> None:
        self._noted.set()
