"""The client for trio: the same calls, each on a worker thread."""

import functools
from collections.abc import AsyncIterator, Callable
from typing import Any, Self, TypeVar

from hived.client.blocking import Hive, connect
from hived.client.calls import Calls
from hived.client.events import EventPages, LoggedEvent
from hived.client.sources import PathLike

T = TypeVar("T")


async def _in_thread(call: Callable[[], T]) -> T:
    import trio  # not at the top: every `hive` command imports this module

    return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))


class AsyncHive(Calls):
    """`Hive`, awaited. Cancelling a call stops the wait, but what was sent may still take effect."""

    def __init__(self, hive: Hive) -> None:
        super().__init__(hive._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._channel.close()

    @staticmethod
    def _adapt(method: Callable[..., Any]) -> Any:
        @functools.wraps(method)
        async def call(*args: Any, **kwargs: Any) -> Any:
            return await _in_thread(lambda: method(*args, **kwargs))

        return call

    @staticmethod
    def _adapt_stream(method: Callable[..., EventPages]) -> Any:
        @functools.wraps(method)
        async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[LoggedEvent]:
            pages = method(*args, **kwargs)
            while not pages.is_over:
                for event in await _in_thread(pages.fetch):
                    yield event

        return stream


def connect_async(path: PathLike = ".", *, home: PathLike | None = None) -> AsyncHive:
    """As `connect`, for `async with`."""
    return AsyncHive(connect(path, home=home))
