"""Keeping the running servers equal to what is enabled, approved and used."""

import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.rpc import Json
from hived.features.servers import launches
from hived.features.servers.launches import ServerLaunch
from hived.features.servers.pins import Pins
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.instance import ServerInstance

if TYPE_CHECKING:
    from hived.features.servers.upstream.oauth import Logins

SETTLE_S = 0.02
START_WAIT_S = 15


class Supervisor:
    def __init__(self, servers: Servers, pins: Pins, device: Device) -> None:
        self.device = device
        self.pins = pins
        self.listeners: list[Callable[[ServerInstance, str, Json], None]] = []
        self._servers = servers
        self._instances: dict[tuple[str, Path | None], ServerInstance] = {}
        self._stopping: set[ServerInstance] = set()
        self._logins: Logins | None = None
        self._reconciled = -1

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            task_status.started()
            async for _ in self.device.pulse.beats(SETTLE_S):
                self.reconcile()

    def instances(self, id: str | None = None) -> list[ServerInstance]:
        self.reconcile()
        return [instance for (server, _), instance in self._instances.items() if id in (None, server)]

    def use(self, server: Server, folder: Path | None, session: str | None = None) -> ServerInstance:
        """The instance for a caller, started if need be. Whoever asks has checked that the server is on."""
        self.reconcile()
        return self._use(server, folder, session)

    async def start(self, server: Server, folder: Path | None, session: str | None = None) -> list[str]:
        """Start a server now, whatever its backoff, and say how that went."""
        self.restart(instance for instance in self.instances(server.id) if instance.status == "failed")
        if not self._may_run(server, [session]):
            return []
        instance = self.use(server, folder, session)
        with trio.move_on_after(START_WAIT_S):
            await instance.settled()
        if instance.status == "starting":
            return [f"{server.id} is still starting; see `hive mcp list`"]
        return [] if instance.connection else [instance.unavailable().sentence()]

    def restart(self, instances: Iterable[ServerInstance]) -> None:
        for key, instance in [(k, i) for old in list(instances) for k, i in self._instances.items() if i is old]:
            self._stop(key)
            if server := self._servers.find(instance.id):
                self._use(server, instance.folder, None).sessions = instance.sessions

    async def settle(self) -> None:
        """Return once all that should no longer run has ended."""
        self._reconciled = -1
        self.reconcile()
        for instance in list(self._stopping):
            await instance.stopped.wait()

    async def logins(self) -> "Logins":
        module = await trio.to_thread.run_sync(importlib.import_module, "hived.features.servers.upstream.oauth")
        self._logins = self._logins or module.Logins(self.device)
        assert self._logins
        return self._logins

    def reconcile(self) -> None:
        if self._reconciled == self.device.pulse.version:
            return
        self._reconciled = self.device.pulse.version
        for key, instance in list(self._instances.items()):
            server = self._servers.find(instance.id)
            if not server or not self._may_run(server, instance.sessions) or not instance.folder.is_dir():
                self._stop(key)
            elif not _same(instance.launch, self._launch(server, instance.folder)):
                self.restart([instance])
        for id, definition in self._servers.personal.value.approved.items():
            if definition.autoload and (server := self._servers.find(id)) and self._may_run(server, [None]):
                for project in self.device.projects():
                    self._use(server, project, None)

    def _may_run(self, server: Server, sessions: Iterable[str | None]) -> bool:
        return self._servers.is_approved(server) and any(self._servers.is_on(server, s) for s in sessions)

    def _use(self, server: Server, folder: Path | None, session: str | None) -> ServerInstance:
        home = self.device.folder.home.path.parent
        key = (server.id, folder or home if launches.is_per_folder(server.definition) else None)
        if key not in self._instances:
            place = key[1] or home
            self._instances[key] = ServerInstance(server.id, place, self._launch(server, place), self)
            self._nursery.start_soon(self._run, self._instances[key])
            self.device.pulse.fire()
        self._instances[key].sessions.add(session)
        return self._instances[key]

    async def _run(self, instance: ServerInstance) -> None:
        """After its predecessor, which may hold a port or a lock."""
        with trio.CancelScope(shield=True):
            for old in [old for old in self._stopping if old.id == instance.id and old.created_s < instance.created_s]:
                await old.stopped.wait()
        try:
            await instance.run()
        finally:
            instance.stopped.set()
            self._stopping.discard(instance)

    def _stop(self, key: tuple[str, Path | None]) -> None:
        instance = self._instances.pop(key)
        self._stopping.add(instance)
        instance.scope.cancel()
        self.device.pulse.fire()

    def _launch(self, server: Server, folder: Path) -> ServerLaunch | HiveError:
        try:
            return launches.resolve(server.id, self._servers.runnable(server), self.device.secrets, folder)
        except HiveError as error:
            return error


def _same(one: ServerLaunch | HiveError, other: ServerLaunch | HiveError) -> bool:
    if isinstance(one, HiveError) and isinstance(other, HiveError):
        return one.message == other.message
    return one == other
