"""Keeping the running servers equal to what is enabled, approved and used."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import trio

from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.paths import Folder
from hived.core.runtime.changes import Topic
from hived.core.runtime.tasks import Tasks
from hived.core.work import Scopes
from hived.govern.enforcing.policies import Policies
from hived.govern.servers import launches
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.listed_tools import ListedTools
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.upstream.capabilities import ALL_CAPABILITIES, NO_CAPABILITIES, Capabilities
from hived.govern.servers.upstream.instance import InstanceHost, InstanceScope, ServerInstance

START_WAIT_S = 15
FOLDERS_S = 5.0
UNUSED_S = 300
"""How long a server outlives its callers, once another of its kind runs beside it."""
RECONCILED = (
    Topic.SERVERS,
    Topic.SECRETS,
    Topic.SESSIONS,
    Topic.SETTINGS,
    Topic.TERMINALS,
    Topic.POLICY,
    Topic.MEMBERS,
)


class _Use(NamedTuple):
    version: int
    instance: ServerInstance


class Supervisor:
    """Callers in one folder and session share a server, if it would be started in the same way for each."""

    def __init__(self, servers: Servers, host: InstanceHost, tasks: Tasks, scopes: Scopes, policies: Policies) -> None:
        self._policies = policies
        self._servers = servers
        self._host = host
        self._device = host.device
        self._terminals = host.device.terminals
        self._changes = host.device.changes
        self._home = _outside_checkouts(host.device.folder)
        self._tasks = tasks
        self._session_scopes = scopes
        self._running: dict[ServerInstance, Environment] = {}
        """Each with the environment that it was started for."""
        self._used_s: dict[ServerInstance, float] = {}
        self._uses: WeakKeyDictionary[Environment, dict[tuple[InstanceScope, Capabilities | None], _Use]] = (
            WeakKeyDictionary()
        )
        self._connected: set[Environment] = set()
        self._stopping: set[ServerInstance] = set()
        self._reconciled = -1

    async def keep_reconciled(self) -> float | None:
        """No topic tells that a folder has gone, or is back."""
        self._reconciled = -1
        self.reconcile()
        return FOLDERS_S if self._running else None

    def instances(self, id: str | None = None) -> list[ServerInstance]:
        self.reconcile()
        return [instance for instance in self._running if id in (None, instance.id)]

    @contextmanager
    def connected(self, caller: Caller) -> Iterator[None]:
        """The servers that a connected client uses keep running, with whatever state they hold."""
        environment = self._terminals.of_caller(caller)
        self._connected.add(environment)
        try:
            yield
        finally:
            self._connected.discard(environment)

    def use(self, server: Server, caller: Caller, offered: Capabilities | None = None) -> ServerInstance:
        """The instance for a caller, started if need be. Whoever asks has checked that the server is on.

        `offered` is what the caller's client can be asked. Without it, any instance will do.
        """
        self.reconcile()
        scope, environment = self._scope(server, caller), self._terminals.of_caller(caller)
        uses = self._uses.setdefault(environment, {})
        known = uses.get((scope, offered))
        if not known or known.version != self._reconciled or known.instance not in self._running:
            known = uses[scope, offered] = _Use(self._reconciled, self._find(server, scope, environment, offered))
        self._used_s[known.instance] = trio.current_time()
        return known.instance

    async def start(self, server: Server, caller: Caller) -> list[str]:
        """Start a server now, whatever its backoff, and say how that went."""
        self.restart(instance for instance in self.instances(server.id) if instance.status == "failed")
        if not self._may_run(server, self._scope(server, caller)):
            return []
        instance = self.use(server, caller)
        with trio.move_on_after(START_WAIT_S):
            await instance.settled()
        if instance.status == "starting":
            return [f"{server.id} is still starting; {instance.delay() or 'see `hive mcp list`'}"]
        return [] if instance.connection else [instance.unavailable().sentence()]

    async def try_out(self, server: Server, caller: Caller) -> ListedTools:
        """What another version of a server offers. One that nobody uses makes way, as it may hold a port."""
        scope, environment = self._scope(server, caller), self._terminals.of_caller(caller)
        for instance in self._within(scope):
            if not self._is_in_use(instance):
                self._stop(instance)
        await self.settle()
        trial = ServerInstance(scope, self._launch(server, scope.folder, environment), ALL_CAPABILITIES, self._host)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trial.run)
            await trial.settled()
            fault, offer = trial.fault, ListedTools(dict(trial.tools), trial.instructions)
            trial.cancel_scope.cancel()
        if fault:
            raise HiveError(
                f"that version of {server.id} does not start, so nothing was changed: {fault.message}",
                fault.hint or f"see `hive mcp logs {server.id}`",
            )
        return offer

    def restart(self, instances: Iterable[ServerInstance]) -> None:
        for instance in list(instances):
            environment = self._stop(instance)
            if server := self._servers.find(instance.id):
                self._find(server, instance.scope, environment, instance.offered)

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
        for instance, environment in list(self._running.items()):
            server = self._servers.find(instance.id)
            if not server or not self._may_run(server, instance.scope) or self._is_abandoned(instance):
                self._stop(instance)
            elif _same(instance.launch, self._launch(server, instance.folder, environment)):
                continue
            elif instance.folder.is_dir():
                self.restart([instance])
            else:
                self._stop(instance)
        own = self._servers.own
        for id, definition in own.approved.items():
            if definition.autoload and (server := self._servers.find(id)):
                for project in self._device.projects():
                    scope = self._scope(server, Caller(project))
                    if self._may_run(server, scope) and not self._within(scope):
                        self._find(server, scope, self._terminals.of(project), None)

    def has_ended(self, session: str | None) -> bool:
        return session is not None and self._session_scopes.has_ended(session)

    def _scope(self, server: Server, caller: Caller) -> InstanceScope:
        folder = caller.folder if caller.folder and launches.is_per_folder(server.definition) else self._home
        return InstanceScope(server.id, folder, caller.session, self._policies.repository_of(caller))

    def _may_run(self, server: Server, scope: InstanceScope) -> bool:
        servers = self._servers
        is_wanted = servers.is_approved(server) and servers.is_on(server, scope.session, scope.repository)
        return is_wanted and not self.has_ended(scope.session) and not servers.prohibition(server, scope.repository)

    def _within(self, scope: InstanceScope) -> list[ServerInstance]:
        return [instance for instance in self._running if instance.scope == scope]

    def _is_in_use(self, instance: ServerInstance) -> bool:
        uses = (use for environment in self._connected for use in self._uses.get(environment, {}).values())
        return instance.is_busy or any(use.instance is instance for use in uses)

    def _is_abandoned(self, instance: ServerInstance) -> bool:
        used_s = self._used_s[instance]
        is_superseded = any(self._used_s[other] > used_s for other in self._within(instance.scope))
        return is_superseded and trio.current_time() - used_s > UNUSED_S and not self._is_in_use(instance)

    def _find(
        self, server: Server, scope: InstanceScope, environment: Environment, offered: Capabilities | None
    ) -> ServerInstance:
        launch, siblings = self._launch(server, scope.folder, environment), self._within(scope)
        for instance in siblings:
            if _same(instance.launch, launch) and (offered is None or instance.suits(offered)):
                return instance
        # Two of one server may fight over a port or a lock, so one that nobody is using makes way.
        for instance in siblings:
            if not self._is_in_use(instance):
                self._stop(instance)
        if offered is None:
            # Some servers list a tool only for a client that it could work with, and the first sight is approved.
            offered = ALL_CAPABILITIES if self._host.approved_tools.of(server.id) is None else NO_CAPABILITIES
        instance = ServerInstance(scope, launch, offered, self._host)
        self._running[instance], self._used_s[instance] = environment, trio.current_time()
        self._tasks.start_job(f"run {server.id}", functools.partial(self._run, instance, set(self._stopping)))
        self._changes.fire(Topic.TOOLS, server.id)
        return instance

    async def _run(self, instance: ServerInstance, earlier: set[ServerInstance]) -> None:
        """Run an instance once its predecessor has ended, since that may hold a port or a lock."""
        try:
            with self._session_scopes.occupying(instance.scope.session):
                for old in earlier:
                    if old.id == instance.id:
                        await old.stopped.wait()
                await instance.run()
        finally:
            instance.stopped.set()
            self._stopping.discard(instance)

    def _stop(self, instance: ServerInstance) -> Environment:
        del self._used_s[instance]
        self._stopping.add(instance)
        instance.cancel_scope.cancel()
        self._changes.fire(Topic.TOOLS, instance.id)
        return self._running.pop(instance)

    def _launch(self, server: Server, folder: Path, environment: Environment) -> ServerLaunch | HiveError:
        if not folder.is_dir():
            return HiveError(f"the folder {folder} has gone", "start the client again where the checkout is now")
        try:
            return self._servers.values(server, Caller(environment=environment)).launch(folder)
        except HiveError as error:
            return error


def _outside_checkouts(folder: Folder) -> Path:
    """Where a server runs for a caller that has no folder, as on a hub."""
    return folder.home.path.parent


def _same(one: ServerLaunch | HiveError, other: ServerLaunch | HiveError) -> bool:
    if isinstance(one, HiveError) and isinstance(other, HiveError):
        return one.message == other.message
    return one == other
