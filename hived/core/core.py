"""The parts that every feature may stand on, opened together."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

import trio

from hive_protocol.projections.people import People
from hived.base.paths import Folder
from hived.base.tmux import Tmux
from hived.core.config.projects import Configs
from hived.core.device.device import Device
from hived.core.log.checking import CommitChecker
from hived.core.log.log import Log
from hived.core.log.store import DamagedError
from hived.core.log.writer import Writer
from hived.core.net.sockets import Context
from hived.core.places import Places
from hived.core.repositories import Repositories
from hived.core.runtime.changes import Changes, Topic
from hived.core.runtime.failures import Failures
from hived.core.runtime.feature import Feature
from hived.core.runtime.listening import LocalListener
from hived.core.runtime.tasks import Reactor, Service, Tasks

_IDLE_POLL_S = 0.005


@dataclass(frozen=True)
class Core:
    device: Device
    writer: Writer
    checker: CommitChecker
    changes: Changes
    failures: Failures
    tasks: Tasks
    configs: Configs
    repositories: Repositories
    places: Places
    people: Callable[[], People]
    tmux: Tmux
    sockets: Context
    cleanup: ExitStack
    """Unwound once every task has ended."""
    on_damage: Callable[[DamagedError], None]
    """Has the daemon salvage the log's database. Any thread may call it."""

    async def start(self, *features: Feature) -> None:
        """Start the features' background work, in order."""
        for feature in features:
            for service in feature.services:
                self.tasks.start_service(service)
            for reactor in feature.reactors:
                await self.tasks.start_reactor(reactor)

    async def idle(self) -> None:
        """Return once the writer and the reactors have dealt with all that has happened so far."""
        await self.writer.flush_activity()
        while not (self.writer.is_idle() and self.tasks.are_reactors_idle()):
            await trio.sleep(_IDLE_POLL_S)

    def listen(self, name: str, suffix: str, serve: Callable[[trio.SocketStream], Awaitable[None]]) -> Reactor:
        """The reactor that keeps one of the workspace's sockets bound."""
        listener = LocalListener(name, lambda: self.device.folder.socket(suffix), serve, self.tasks)
        self.cleanup.callback(listener.close)
        return Reactor(f"listen for {name} clients", listener.stay_bound, before_ready=True)


@asynccontextmanager
async def open_core(folder: Folder, on_damage: Callable[[DamagedError], None] = lambda _: None) -> AsyncIterator[Core]:
    """Opening blocks, while nothing is being served yet."""
    device, sockets = Device(folder), Context()
    with ExitStack() as cleanup:
        cleanup.callback(sockets.destroy)
        writer = Writer(cleanup.enter_context(Log.open(folder, on_damage)), device)
        await device.processes.end_orphans()
        changes, writing = device.changes, trio.CancelScope(shield=True)

        async def write() -> None:
            with writing:  # it outlives the features, which may append as they stop
                await writer.run()

        async with trio.open_nursery() as base:
            base.start_soon(write, name="writer")
            try:
                async with trio.open_nursery() as nursery:
                    tasks = Tasks(nursery, changes, failures := Failures(changes), folder.daemon_log)
                    repositories = Repositories(device, writer)
                    checker = CommitChecker(device.processes)
                    tasks.start_service(Service("check signatures", checker.run))
                    yield Core(
                        device,
                        writer,
                        checker,
                        changes,
                        failures,
                        tasks,
                        Configs(device),
                        repositories,
                        Places(device, repositories),
                        changes.cached(
                            [Topic.POLICY, Topic.MEMBERS],
                            lambda: People(writer.replica.state, writer.replica.membership),
                        ),
                        Tmux(),
                        sockets,
                        cleanup,
                        on_damage,
                    )
                    nursery.cancel_scope.cancel()
            finally:
                writing.cancel()
