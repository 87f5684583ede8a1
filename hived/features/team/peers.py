"""Listening, dialling and waiting until everyone reachable has the same commits."""

import logging
from contextlib import suppress
from typing import Annotated

import trio
from msgspec import Meta

from hive_protocol import limits
from hive_protocol.draft import Draft
from hive_protocol.projections.addresses import AddressesAnnounced, addresses_of
from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.device.device import Device
from hived.core.net.addresses import Address, reachable_at
from hived.core.net.network import Network

logger = logging.getLogger(__name__)

RECHECK_S = 5.0
_POLL_S = 0.02


class Peers:
    def __init__(self, network: Network, device: Device) -> None:
        self._network = network
        self._writer = network.writer
        self._device = device
        self._listen_failure: str | None = None

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Listen where we were told to, and announce it again when a laptop changes networks."""
        await self._resume_listening()
        task_status.started()
        while True:
            # Not at once: a restored copy should hear its own later commits before it writes.
            await trio.sleep(RECHECK_S)
            await self._resume_listening()
            with suppress(HiveError):
                await self._announce()

    def warnings(self) -> list[str]:
        return [self._listen_failure] if self._listen_failure else []

    def own_addresses(self) -> list[str]:
        bound = self._network.listener.address
        return (self._device.settings.value.advertise or reachable_at(bound)) if bound else []

    async def _resume_listening(self) -> None:
        wanted, self._listen_failure = self._device.settings.value.listen, None
        if wanted and not self._network.listener.address:
            try:
                await self._network.listener.bind(Address.parse(wanted))
            except HiveError as error:
                self._listen_failure = f"{error.message}; hive keeps trying, and `hive peers listen` moves it"

    async def _announce(self) -> None:
        def announce(draft: Draft) -> None:
            if addresses != (addresses_of(draft, draft.author) or ()):
                draft.append(AddressesAnnounced(addresses))

        addresses = tuple(self.own_addresses())
        if not self._listen_failure and not self._writer.refusal():
            await self._writer.append(announce)

    @command("peers.listen")
    async def listen(
        self, caller: Caller, *, address: str | None = None, advertise: tuple[str, ...] = ()
    ) -> reports.Listening:
        listener = self._network.listener
        advertised = [_dialable(text) for text in advertise]
        if len(advertised) > limits.ADDRESSES:
            raise HiveError(f"a device has at most {limits.ADDRESSES} addresses", "advertise fewer")
        before = listener.address
        if address == "off":
            await listener.unbind()
        elif address:
            await listener.bind(Address.parse(address))
        elif not listener.address:
            raise HiveError("this device does not listen", "add --listen HOST:PORT")
        with self._device.settings.edit() as settings:
            settings.listen = str(listener.address) if listener.address else None
            if advertised or listener.address != before:
                settings.advertise = advertised
        self._listen_failure = None
        await self._announce()
        return reports.Listening(listen=settings.listen, addresses=self.own_addresses())

    @command("peers.add")
    async def add(self, caller: Caller, *, address: str) -> list[reports.Peer]:
        address = _dialable(address)
        with self._device.settings.edit() as settings:
            settings.dial = [*(old for old in settings.dial if old != address), address][-limits.ADDRESSES :]
        self._network.review()
        await self._network.reach_all()
        return self.report()

    @command("peers.forget")
    async def forget(self, caller: Caller, *, address: str) -> list[reports.Peer]:
        address = _dialable(address)
        with self._device.settings.edit() as settings:
            if address not in settings.dial:
                raise HiveError(f"{address} was not added", f"added: {', '.join(settings.dial) or 'nothing'}")
            settings.dial.remove(address)
        self._network.review()
        return self.report()

    @command("peers.list", Who.ANYONE)
    async def list_peers(self, caller: Caller) -> list[reports.Peer]:
        with trio.move_on_after(0.5):
            async with trio.open_nursery() as nursery:
                for link in self._network.links:
                    nursery.start_soon(link.compare)
        return self.report()

    def is_reachable(self, device: bytes) -> bool:
        """Directly, or through a peer that is linked to it."""
        member, links = self._writer.replica.membership.members.get(device), self._network.links
        return device == self._writer.key or any(
            link.is_up and ((member and link.transport == member.transport) or link.exchange.is_linked_to(device))
            for link in links
        )

    def report(self) -> list[reports.Peer]:
        return sorted(map(self._describe, self._network.directory.peers()), key=lambda peer: peer["name"])

    def _describe(self, transport: bytes) -> reports.Peer:
        member = self._writer.replica.membership.by_transport.get(transport)
        link, addresses = self._network.link_to(transport), self._network.addresses(transport)
        behind, ahead = link.exchange.lag() if link else (None, None)
        waiting = "dialling" if addresses else "it does not listen, and has not dialled this device"
        return reports.Peer(
            name=member.name if member else transport.hex()[:12],
            device=member.key.hex() if member else "",
            connected=link is not None,
            addresses=addresses,
            behind=behind,
            ahead=ahead,
            reason=None if link else self._network.reasons.get(transport, waiting),
        )

    @command("sync", Who.ANYONE)
    async def sync(self, caller: Caller, *, timeout: Annotated[float, Meta(ge=0)] = 30) -> reports.Synced:
        unlevel: set[bytes] = set()

        async def compare(transport: bytes) -> None:
            if link := self._network.link_to(transport):
                unlevel.add(transport)
                await link.compare()
                if link.is_up and link.exchange.is_level():
                    unlevel.remove(transport)
            else:
                unlevel.discard(transport)

        with trio.move_on_after(timeout):
            await self._writer.flush_activity()
            await self._network.reach_all()
            while True:
                position = self._writer.log.position
                async with trio.open_nursery() as nursery:
                    for transport in {*self._network.directory.peers(), *unlevel}:
                        nursery.start_soon(compare, transport)
                if not unlevel and position == self._writer.log.position:
                    break
                with trio.move_on_after(_POLL_S):
                    await self._writer.changed(position)
        if unlevel:
            names = ", ".join(sorted(self._describe(transport)["name"] for transport in unlevel))
            raise HiveError(
                f"after {timeout:g} seconds, this device is not yet level with {names}",
                "syncing goes on in the background; `hive peers list` shows how far it has to go",
            )
        peers = self.report()
        return reports.Synced(
            synced=[peer["name"] for peer in peers if peer["connected"]],
            unreachable=[peer for peer in peers if not peer["connected"]],
        )


def _dialable(text: str) -> str:
    address = Address.parse(text)
    if not address.port or (address.ip and address.ip.is_unspecified):
        raise HiveError(f"nobody can dial {address}", "give the host and the port that others would use")
    return str(address)
