"""Every feature, built in the order in which they depend on one another."""

from collections.abc import Callable

import trio

from hived.commands import Registry
from hived.core.approvals.commands import Approvals
from hived.core.config.projects import Configs
from hived.core.device.device import Device
from hived.core.log.store import DamagedError
from hived.core.log.writer import Writer
from hived.core.net.network import Network
from hived.core.net.sockets import Context
from hived.core.tmux import Tmux
from hived.daemon.callers import Callers
from hived.daemon.control import Control
from hived.daemon.doctor import Doctor
from hived.daemon.status import StatusCommands
from hived.features.agents.fleet import Fleet
from hived.features.agents.turns import HeadlessTurns
from hived.features.clients.connecting import ClientRegistration
from hived.features.clients.importing import ServerImport
from hived.features.council.commands import CouncilCommands, opening
from hived.features.council.driving import RunDriver
from hived.features.council.store import RunStore
from hived.features.crew.conversations import Conversations
from hived.features.crew.messaging import AgentMessaging
from hived.features.crew.rules import SpawnRules
from hived.features.crew.workers import Workers
from hived.features.files.edits import HeldEdits
from hived.features.files.projects import ProjectFiles
from hived.features.files.proposals import ConfigProposals
from hived.features.files.servers_file import ServersFile
from hived.features.files.trust_file import TrustFile
from hived.features.gateway.builtin import BuiltinPrompt, BuiltinTools
from hived.features.gateway.calls import ToolCalls
from hived.features.gateway.linear import linear_prompt
from hived.features.gateway.listener import GatewayListener
from hived.features.gateway.methods import GatewayServices
from hived.features.gateway.paused import PausedCalls
from hived.features.gateway.pending import PendingCalls
from hived.features.gateway.router import ToolRouter
from hived.features.history.backups import Backups
from hived.features.history.stream import Stream
from hived.features.history.undo import Undo
from hived.features.history.verify import Verify
from hived.features.history.why import Why
from hived.features.policy.trust import TrustCommands
from hived.features.servers.approvals import ServerApprovals
from hived.features.servers.catalog import Catalog
from hived.features.servers.health import ServerHealth
from hived.features.servers.logins import LoginCommands
from hived.features.servers.pins import Pins
from hived.features.servers.secrets import SecretCommands
from hived.features.servers.servers import Servers
from hived.features.servers.switches import ServerSwitches
from hived.features.servers.upstream.supervisor import Supervisor
from hived.features.sessions.clones import Clones
from hived.features.sessions.ending import SessionRemover
from hived.features.sessions.listing import SessionReports
from hived.features.sessions.starting import SessionStarter
from hived.features.sessions.store import SessionStore
from hived.features.sessions.windows import SessionWindows
from hived.features.team.invites import Invites
from hived.features.team.members import Members
from hived.features.team.peers import Peers
from hived.features.team.tickets import Tickets
from hived.features.todos.todos import Todos


