"""What a person has chosen for their whole machine. All the workspaces of one `HIVE_HOME` share it."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from hived.api.errors import HiveWarning
from hived.base.atomic import write_atomically
from hived.base.paths import Home, locked
from hived.base.texts import stamp_of


class ConnectedClient(Struct, frozen=True):
    client: str
    variables: dict[str, str]
    """These moved the client's settings when it was connected."""
    since_ms: int


class MachineChoices(Struct):
    connected: dict[str, ConnectedClient] = {}
    connects_new: bool = False
    """Whether an agent that is installed later is connected too."""
    declined: list[str] = []
    excepted: list[str] = []


class _Unreadable(MachineChoices):
    pass


class Machine:
    def __init__(self, home: Home) -> None:
        self._path = home.path / "machine.json"
        self._read = functools.lru_cache(1)(self._read_version)

    @property
    def choices(self) -> MachineChoices:
        return self._read(stamp_of(self._path))

    def warnings(self) -> list[HiveWarning]:
        message = f"{self._path} cannot be read, so no folder is exempt and no agent's hook is mended"
        return [HiveWarning("unguarded", message, "run `hive setup`")] if isinstance(self.choices, _Unreadable) else []

    def connected(self) -> list[ConnectedClient]:
        return list(self.choices.connected.values())

    def excepted(self) -> list[str]:
        return self.choices.excepted

    def is_excepted(self, folder: Path) -> bool:
        return any(map(folder.is_relative_to, self.choices.excepted))

    @contextmanager
    def editing(self) -> Iterator[MachineChoices]:
        """Blocks."""
        with locked(self._path.with_suffix(".lock")):
            yield (choices := self._read_version(None))
            write_atomically(self._path, msgspec.json.encode(choices))

    def _read_version(self, stamp: object) -> MachineChoices:
        """A damaged file exempts nothing."""
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=MachineChoices)
        except FileNotFoundError:
            return MachineChoices()
        except (OSError, msgspec.DecodeError):
            return _Unreadable()
