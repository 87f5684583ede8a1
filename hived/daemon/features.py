"""Every feature, built in the order in which they depend on one another."""

from collections.abc import Callable

import trio

from hived.agents.fleet import Fleet
from hived.approvals.desk import Desk
from hived.commands import Registry
from hived.config.projects import Configs
from hived.council.chamber import Chamber
from hived.council.commands import Council, opening
from hived.council.driving import Driver
from hived.crew.conversations import Conversations
from hived.crew.policy import Policy
from hived.crew.talking import Talking
from hived.crew.todos import Todos
from hived.crew.turns import Turns
from hived.crew.workers import Workers
from hived.daemon.callers import Callers
from hived.daemon.control import Control
from hived.daemon.doctor import Doctor
from hived.daemon.status import Status
from hived.device.device import Device
from hived.files.edits import Edits
from hived.files.mirror import Mirror
from hived.files.proposals import Proposals
from hived.files.servers_file import ServersFile
from hived.files.trust_file import TrustFile
from hived.history.backups import Backups
from hived.history.stream import Stream
from hived.history.undo import Undo
from hived.history.verify import Verify
from hived.history.why import Why
from hived.log.store import DamagedError
from hived.log.writer import Writer
from hived.mcp.catalog import Catalog
from hived.mcp.clients.connecting import Connecting
from hived.mcp.clients.importing import Importing
from hived.mcp.consent import Consent
from hived.mcp.gateway.calls import Calls
from hived.mcp.gateway.door import Door
from hived.mcp.gateway.held import Held
from hived.mcp.gateway.linear import linear_prompt
from hived.mcp.gateway.methods import Parts
from hived.mcp.gateway.offer import Offer
from hived.mcp.gateway.own import Own, Prompt
from hived.mcp.gateway.pauses import Pauses
from hived.mcp.health import Health
from hived.mcp.logins import LoginCommands
from hived.mcp.pins import Pins
from hived.mcp.secrets import SecretCommands
from hived.mcp.servers import Servers
from hived.mcp.switches import Switches
from hived.mcp.trust import Trust
from hived.mcp.upstream.supervisor import Supervisor
from hived.net.network import Network
from hived.net.sockets import Context
from hived.sessions.clones import Clones
from hived.sessions.ending import Ending
from hived.sessions.listing import Listing
from hived.sessions.places import Places
from hived.sessions.starting import Starting
from hived.sessions.windows import Windows
from hived.team.invites import Invites
from hived.team.members import Members
from hived.team.peers import Peers
from hived.team.tickets import Tickets
from hived.terminal.tmux import Tmux


class Features:
    def __init__(self, nursery: trio.Nursery, context: Context, writer: Writer, device: Device) -> None:
        self.registry = Registry()
        self._nursery = nursery
        self._context = context
        self._writer = writer
        self._device = device
        self._tmux = Tmux()
        self._configs = Configs(device)
        self._desk = Desk(device, self._tmux)

    async def start(self, on_damage: Callable[[DamagedError], None]) -> None:
        await self._device.processes.end_orphans()
        await self._team(on_damage)
        await self._sessions()
        self._crews()
        await self._servers()
        self._files()
        await self._doors()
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
        self._places = places = Places(writer, device)
        self._windows = windows = Windows(device, configs, places, fleet)
        self._listing = listing = Listing(writer, places, fleet)
        clones = Clones(device)
        self._starting = Starting(writer, device, configs, places, clones, windows, listing, fleet)
        ending = Ending(writer, configs, places, clones, windows, listing, fleet)
        self.registry.add(fleet.watch, listing, self._starting, ending)
        await ending.repair()
        await fleet.repair()
        self._nursery.start_soon(fleet.watch.run)
        self._nursery.start_soon(listing.run)

    def _crews(self) -> None:
        writer, device, configs, fleet = self._writer, self._device, self._configs, self._fleet
        policy, todos, turns = (
            Policy(writer, configs, fleet),
            Todos(writer, device.secrets),
            Turns(writer, device, fleet),
        )
        self.registry.add(Workers(writer, device, policy, fleet, self._places, self._windows, todos))
        self.registry.add(Talking(policy, fleet, self._nursery), Conversations(policy, fleet, turns), todos)
        chamber = Chamber(writer, device, configs)
        self._driver = Driver(chamber, configs, fleet, turns, self._nursery)
        self.registry.add(Council(writer, configs, chamber, self._driver, self._starting))

    async def _servers(self) -> None:
        writer, device = self._writer, self._device
        self._known = servers = Servers(writer, device)
        self._supervisor = supervisor = Supervisor(servers, Pins(device), device)
        self._health = Health(servers, supervisor)
        self._consent = Consent(servers, supervisor, self._places.active_ids)
        self._catalog = Catalog(writer, servers, supervisor, self._health)
        self._switches = Switches(writer, servers, supervisor, self._consent, self._places.scope)
        self._desk.sources.append(self._consent.waiting)
        self.registry.add(
            self._health, self._catalog, self._switches, Trust(writer, servers, supervisor.pins, self._places.scope)
        )
        self.registry.add(SecretCommands(servers, device), LoginCommands(servers, supervisor, self._nursery))
        self._connecting = Connecting(servers, device)
        self.registry.add(self._connecting, Importing(self._catalog, servers, device.secrets))
        await self._nursery.start(supervisor.run)

    def _files(self) -> None:
        writer, device = self._writer, self._device
        edits = Edits(writer, device, self._known, self._consent, self._supervisor)
        proposals = Proposals(writer, device, self._configs, self._known, self._catalog, self._switches)
        formats = (
            ServersFile(writer, edits, self._known, device.secrets),
            TrustFile(writer, edits, self._places.scope),
        )
        mirror = Mirror(device, self._configs, proposals, formats)
        status = Status(writer, device, self._peers, self._backups, self._health, self._desk, mirror)
        mirror.generated["status.json"] = status.as_file
        mirror.generated["sessions.toml"] = self._listing.as_file
        self._desk.sources += [edits.waiting, proposals.waiting]
        doctor = Doctor(device, self._configs, self._known, self._connecting, self._peers, self._verify, status)
        self.registry.add(status, doctor, self._desk)
        self._nursery.start_soon(mirror.run)
        self._nursery.start_soon(self._desk.run)

    async def _doors(self) -> None:
        folder, offer, held = (self._device.folder, Offer(self._known, self._supervisor), Held(self._device.pulse))
        calls = Calls(self._writer, offer, held, self._configs)
        arguments = {"goal": "What to achieve", "run": "Or a run to go on with"}
        council = Prompt("council", "Put a task through the council", arguments, lambda _, given: opening(given))
        own = Own(self.registry.tools, [linear_prompt(offer, calls), council])
        identify = Callers(self._device, self._fleet.roster, self._places).identify
        self._desk.sources.append(held.waiting)
        self.registry.add(calls)
        parts = Parts(offer, calls, own, Pauses(self._nursery))
        await self._nursery.start(Door(folder.socket("mcp"), parts, identify).run)
        # Last, because a client takes this socket to mean that the daemon is ready.
        await self._nursery.start(Control(self._context, folder, self.registry, identify).run)
