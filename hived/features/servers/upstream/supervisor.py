"""Keeping the running servers equal to what is enabled, approved and used."""

import functools
from collections.abc import Iterable
from pathlib import Path

import trio

from hived.api.errors import HiveError
from hived.core.device.paths import Folder
from hived.core.runtime.changes import Topic
from hived.core.runtime.tasks import Tasks
from hived.features.servers import launches
from hived.features.servers.launches import ServerLaunch
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.instance import InstanceHost, ServerInstance

START_WAIT_S = 15
FOLDERS_S = 5.0
RECONCILED = (Topic.SERVERS, Topic.SECRETS, Topic.SESSIONS, Topic.SETTINGS)


class Supervisor:
    def __init__(self, servers: Servers, host: InstanceHost, tasks: Tasks) -> None:
        self._servers = servers
        self._host = host
        self._device = host.device
        self._changes = host.device.changes
        self._home = _outside_checkouts(host.device.folder)
        self._tasks = tasks
        self._instances: dict[tuple[str, Path | None], ServerInstance] = {}
        self._stopping: set[ServerInstance] = set()
        self._reconciled = -1

    async def keep_reconciled(self) -> float | None:
        """No topic tells that a folder has gone, or is back."""
        self._reconciled = -1
        self.reconcile()
        return FOLDERS_S if self._instances else None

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

    def reconcile(self) -> None:
        if self._reconciled == (version := self._changes.version(RECONCILED)):
            return
        self._reconciled = version
        for key, instance in list(self._instances.items()):
            server = self._servers.find(instance.id)
            if not server or not self._may_run(server, instance.sessions):
                self._stop(key)
            elif _same(instance.launch, self._launch(server, instance.folder)):
                continue
            elif instance.folder.is_dir():
                self.restart([instance])
            else:
                self._stop(key)
        own = self._servers.own
        for id, definition in own.approved.items():
            if definition.autoload and (server := self._servers.find(id)) and self._may_run(server, [None]):
                for project in self._device.projects():
                    self._use(server, project, None)

    def _may_run(self, server: Server, sessions: Iterable[str | None]) -> bool:
        return self._servers.is_approved(server) and any(self._servers.is_on(server, s) for s in sessions)

    def _use(self, server: Server, folder: Path | None, session: str | None) -> ServerInstance:
        home = self._home
        key = (server.id, folder or home if launches.is_per_folder(server.definition) else None)
        if key not in self._instances:
            place = key[1] or home
            self._instances[key] = ServerInstance(server.id, place, self._launch(server, place), self._host)
            self._tasks.start_job(f"run {server.id}", functools.partial(self._run, self._instances[key]))
            self._changes.fire(Topic.TOOLS, server.id)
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
        self._changes.fire(Topic.TOOLS, instance.id)

    def _launch(self, server: Server, folder: Path) -> ServerLaunch | HiveError:
        if not folder.is_dir():
            return HiveError(f"the folder {folder} has gone", "start the client again where the checkout is now")
        try:
            return launches.resolve(server.id, self._servers.runnable(server), self._device.secrets, folder)
        except HiveError as error:
            return error


def _outside_checkouts(folder: Folder) -> Path:
    """Where a server runs for a caller that has no folder, as on a hub."""
    return folder.home.path.parent


def _same(one: ServerLaunch | HiveError, other: ServerLaunch | HiveError) -> bool:
    if isinstance(one, HiveError) and isinstance(other, HiveError):
        return one.message == other.message
    return one == other
