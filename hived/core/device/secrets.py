"""This device's secrets. The log only ever holds their names."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct, field

from hive_protocol import limits
from hived.api.errors import HiveError
from hived.core.device.documents import Document

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ANY_SERVER = ""
_SHORTEST_MASKED = 6  # masking a shorter value would shred ordinary words


class _Stored(Struct):
    by_server: dict[str, dict[str, str]] = field(default_factory=dict)


class Secrets:
    def __init__(self, path: Path, on_change: Callable[[], None]) -> None:
        self._document = Document(path, _Stored, on_change)

    def get(self, name: str, server: str | None = None) -> str | None:
        """The server's own entry, or else the one for all servers."""
        by_server = self._document.value.by_server
        own = by_server.get(server or _ANY_SERVER, {})
        return own.get(name, by_server.get(_ANY_SERVER, {}).get(name))

    def names(self) -> list[tuple[str | None, str]]:
        stored = self._document.value.by_server
        return [(server or None, name) for server in sorted(stored) for name in sorted(stored[server])]

    def put(self, values: Mapping[str, str], server: str | None = None) -> None:
        for name, value in values.items():
            if not re.fullmatch(NAME, name):
                raise HiveError(f"{name} cannot name a secret", "use letters, digits and _, as in API_TOKEN")
            if not value or "\0" in value or len(value.encode()) > limits.SECRET_BYTES:
                raise HiveError(f"the value of {name} is unusable", "give text of 1 byte to 64 KiB, without NUL")
        with self._document.edit() as stored:
            stored.by_server.setdefault(server or _ANY_SERVER, {}).update(values)

    def drop(self, name: str, server: str | None = None) -> bool:
        with self._document.edit() as stored:
            return stored.by_server.get(server or _ANY_SERVER, {}).pop(name, None) is not None

    def known(self) -> dict[str, str]:
        """The name of each value that is worth masking, longest value first."""
        pairs = (pair for values in self._document.value.by_server.values() for pair in values.items())
        longest_first = sorted(pairs, key=lambda pair: -len(pair[1]))
        return {value: name for name, value in longest_first if len(value) >= _SHORTEST_MASKED}

    def mask(self, text: str) -> str:
        for value, name in self.known().items():
            text = text.replace(value, f"${{{name}}}")
        return text
