"""The client for trio: the same calls, each on a worker thread."""

from typing import Self

from hived.client.blocking import Hive, connect
from hived.client.calls import Calls
from hived.client.methods import Awaited
from hived.client.sources import PathLike


class AsyncHive(Calls, Awaited):
    """`Hive`, awaited. Cancelling a call stops the wait, but what was sent may still take effect."""

    def __init__(self, hive: Hive) -> None:
        super().__init__(hive._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._channel.close()


def connect_async(path: PathLike = ".", *, home: PathLike | None = None) -> AsyncHive:
    """Connect as `connect` does, for use with `async with`."""
    return AsyncHive(connect(path, home=home))
