"""`hive invite`: a token that names every door through which this device can be reached."""

import re

import trio

from hive_protocol.invites import Door, Token
from hive_protocol.membership import Role
from hived import reports
from hived.commands import Caller, command
from hived.device.device import Device
from hived.errors import HiveError
from hived.log.feed import iso_time
from hived.log.log import now_ms
from hived.net.addresses import Address
from hived.net.network import Network
from hived.team.peers import Peers
from hived.team.tickets import Tickets, require_room

LONGEST_DAYS = 365
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DOORS = 4


class Invites:
    def __init__(self, tickets: Tickets, peers: Peers, network: Network, device: Device) -> None:
        self._tickets = tickets
        self._peers = peers
        self._network = network
        self._identity = device.identity

    @command("invite")
    async def invite(
        self,
        caller: Caller,
        *,
        listen: str | None = None,
        advertise: tuple[str, ...] = (),
        role: Role = "member",
        expires: str = "24h",
    ) -> reports.Invite:
        writer, expires_ms = self._network.writer, now_ms() + _duration_ms(expires)
        writer.require_admin("invite")
        require_room(writer.replica.membership)
        if listen or advertise:
            await self._peers.listen(caller, address=listen, advertise=advertise)
        if not self._peers.own_addresses():
            await self._network.reach_all()
        doors = self._doors()
        if not doors:
            raise HiveError(
                "nobody could reach this device: it does not listen, and is connected to no peer that does",
                "run `hive invite --listen 0.0.0.0:7420`, or connect to a hub first",
            )
        token = Token(writer.replica.workspace, self._identity.key, self._tickets.issue(role, expires_ms), doors)
        with trio.move_on_after(2):
            async with trio.open_nursery() as nursery:
                for link in self._network.links:
                    nursery.start_soon(link.compare)  # so that hubs know the ticket before anyone shows it
        addresses = [address for door in doors for address in door.addresses]
        return reports.Invite(
            token=token.spell(),
            role=role,
            expires=iso_time(expires_ms),
            addresses=addresses,
            warnings=_reach_warnings([Address.parse(address) for address in addresses]),
        )

    def _doors(self) -> tuple[Door, ...]:
        roster = self._network.roster
        linked = {link.transport for link in self._network.links if link.is_up}
        hubs = [Door(key, tuple(filter(Address.is_valid, roster.addresses(key)))) for key in sorted(linked)]
        hubs.sort(key=lambda door: all(Address.parse(address).is_local() for address in door.addresses))
        own = Door(self._identity.transport, tuple(self._peers.own_addresses()))
        return tuple(door for door in [own, *hubs] if door.addresses)[:_DOORS]


def _duration_ms(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    seconds = float(parts[1]) * _SECONDS[parts[2]] if parts else 0
    if not 0 < seconds <= LONGEST_DAYS * _SECONDS["d"]:
        raise HiveError(f"an invite cannot last {text}", f"write 30m, 24h or 7d, up to {LONGEST_DAYS}d")
    return int(seconds * 1000)


def _reach_warnings(addresses: list[Address]) -> list[str]:
    if all(address.is_loopback() for address in addresses):
        return ["these addresses are reachable from this machine only; for others, use --listen 0.0.0.0:PORT"]
    if all(address.is_local() for address in addresses):
        return [
            "these addresses are reachable on the local network only; "
            "for teammates elsewhere, use --advertise HOST:PORT or a hub"
        ]
    return []
