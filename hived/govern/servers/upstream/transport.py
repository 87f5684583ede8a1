"""What every transport gives to a connection."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from hived.api.errors import HiveError
from hived.base.rpc import Json


class OpenTransport(NamedTuple):
    post: Callable[[Json], None]
    incoming: AsyncIterator[Json]
    """Never ends: it raises a HiveError that says why the server is gone."""


class LoginNeededError(HiveError):
    def __init__(self, server: str) -> None:
        super().__init__("it needs a login", f"run `hive mcp login {server}`")
