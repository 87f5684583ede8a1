"""The daemon's parts, and the one tree of tasks that runs them."""

import logging
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
import zmq

from hived.commands import Caller, Registry, command
from hived.daemon.control import Control
from hived.daemon.status import Status
from hived.device.device import Device
from hived.history.backups import Backups
from hived.history.stream import Stream
from hived.history.undo import Undo
from hived.history.verify import Verify
from hived.history.why import Why
from hived.log.log import Log
from hived.log.store import DamagedError
from hived.log.writer import Writer
from hived.mcp.catalog import Catalog
from hived.mcp.secrets import SecretCommands
from hived.mcp.trust import Trust
from hived.net.network import Network
from hived.net.sockets import Context
from hived.team.invites import Invites
from hived.team.members import Members
from hived.team.peers import Peers
from hived.team.tickets import Tickets

logger = logging.getLogger(__name__)


class Daemon:
    def __init__(self, log: Log, device: Device) -> None:
        self._log = log
        self._device = device
        self._stopping = trio.Event()
        self._damage: DamagedError | None = None

    async def run(self, ready: Callable[[], None]) -> DamagedError | None:
        """Until told to stop, or until the database shows damage, which is returned."""
        self._token = trio.lowlevel.current_trio_token()
        self._log.store.on_damage = self._on_damage
        context: Context = zmq.Context()
        try:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
                async with trio.open_nursery() as base:
                    writer = Writer(self._log, self._device)
                    base.start_soon(writer.run)
                    base.start_soon(self._stop_on, signals.__anext__)
                    # The features stop first, so that the writer outlives whatever may still append.
                    async with trio.open_nursery() as features:
                        await self._start(features, context, writer)
                        ready()
                        await self._stopping.wait()
                        features.cancel_scope.cancel()
                    base.cancel_scope.cancel()
        except* DamagedError:
            logger.error("stopping, because the database is damaged")
        finally:
            context.destroy()
        return self._damage

    async def _start(self, nursery: trio.Nursery, context: Context, writer: Writer) -> None:
        device = self._device
        tickets = Tickets(writer, device)
        network = Network(context, writer, device, tickets)
        peers = Peers(network, device)
        backups = Backups(writer, device.folder)
        registry = Registry(
            self,
            Status(writer, device, peers, [peers.warnings, backups.warnings]),
            peers,
            Invites(tickets, peers, network, device),
            Members(writer, device),
            Catalog(writer, device),
            Trust(writer),
            SecretCommands(writer, device),
            Stream(writer),
            Why(writer),
            Undo(writer),
            backups,
            Verify(writer, device.folder, self._on_damage),
        )
        await nursery.start(network.run)
        await nursery.start(backups.merge_salvage)
        await nursery.start(peers.run)
        await nursery.start(Control(context, device.folder, registry, self._caller).run)

    def _caller(self, project: Path | None) -> Caller:
        """A checkout that names this workspace is linked by using it, as after a fresh clone."""
        if project and str(project) not in self._device.settings.value.projects:
            try:
                with self._device.settings.edit() as settings:
                    settings.projects.append(str(project))
            except OSError as error:
                logger.warning("could not link %r: %s", project, error)
        return Caller(project)

    @command("down")
    async def down(self, caller: Caller) -> None:
        self._stopping.set()

    async def _stop_on(self, signalled: Callable[[], Awaitable[object]]) -> None:
        await signalled()
        self._stopping.set()

    def _on_damage(self, damage: DamagedError) -> None:
        """May be called from the thread that writes."""
        self._damage = damage
        self._token.run_sync_soon(self._stopping.set)
