"""Listening, dialling and waiting until everyone reachable has the same commits."""

import logging
from contextlib import suppress

import trio

from hive_protocol import limits
from hive_protocol.draft import Draft
from hive_protocol.projections.addresses import AddressesAnnounced, addresses_of
from hived.api.caller import Caller
from hived.api.errors import HiveError, HiveWarning
from hived.api.team import AddPeer, ForgetPeer, Listen, Listening, ListPeers, Peer, Synced, SyncPeers
from hived.core.device.device import Device
from hived.core.net.addresses import Address, reachable_at
from hived.core.net.link import PeerLink
from hived.core.net.network import Network
from hived.core.runtime.changes import Topic
from hived.team.mailbox.commands import MailboxCommands
from hived.team.mailbox.rounds import Rounds
from hived.team.routes import Routes

logger = logging.getLogger(__name__)

RECHECK_S = 5.0
_POLL_S = 0.02


class Peers:
    def __init__(
        self, network: Network, device: Device, routes: Routes, rounds: Rounds, mailbox: MailboxCommands
    ) -> None:
        self._routes = routes
        self._rounds = rounds
        self._mailbox = mailbox
        self._network = network
        self._listener = network.listener
        self._directory = network.directory
        self._writer = network.writer
        self._settings = device.settings
        self._changes = device.changes
        self._listen_failure: HiveWarning | None = None
        self._has_started = False

    async def keep_listening(self) -> float:
        """Listen where we were told to, and announce it again when a laptop changes networks."""
        await self._resume_listening()
        if self._has_started:  # not at once: a restored copy should hear its own later commits before it writes
            with suppress(HiveError):
                await self._announce()
        else:
            self._network.review()
        self._has_started = True
        return RECHECK_S

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        return [self._listen_failure] if self._listen_failure else []

    def own_addresses(self) -> list[str]:
        bound = self._listener.address
        return (self._settings.value.advertise or reachable_at(bound)) if bound else []

    async def _resume_listening(self) -> None:
        wanted, failure = self._settings.value.listen, None
        if wanted and not self._listener.address:
            try:
                await self._listener.bind(Address.parse(wanted))
            except HiveError as error:
                failure = HiveWarning("listen", error.message, "hive keeps trying, and `hive peers listen` moves it")
        if failure != self._listen_failure:
            self._listen_failure = failure
            self._changes.fire(Topic.WARNINGS)

    async def _announce(self) -> None:
        def announce(draft: Draft) -> None:
            if addresses != (addresses_of(draft, draft.author) or ()):
                draft.append(AddressesAnnounced(addresses))

        addresses = tuple(self.own_addresses())
        if not self._listen_failure and not self._writer.refusal():
            await self._writer.append(announce)

    @Listen.handler
    async def listen(self, caller: Caller, request: Listen) -> Listening:
        listener = self._listener
        advertised = [_dialable(text) for text in request.advertise]
        if len(advertised) > limits.ADDRESSES:
            raise HiveError(f"a device has at most {limits.ADDRESSES} addresses", "advertise fewer")
        before = listener.address
        if request.address == "off":
            await listener.unbind()
        elif request.address:
            await listener.bind(Address.parse(request.address))
        elif not listener.address:
            raise HiveError("this device does not listen", "add --listen HOST:PORT")
        async with self._settings.edit() as settings:
            settings.listen = str(listener.address) if listener.address else None
            if advertised or listener.address != before:
                settings.advertise = advertised
        self._listen_failure = None
        await self._announce()
        return Listening(listen=settings.listen, addresses=self.own_addresses())

    @AddPeer.handler
    async def add(self, caller: Caller, request: AddPeer) -> list[Peer]:
        address = request.address
        address = _dialable(address)
        async with self._settings.edit() as settings:
            settings.dial = [*(old for old in settings.dial if old != address), address][-limits.ADDRESSES :]
        self._network.review()
        await self._network.reach_all()
        return self._routes.report()

    @ForgetPeer.handler
    async def forget(self, caller: Caller, request: ForgetPeer) -> list[Peer]:
        address = request.address
        address = _dialable(address)
        async with self._settings.edit() as settings:
            if address not in settings.dial:
                raise HiveError(f"{address} was not added", f"added: {', '.join(settings.dial) or 'nothing'}")
            settings.dial.remove(address)
        self._network.review()
        return self._routes.report()

    @ListPeers.handler
    async def list_peers(self, caller: Caller, request: ListPeers) -> list[Peer]:
        await self.hear_from_all(0.5)
        return self._routes.report()

    async def hear_from_all(self, limit_s: float) -> None:
        """Return once this device holds all that its connected peers hold now, or after a while."""

        async def hear(link: PeerLink) -> None:
            await link.compare()
            while link.is_up and link.exchange.is_behind():
                await self._writer.changed(self._writer.log.position)

        with trio.move_on_after(limit_s):
            async with trio.open_nursery() as nursery:
                for link in self._network.links:
                    nursery.start_soon(hear, link)

    def is_alone(self) -> bool:
        return not self._routes.report()

    async def use_mailbox(self, limit_s: float, *, pushes: bool = False, insists: bool = False) -> bool:
        """Fetch now, if a teammate has no link, and perhaps push beyond the team's allowance. False if that fails."""
        mailbox = self._mailbox.report()
        if not mailbox or all(peer["via"] in ("link", "relay") for peer in self._routes.report()):
            return True
        if insists or not mailbox["problem"]:  # A host that fails is left to the backoff, unless a person asks.
            with trio.move_on_after(limit_s):
                return await self._rounds.at_request(at_once=pushes)
        return False

    @SyncPeers.handler
    async def sync(self, caller: Caller, request: SyncPeers) -> Synced:
        """A mailbox that fails is an error only if no link made up for it."""
        unlevel: set[bytes] = set()
        has_failed = is_slow = True

        async def by_mailbox() -> None:
            nonlocal has_failed, is_slow
            has_failed = not await self._rounds.at_request(at_once=caller.agent is None)
            is_slow = False

        with trio.move_on_after(request.timeout):
            await (self._writer.flush_activity() if caller.agent else self._writer.settle_debts())
            async with trio.open_nursery() as nursery:
                nursery.start_soon(by_mailbox)
                await self._network.reach_all()
                position = await self._level(unlevel)
            if self._writer.log.position != position:  # what the mailbox brought
                await self._level(unlevel)
            elif self._network.links and self._rounds.fetched_ms and not has_failed and self._rounds.unsent():
                await by_mailbox()
        peers, mailbox = self._routes.report(), self._mailbox.report()
        behind = sorted(self._routes.describe(key)["name"] for key in unlevel) + (
            ["the mailbox"] if mailbox and is_slow else []
        )
        if behind:
            raise HiveError(
                f"after {request.timeout:g} seconds, this device is not yet level with {', '.join(behind)}",
                "syncing goes on in the background; `hive peers list` shows how far it has to go",
            )
        synced = [peer["name"] for peer in peers if peer["connected"]]
        if has_failed and self._rounds.problem and not synced:
            raise self._rounds.problem
        return Synced(synced=synced, unreachable=[peer for peer in peers if not peer["connected"]], mailbox=mailbox)

    async def _level(self, unlevel: set[bytes]) -> int:
        """Return the position at which every linked peer held the same. Until then, `unlevel` has those that do not."""

        async def compare(transport: bytes) -> None:
            if link := self._network.link_to(transport):
                unlevel.add(transport)
                await link.compare()
                if link.is_up and link.exchange.is_level():
                    unlevel.remove(transport)
            else:
                unlevel.discard(transport)

        while True:
            position = self._writer.log.position
            async with trio.open_nursery() as nursery:
                for transport in {*self._directory.peers(), *unlevel}:
                    nursery.start_soon(compare, transport)
            if not unlevel and position == self._writer.log.position:
                return position
            with trio.move_on_after(_POLL_S):
                await self._writer.changed(position)


def _dialable(text: str) -> str:
    address = Address.parse(text)
    if not address.port or (address.ip and address.ip.is_unspecified):
        raise HiveError(f"nobody can dial {address}", "give the host and the port that others would use")
    return str(address)
