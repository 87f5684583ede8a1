"""Each project's configuration, reread whenever its file has changed."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hived.core.config.grants import in_force
from hived.core.config.reading import read_config
from hived.core.config.schema import Config
from hived.core.device.device import Device
from hived.core.device.texts import ParseError, read_small

FILE = ".hive/config.toml"
_DEFAULT = Config()


class _Stored(msgspec.Struct):
    approved: dict[str, Config] = {}
    last_good: dict[str, Config] = {}


@dataclass
class Reading:
    stamp: object
    wanted: Config
    """The file, or its last good version."""
    active: Config
    warnings: list[str] = field(default_factory=list)
    error: ParseError | None = None


class Configs:
    def __init__(self, device: Device) -> None:
        self._stored = device.document("config", _Stored)
        self._readings: dict[Path, tuple[Path, Reading]] = {}

    def of(self, project: Path | None) -> Config:
        """What is in force."""
        return self.reading(project).active if project else _DEFAULT

    def reading(self, project: Path) -> Reading:
        path, known = self._readings.get(project) or (project / FILE, None)
        try:
            found = path.stat()
            stamp: object = (found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size)
        except OSError:
            stamp = None
        if known is None or known.stamp != stamp:
            known = self._read(project, stamp)
            self._readings[project] = path, known
        return known

    def approve(self, project: Path, config: Config) -> None:
        with self._stored.edit() as stored:
            stored.approved[str(project)] = _without_servers(config)
        self._readings.pop(project, None)

    def caveat(self, project: Path | None) -> list[str]:
        """Why the file may not be what is in force."""
        reading = self.reading(project) if project else None
        if reading and reading.error:
            return [f"{reading.error.message}; the last good settings apply"]
        if reading and reading.wanted != reading.active:
            return [f"part of {FILE} waits for `hive approve config`"]
        return []

    def _read(self, project: Path, stamp: object) -> Reading:
        path, key, error = project / FILE, str(project), None
        wanted, warnings = self._stored.value.last_good.get(key, _DEFAULT), list[str]()
        try:
            content = read_small(path) or b""
            wanted, warnings = read_config(content, path)
        except ParseError as fault:
            error = fault
        else:
            # A file is missing or empty in the middle of a save, and that is no version to fall back on.
            if content:
                self._keep_as_last_good(key, _without_servers(wanted))
        active = in_force(wanted, self._stored.value.approved.get(key, _DEFAULT))
        return Reading(stamp, wanted, active, warnings, error)

    def _keep_as_last_good(self, key: str, config: Config) -> None:
        if config != self._stored.value.last_good.get(key, _DEFAULT):
            with self._stored.edit() as stored:
                stored.last_good[key] = config


def _without_servers(config: Config) -> Config:
    """Servers are proposals for the log, which remembers them."""
    return msgspec.structs.replace(config, mcp_servers=())
