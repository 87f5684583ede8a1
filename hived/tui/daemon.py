"""The daemon, awaited from Textual's loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from hived.api.command import Command
from hived.api.history import ReadEvents
from hived.api.status import WaitForChange
from hived.client import HiveError
from hived.client.front import CommandClient

T = TypeVar("T")
RETRY_S = 0.3


async def in_thread(call: Callable[[], T]) -> T:
    """Call on a thread without `asyncio.to_thread`, which would keep the program from quitting during a long poll."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class AsyncDaemon:
    def __init__(self, hive: CommandClient) -> None:
        self.hive = hive

    async def do(self, command: Command[T]) -> T:
        """What the user asked for."""
        return await in_thread(lambda: self.hive.do(command))

    async def read(self, command: Command[T]) -> T:
        """What the screen needs, which is no reason to start a daemon that was stopped."""
        return await in_thread(lambda: self.hive.poll(command))

    async def follow_changes(self, changed: Callable[[], None]) -> None:
        version = None
        while True:
            try:
                version = await self.read(WaitForChange(after=version))
            except HiveError:
                version = None
                await asyncio.sleep(RETRY_S)
            changed()
            await asyncio.sleep(RETRY_S / 10)

    async def follow_events(self, changed: Callable[[], None]) -> None:
        """Activity changes no state, so only the event stream tells of it. A flood is skipped to its end."""
        cursor = None
        while True:
            try:
                cursor = (await self.read(ReadEvents(since=cursor, last=1, activity=True, wait=10)))["cursor"]
                changed()
            except HiveError:
                cursor = None
            await asyncio.sleep(RETRY_S)
