"""The daemon's one signal that something changed: replicated state, or anything on this device."""

from collections.abc import AsyncIterator

import trio


class Pulse:
    def __init__(self) -> None:
        self.version = 0
        self._fired = trio.Event()

    def fire(self) -> None:
        self.version += 1
        self._fired.set()
        self._fired = trio.Event()

    async def after(self, version: int) -> None:
        if self.version == version:
            await self._fired.wait()

    async def beats(self, settle_s: float) -> AsyncIterator[None]:
        """Once now, and again after each change. Changes within `settle_s` of the first make one beat."""
        while True:
            version = self.version
            yield
            await self.after(version)
            await trio.sleep(settle_s)