class Features:
    def __init__(self, nursery: trio.Nursery, context: Context, writer: Writer, device: Device) -> None:
        self.registry = Registry()
        self._nursery = nursery
        self._context = context
        self._writer = writer
        self._device = device
        self._tmux = Tmux()
        self._configs = Configs(device)
        self._approvals = Approvals(device, self._tmux)

    async def start(self, on_damage: Callable[[DamagedError], None]) -> None:
        await self._device.processes.end_orphans()
        await self._team(on_damage)
        await self._sessions()
        self._crews()
        await self._servers()
        self._files()
        await self._sockets()
        self._driver.resume()

    async def _team(self, on_damage: Callable[[DamagedError], None]) -> None:
        writer, device = self._writer, self._device
        tickets = Tickets(writer, device)
        network = Network(self._context, writer, device, tickets)
        self._peers, self._backups = Peers(network, device), Backups(writer, device.folder)
        self.registry.add(self._peers, Invites(tickets, self._peers, network, device), Members(writer, device))
        self._verify = Verify(writer, device.folder, on_damage)
        self.registry.add(Stream(writer), Why(writer), Undo(writer), self._backups, self._verify)
        await self._nursery.start(network.run)
        await self._nursery.start(self._backups.merge_salvage)
        await self._nursery.start(self._peers.run)

    async def _sessions(self) -> None:
        writer, device, configs = self._writer, self._device, self._configs
        self._fleet = fleet = Fleet(writer, device, self._tmux, self.registry.tools, self._peers.is_reachable)
        self._session_store = session_store = SessionStore(writer, device)
        self._windows = windows = SessionWindows(device, configs, session_store, fleet)
        self._listing = listing = SessionReports(writer, session_store, fleet)
        clones = Clones(device)
        self._starting = SessionStarter(writer, device, configs, session_store, clones, windows, listing, fleet)
        ending = SessionRemover(writer, configs, session_store, clones, windows, listing, fleet)
        self.registry.add(fleet.monitor, listing, self._starting, ending)
        await ending.repair()
        await fleet.repair()
        self._nursery.start_soon(fleet.monitor.run)
        self._nursery.start_soon(listing.run)

    def _crews(self) -> None:
        writer, device, configs, fleet = self._writer, self._device, self._configs, self._fleet
        policy, todos, turns = (
            SpawnRules(writer, configs, fleet),
            Todos(writer, device.secrets),
            HeadlessTurns(writer, device, fleet),
        )
        self.registry.add(Workers(writer, device, policy, fleet, self._session_store, self._windows, todos))
        self.registry.add(AgentMessaging(policy, fleet, self._nursery), Conversations(policy, fleet, turns), todos)
        run_store = RunStore(writer, device, configs)
        self._driver = RunDriver(run_store, configs, fleet, turns, self._nursery)
        self.registry.add(CouncilCommands(writer, configs, run_store, self._driver, self._starting))

    async def _servers(self) -> None:
        writer, device = self._writer, self._device
        self._known = servers = Servers(writer, device)
        self._supervisor = supervisor = Supervisor(servers, Pins(device), device)
        self._health = ServerHealth(servers, supervisor)
        self._server_approvals = ServerApprovals(servers, supervisor, self._session_store.active_ids)
        self._catalog = Catalog(writer, servers, supervisor, self._health)
        self._switches = ServerSwitches(writer, servers, supervisor, self._server_approvals, self._session_store.scope)
        self._approvals.sources.append(self._server_approvals.waiting)
        self.registry.add(
            self._health,
            self._catalog,
            self._switches,
            TrustCommands(writer, servers, supervisor.pins, self._session_store.scope),
        )
        self.registry.add(SecretCommands(servers, device), LoginCommands(servers, supervisor, self._nursery))
        self._connecting = ClientRegistration(servers, device)
        self.registry.add(self._connecting, ServerImport(self._catalog, servers, device.secrets))
        await self._nursery.start(supervisor.run)

    def _files(self) -> None:
        writer, device = self._writer, self._device
        edits = HeldEdits(writer, device, self._known, self._server_approvals, self._supervisor)
        proposals = ConfigProposals(writer, device, self._configs, self._known, self._catalog, self._switches)
        formats = (
            ServersFile(writer, edits, self._known, device.secrets),
            TrustFile(writer, edits, self._session_store.scope),
        )
        files = ProjectFiles(device, self._configs, proposals, formats)
        status = StatusCommands(writer, device, self._peers, self._backups, self._health, self._approvals, files)
        files.generated["status.json"] = status.as_file
        files.generated["sessions.toml"] = self._listing.as_file
        self._approvals.sources += [edits.waiting, proposals.waiting]
        doctor = Doctor(device, self._configs, self._known, self._connecting, self._peers, self._verify, status)
        self.registry.add(status, doctor, self._approvals)
        self._nursery.start_soon(files.run)
        self._nursery.start_soon(self._approvals.run)

    async def _sockets(self) -> None:
        folder, router, held = (
            self._device.folder,
            ToolRouter(self._known, self._supervisor),
            PendingCalls(self._device.pulse),
        )
        calls = ToolCalls(self._writer, router, held, self._configs)
        arguments = {"goal": "What to achieve", "run": "Or a run to go on with"}
        council = BuiltinPrompt("council", "Put a task through the council", arguments, lambda _, given: opening(given))
        own = BuiltinTools(self.registry.tools, [linear_prompt(router, calls), council])
        identify = Callers(self._device, self._fleet.agent_store, self._session_store).identify
        self._approvals.sources.append(held.waiting)
        self.registry.add(calls)
        services = GatewayServices(router, calls, own, PausedCalls(self._nursery))
        await self._nursery.start(GatewayListener(folder.socket("mcp"), services, identify).run)
        # Last, because a client takes this socket to mean that the daemon is ready.
        await self._nursery.start(Control(self._context, folder, self.registry, identify).run)
