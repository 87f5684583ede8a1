"""This device's secrets. The log only ever holds their names."""

import re
from collections.abc import Mapping

from hive_protocol import limits
from hived.api.errors import HiveError
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ANY_SERVER = ""
_SHORTEST_MASKED = 6  # masking a shorter value would shred ordinary words


class Secrets:
    def __init__(self, private: PrivateStore) -> None:
        self._private = private
        self._by_server = private.table("secrets", dict[str, str], Topic.SECRETS)

    def get(self, name: str, server: str | None = None) -> str | None:
        """The server's own entry, or else the one for all servers."""
        own = self._by_server.get(server or _ANY_SERVER, {})
        return own.get(name, self._by_server.get(_ANY_SERVER, {}).get(name))

    def names(self) -> list[tuple[str | None, str]]:
        stored = self._by_server
        return [(server or None, name) for server in sorted(stored) for name in sorted(stored[server])]

    async def put(self, values: Mapping[str, str], server: str | None = None) -> None:
        for name, value in values.items():
            if not re.fullmatch(NAME, name):
                raise HiveError(f"{name} cannot name a secret", "use letters, digits and _, as in API_TOKEN")
            if not value or "\0" in value or len(value.encode()) > limits.SECRET_BYTES:
                raise HiveError(f"the value of {name} is unusable", "give text of 1 byte to 64 KiB, without NUL")
        async with self._private.transaction():
            owner = server or _ANY_SERVER
            await self._by_server.put({owner: {**(self._by_server.pending(owner) or {}), **values} or None})

    async def drop(self, name: str, server: str | None = None) -> bool:
        was_set = name in self._by_server.get(owner := server or _ANY_SERVER, {})
        await self._by_server.update(owner, lambda values: {key: values[key] for key in values if key != name})
        return was_set

    def known(self) -> dict[str, str]:
        """The name of each value that is worth masking, longest value first."""
        pairs = (pair for values in self._by_server.values() for pair in values.items())
        longest_first = sorted(pairs, key=lambda pair: -len(pair[1]))
        return {value: name for name, value in longest_first if len(value) >= _SHORTEST_MASKED}

    def mask(self, text: str) -> str:
        for value, name in self.known().items():
            text = text.replace(value, f"${{{name}}}")
        return text
