"""How each peer is reached, and how fresh its news is."""

import functools
from typing import Literal

import trio

from hive_protocol.graph import Place, Span
from hived.api.caller import Caller
from hived.api.status import FindingReport, flagged, passed
from hived.api.team import Peer
from hived.base.phrases import route_of
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.core.net.network import Network
from hived.team.mailbox.rounds import Rounds

DIAL_S = 2.5
FRESH_MS = 15 * 60_000
"""A busy device publishes more often than this."""


class Routes:
    def __init__(self, network: Network, rounds: Rounds) -> None:
        self._network = network
        self._directory = network.directory
        self._writer = network.writer
        self._replica = network.writer.replica
        self._rounds = rounds
        self._written_ms = functools.lru_cache(1024)(self._time_at)

    def is_reachable(self, device: bytes) -> bool:
        """Whether what the log says of a device is current: it is linked, relayed, or has just published."""
        membership = self._replica.membership
        member = membership.members.get(device)
        is_live = member and (self._network.link_to(member.transport) or self._relay_for(device))
        return device == self._writer.key or bool(is_live) or now_ms() - self._rounds.news_ms.get(device, 0) < FRESH_MS

    def report(self) -> list[Peer]:
        return sorted(map(self.describe, self._directory.peers()), key=lambda peer: peer["name"])

    def describe(self, transport: bytes) -> Peer:
        member = self._directory.member_at(transport)
        device = member.key if member else b""
        link, addresses = self._network.link_to(transport), self._network.addresses(transport)
        behind, ahead = link.exchange.lag() if link else (None, None)
        through = None if link else self._relay_for(device)
        via: Literal["link", "relay", "mailbox"] | None = (
            "link" if link else "relay" if through else "mailbox" if device in self._rounds.news_ms else None
        )
        heard_ms = now_ms() if link or through else min(self._heard_ms(transport, device), now_ms())
        waiting = "dialling" if addresses else "it does not listen, and has not dialled this device"
        return Peer(
            name=member.name if member else transport.hex()[:12],
            device=device.hex(),
            connected=link is not None,
            via=via,
            through=through,
            heard=iso_time(heard_ms) if heard_ms else None,
            addresses=addresses,
            behind=behind,
            ahead=ahead,
            reason=None if link else self._network.reasons.get(transport, waiting),
        )

    def _relay_for(self, device: bytes) -> str | None:
        relays = (link for link in self._network.links if link.is_up and link.exchange.is_linked_to(device))
        return min((one.name for link in relays if (one := self._directory.member_at(link.transport))), default=None)

    def _heard_ms(self, transport: bytes, device: bytes) -> int:
        written = (self._written_ms(lane.top) for lane in self._replica.graph.lanes_of(device))
        return max(self._network.lost_ms.get(transport, 0), self._rounds.news_ms.get(device, 0), *written)

    def _time_at(self, place: Place) -> int:
        (stored,) = self._replica.archive.spans([Span(place.lane, place.seq - 1, place.seq)])
        return stored.commit.header.time_ms

    async def check(self, caller: Caller) -> list[FindingReport]:
        """A teammate who is merely offline leaves nothing to do, unless this device has no way to anyone."""
        with trio.move_on_after(DIAL_S):
            await self._network.reach_all()
        if not self._replica.membership.role(self._writer.key) or self._writer.is_removed:
            return []
        peers = self.report()
        if self._rounds.fetched_ms or any(peer["connected"] for peer in peers):
            return [passed("peers", f"{peer['name']} is {route_of(peer)}") for peer in peers]
        dialling = "check that its daemon is up, and that no firewall is in the way"
        waiting = "run `hive peers mailbox`, or `hive peers listen HOST:PORT` on one of you"
        return [flagged("peers", f"{p['name']}: {p['reason']}", dialling if p["addresses"] else waiting) for p in peers]
