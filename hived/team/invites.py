"""`hive invite`: a token that names every way in which this device can be reached."""

import trio

from hive_protocol.commit import Class
from hive_protocol.draft import Draft
from hive_protocol.invites import Credential, Endpoint, Token
from hive_protocol.keys import Identity
from hive_protocol.membership import MemberAdmitted, Role
from hive_protocol.projections.mailbox import Mailbox
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.team import CreateCredential, CreateInvite, Invite, Listen
from hived.base.durations import duration_ms
from hived.core.device import keys
from hived.core.device.device import Device
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.core.net.addresses import Address
from hived.core.net.network import Network
from hived.team import names
from hived.team.mailbox.choice import MailboxChoice
from hived.team.mailbox.rounds import Rounds
from hived.team.peers import Peers
from hived.team.tickets import Tickets, require_room

LONGEST_DAYS = 365
_ENDPOINTS = 4


class Invites:
    def __init__(
        self,
        tickets: Tickets,
        peers: Peers,
        network: Network,
        device: Device,
        choice: MailboxChoice,
        rounds: Rounds,
    ) -> None:
        self._choice = choice
        self._rounds = rounds
        self._workspace = network.writer.replica.workspace
        self._tickets = tickets
        self._peers = peers
        self._network = network
        self._identity = device.identity

    @CreateInvite.handler
    async def invite(self, caller: Caller, request: CreateInvite) -> Invite:
        expires_ms = now_ms() + duration_ms(request.expires, "an invite", LONGEST_DAYS)
        endpoints, mailbox = await self._ways_in(caller, request)
        secret = await self._tickets.issue(request.role, expires_ms, request.person)
        self._rounds.schedule.hurry()
        return await self._issued(
            Token(self._workspace, self._identity.key, secret, endpoints, mailbox), request.role, iso_time(expires_ms)
        )

    @CreateCredential.handler
    async def credential(self, caller: Caller, request: CreateCredential) -> Invite:
        """The key is printed and forgotten."""
        writer, name, shared = self._network.writer, names.checked(request.name), Identity(seed := keys.new_seed())

        def admit(draft: Draft) -> None:
            writer.require_admin("invite")
            if writer.replica.membership.free_name(name) != name:
                raise HiveError(
                    f"there is a member called {name}", f"give another name, or first run `hive members remove {name}`"
                )
            draft.append(MemberAdmitted(shared.key, shared.transport, name, "viewer", shared=True))

        endpoints, mailbox = await self._ways_in(caller, request)
        await writer.append(admit, Class.MEMBERSHIP)
        await self._rounds.at_request(at_once=True)
        return await self._issued(Credential(self._workspace, seed, endpoints, mailbox), "viewer", "")

    async def _ways_in(
        self, caller: Caller, request: CreateInvite | CreateCredential
    ) -> tuple[tuple[Endpoint, ...], Mailbox | None]:
        writer = self._network.writer
        writer.require_admin("invite")
        require_room(writer.replica.membership)
        if request.listen or request.advertise:
            await self._peers.listen(caller, Listen(address=request.listen, advertise=request.advertise))
        if not self._peers.own_addresses():
            await self._network.reach_all()
        endpoints, mailbox = self._endpoints(), self._choice.using
        if mailbox and not await self._choice.access(mailbox):
            mailbox = None  # a request there would never be read
        if not endpoints and not mailbox:
            raise HiveError(
                "nobody could reach this device: it does not listen, and is connected to no peer that does",
                "run `hive peers mailbox` first, or `hive invite --listen 0.0.0.0:7420`",
            )
        return endpoints, mailbox

    async def _issued(self, token: Token | Credential, role: Role, expires: str) -> Invite:
        with trio.move_on_after(2):
            async with trio.open_nursery() as nursery:
                for link in self._network.links:
                    nursery.start_soon(link.compare)  # so that hubs know of it before anyone shows it
        addresses = [address for endpoint in token.endpoints for address in endpoint.addresses]
        problems = [self._rounds.problem.sentence()] if self._rounds.problem else []
        return Invite(
            token=token.spell(),
            role=role,
            expires=expires,
            addresses=addresses,
            mailbox=token.mailbox.url if token.mailbox else None,
            warnings=problems if token.mailbox else _reach_warnings([Address.parse(address) for address in addresses]),
        )

    def _endpoints(self) -> tuple[Endpoint, ...]:
        directory = self._network.directory
        linked = {link.transport for link in self._network.links if link.is_up}
        hubs = [Endpoint(key, tuple(filter(Address.is_valid, directory.addresses(key)))) for key in sorted(linked)]
        hubs.sort(key=lambda endpoint: all(Address.parse(address).is_local() for address in endpoint.addresses))
        own = Endpoint(self._identity.transport, tuple(self._peers.own_addresses()))
        return tuple(endpoint for endpoint in [own, *hubs] if endpoint.addresses)[:_ENDPOINTS]


def _reach_warnings(addresses: list[Address]) -> list[str]:
    if all(address.is_loopback() for address in addresses):
        return ["these addresses are reachable from this machine only; for others, use --listen 0.0.0.0:PORT"]
    if all(address.is_local() for address in addresses):
        return [
            "these addresses are reachable on the local network only; "
            "for teammates elsewhere, use --advertise HOST:PORT or a hub"
        ]
    return []
