"""The blocking client."""

from pathlib import Path
from typing import Self

from hived.base.paths import Home
from hived.client.calls import Calls
from hived.client.channel import Channel
from hived.client.finding import find_workspace
from hived.client.methods import Blocking
from hived.client.sources import PathLike


class Hive(Calls, Blocking):
    """A workspace, through its daemon. Get one from `connect`. Threads may share it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()


def connect(path: PathLike = ".", *, home: PathLike | None = None) -> Hive:
    """The workspace that a folder belongs to. Its daemon is started when first needed."""
    return Hive(Channel(*find_workspace(Path(path), Home(home))))
