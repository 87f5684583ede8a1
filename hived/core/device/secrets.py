"""This device's secrets: values that it stores, and commands that read one from a vault. The log holds no value."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import trio
from msgspec import Struct

from hive_protocol import limits
from hived.api.environment import VARIABLE_NAME
from hived.api.errors import HiveError
from hived.base.processes import Processes
from hived.core.device.masking import masked_text
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic

COMMAND_S = 60
"""Long enough for a person to unlock a vault."""
SHORTEST_MASKED = 6  # masking a shorter value would shred ordinary words
_ANY_SERVER = ""
_REMEMBERED = 256


class VaultCommand(Struct, frozen=True):
    text: str
    revision: str
    """A new one makes whatever uses the secret read it again."""
    is_teams: bool = False


class Fingerprint(Struct, frozen=True):
    """This is enough to recognise a value that is never stored. Its key in the table is the value's salted hash."""

    name: str
    first: str
    length: int


class Secrets:
    def __init__(self, private: PrivateStore, processes: Processes, salt: bytes) -> None:
        self._private = private
        self._processes = processes
        self._by_server = private.table("secrets", dict[str, str | VaultCommand], Topic.SECRETS)
        self._read: dict[str, str] = {}
        """The name of each value that a command has given. They are only ever in memory."""
        self._salt = salt
        self._fingerprints = private.table("secret fingerprints", Fingerprint, Topic.FINGERPRINTS)

    def get(self, name: str, server: str | None = None) -> str | VaultCommand | None:
        """The server's own entry, or else the one for all servers."""
        own = self._by_server.get(server or _ANY_SERVER, {})
        return own.get(name, self._by_server.get(_ANY_SERVER, {}).get(name))

    def entries(self) -> dict[tuple[str | None, str], str | VaultCommand]:
        """Every secret, by its server and its name."""
        stored = self._by_server
        return {
            (owner or None, name): stored[owner][name] for owner in sorted(stored) for name in sorted(stored[owner])
        }

    async def put(self, values: Mapping[str, str | VaultCommand], server: str | None = None) -> None:
        for name, value in values.items():
            require_storable(name, value if isinstance(value, str) else value.text)
        async with self._private.transaction():
            owner = server or _ANY_SERVER
            await self._by_server.put({owner: {**(self._by_server.pending(owner) or {}), **values} or None})

    async def drop(self, name: str, server: str | None = None) -> bool:
        was_set = name in self._by_server.get(owner := server or _ANY_SERVER, {})
        await self._by_server.update(owner, lambda values: {key: values[key] for key in values if key != name})
        return was_set

    async def read(self, name: str, command: VaultCommand, variables: Mapping[str, str]) -> str:
        """What the command prints, without its last line break."""
        output, complaint, code = bytearray(), bytearray(), None

        async def collect(stream: Any, into: bytearray) -> None:
            async for chunk in stream:
                into += chunk[: 2 * limits.SECRET_BYTES - len(into)]

        words, pipes = ["/bin/sh", "-c", command.text], {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
        async with (
            self._processes.spawn(words, Path.home(), variables, is_marked=False, **pipes) as process,
            trio.open_nursery() as tasks,
        ):
            tasks.cancel_scope.relative_deadline = COMMAND_S
            tasks.start_soon(collect, process.stdout, output)
            tasks.start_soon(collect, process.stderr, complaint)
            code = await process.wait()
            tasks.cancel_scope.relative_deadline = 0.5  # a vault's agent may hold the pipes open
        value = output.decode(errors="replace").rstrip("\r\n")
        if len(value) >= SHORTEST_MASKED:
            self._read = dict([*self._read.items(), (value, name)][-_REMEMBERED:])
        if code == 0 and _is_usable(value):
            await self.remember({value: name})
            return value
        said = self.mask(complaint.decode(errors="replace")).strip().rpartition("\n")[2][:200]
        outcome = {None: f"did not finish in {COMMAND_S} s", 0: "printed no usable value"}.get(
            code, f"exited with {code}"
        )
        raise HiveError(
            f"the command for {name}, `{command.text}`, {outcome}" + (f": {said}" if said else ""),
            f"unlock the vault or correct it, and run `hive secret refresh {name}`",
        )

    async def remember(self, names: Mapping[str, str]) -> None:
        """Keep some values that this device was given out of the log, also after a restart."""
        fresh = {
            key: Fingerprint(name, value[0], len(value))
            for value, name in names.items()
            if len(value) >= SHORTEST_MASKED and (key := self._hash(value)) not in self._fingerprints
        }
        if fresh:
            with suppress(HiveError):
                await self._fingerprints.put(dict.fromkeys(list(self._fingerprints)[:-_REMEMBERED]) | fresh)

    def found_in(self, text: str) -> dict[str, str]:
        """The name of each secret of this device that some text may hold."""
        found = self.known()
        for first, length in {(one.first, one.length) for one in self._fingerprints.values()}:
            for match in re.finditer(f"(?=({re.escape(first)}.{{{length - 1}}}))", text, re.DOTALL):
                if fingerprint := self._fingerprints.get(self._hash(match[1])):
                    found[match[1]] = fingerprint.name
        return found

    def _hash(self, value: str) -> str:
        return hashlib.blake2b(value.encode(errors="replace"), digest_size=12, key=self._salt).hexdigest()

    def known(self) -> dict[str, str]:
        """The name of each value that is worth masking, longest value first."""
        stored = {v: name for values in self._by_server.values() for name, v in values.items() if isinstance(v, str)}
        longest_first = sorted((self._read | stored).items(), key=lambda pair: -len(pair[0]))
        return {value: name for value, name in longest_first if len(value) >= SHORTEST_MASKED}

    def mask(self, text: str) -> str:
        return masked_text(text, self.known())


def require_storable(name: str, text: str) -> None:
    if not re.fullmatch(VARIABLE_NAME, name):
        raise HiveError(f"{name} cannot name a secret", "use letters, digits and _, as in API_TOKEN")
    if not _is_usable(text):
        raise HiveError(f"the value of {name} is unusable", "give text of 1 byte to 64 KiB, without NUL")


def _is_usable(text: str) -> bool:
    return bool(text) and "\0" not in text and len(text.encode()) <= limits.SECRET_BYTES
