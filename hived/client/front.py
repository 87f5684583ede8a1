"""The client of hive's own front ends. It reaches every command, and is not part of the public API."""

from pathlib import Path
from typing import Any

from hived.client.blocking import Hive
from hived.client.channel import Channel
from hived.client.sources import PathLike
from hived.device.checkout import locate
from hived.device.paths import Home


class Front(Hive):
    def __init__(self, path: PathLike = ".", home: PathLike | None = None) -> None:
        super().__init__(Channel(*locate(Path(path), Home(home))))

    def do(self, command: str, /, **args: object) -> Any:
        return self._call(command, **args)

    def tell(self, command: str, /, **args: object) -> Any:
        """As `do`, but it starts no daemon."""
        return self._channel.call(command, args, start=False)
