"""The client of hive's own front ends. It reaches every command, and is not part of the public API."""

import copy
from pathlib import Path
from typing import Any, Self

from hived.client.blocking import Hive
from hived.client.channel import Channel
from hived.client.sources import PathLike
from hived.core.device.checkout import locate
from hived.core.device.paths import Home


class CommandClient(Hive):
    def __init__(self, path: PathLike = ".", home: PathLike | None = None) -> None:
        super().__init__(Channel(*locate(Path(path), Home(home))))

    def do(self, command: str, /, **args: object) -> Any:
        return self._call(command, **args)

    def poll(self, command: str, /, **args: object) -> Any:
        """As `do`, but it does not start a daemon that was stopped."""
        return self._channel.poll(command, args)

    def in_session(self, session: str) -> Self:
        """Another client, which sees servers and trust as that session does."""
        other = copy.copy(self)
        other._channel = Channel(self._channel.folder, self._channel.project, session)
        return other
