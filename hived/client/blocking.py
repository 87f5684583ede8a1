"""The blocking client."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from hived.client.calls import Calls
from hived.client.channel import Channel
from hived.client.events import EventPages, LoggedEvent
from hived.client.sources import PathLike
from hived.core.device.checkout import locate
from hived.core.device.paths import Home


class Hive(Calls):
    """A workspace, through its daemon. Get one from `connect`. Threads may share it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @staticmethod
    def _adapt(method: Callable[..., Any]) -> Any:
        return method

    @staticmethod
    def _adapt_stream(method: Callable[..., EventPages]) -> Any:
        @functools.wraps(method)
        def stream(*args: Any, **kwargs: Any) -> Iterator[LoggedEvent]:
            pages = method(*args, **kwargs)
            while not pages.is_over:
                yield from pages.fetch()

        return stream


def connect(path: PathLike = ".", *, home: PathLike | None = None) -> Hive:
    """The workspace that a folder belongs to. Its daemon is started when first needed."""
    return Hive(Channel(*locate(Path(path), Home(home))))
