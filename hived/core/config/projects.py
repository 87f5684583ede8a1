"""Each project's configuration, reread whenever its file has changed."""

import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import trio

from hived.api.errors import HiveError
from hived.base.texts import ParseError, parsed_in_thread, read_small, stamp_of
from hived.core.config.grants import in_force
from hived.core.config.reading import read_config
from hived.core.config.schema import Config
from hived.core.device.device import Device
from hived.core.runtime.changes import Topic

FILE = ".hive/config.toml"
_DEFAULT = Config()


@dataclass(frozen=True)
class ConfigReading:
    stamp: object
    wanted: Config
    """The file, or its last good version."""
    active: Config
    """This is as much of the file as is approved."""
    warnings: list[str]
    error: ParseError | None

    def caveat(self) -> list[str]:
        """Why the file may not be what is in force."""
        if self.error:
            return [f"{self.error.message}; the last good settings apply"]
        return [f"part of {FILE} waits for `hive approve config`"] if self.wanted != self.active else []


class Configs:
    def __init__(self, device: Device) -> None:
        self._changes = device.changes
        self._approved = device.private.table("approved_configs", Config)
        self._stored_good = device.private.table("last_good_configs", Config)
        self._last_good = dict(self._stored_good)
        """Ahead of what is stored, while the disk is full."""
        self._readings: dict[Path, ConfigReading] = {}
        self._paths = functools.cache(lambda project: project / FILE)
        self._locks: dict[Path, trio.Lock] = defaultdict(trio.Lock)

    async def of(self, project: Path | None) -> Config:
        """What is in force."""
        return (await self.reading(project)).active if project else _DEFAULT

    async def caveat(self, project: Path | None) -> list[str]:
        return (await self.reading(project)).caveat() if project else []

    async def reading(self, project: Path) -> ConfigReading:
        known = self._readings.get(project)
        if known and known.stamp == stamp_of(self._paths(project)):
            return known
        async with self._locks[project]:
            known, stamp = self._readings.get(project), stamp_of(self._paths(project))
            if known is None or known.stamp != stamp:
                known = self._readings[project] = await self._read(project, stamp)
                self._changes.fire(Topic.CONFIG)
            return known

    async def approve(self, project: Path, config: Config) -> None:
        async with self._locks[project]:
            await self._approved.put({str(project): _without_servers(config)})
            self._readings.pop(project, None)
        self._changes.fire(Topic.CONFIG)

    async def _read(self, project: Path, stamp: object) -> ConfigReading:
        path, key, error = project / FILE, str(project), None
        wanted, warnings = self._last_good.get(key, _DEFAULT), list[str]()
        try:
            content = await parsed_in_thread(path, lambda: read_small(path) or b"")
            wanted, warnings = await parsed_in_thread(path, lambda: read_config(content, path))
        except ParseError as fault:
            error = fault
        else:
            # A file is missing or empty in the middle of a save, and that is no version to fall back on.
            if content:
                self._last_good[key] = good = _without_servers(wanted)
                with suppress(HiveError):
                    await self._stored_good.put({key: None if good == _DEFAULT else good})
        active = await trio.to_thread.run_sync(in_force, wanted, self._approved.get(key, _DEFAULT))
        return ConfigReading(stamp, wanted, active, warnings, error)


def _without_servers(config: Config) -> Config:
    """Servers are proposals for the log, which remembers them."""
    return msgspec.structs.replace(config, mcp_servers=())
