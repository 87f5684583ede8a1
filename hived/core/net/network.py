"""All of this device's links: it answers those who dial, and dials whoever has an address."""

import functools
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import trio
import zmq

from hive_protocol import messages, sync
from hive_protocol.commit import Commit
from hive_protocol.messages import LINKED_PREFIX_BYTES, Bye, Join, Push, Tips, Verdict
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.net.dial import PeerConnection, UnreachableError, dial
from hived.core.net.directory import PeerDirectory
from hived.core.net.join_relay import Issuer, JoinRelay
from hived.core.net.link import PeerLink
from hived.core.net.listener import PeerListener, Reply
from hived.core.net.turns import PullTurns
from hived.core.runtime.changes import Topic
from hived.core.runtime.pacing import Backoff
from hived.core.runtime.tasks import Service

logger = logging.getLogger(__name__)

BACKOFF_S = (0.1, 10.0)
LINKS_A_PEER = 4
LINKS_A_SHARED_KEY = 1024


@dataclass
class _Dialler:
    wake: trio.Event = field(default_factory=trio.Event)
    settled: trio.Event = field(default_factory=trio.Event)
    """Set once the current attempt has failed or given a link."""
    addresses: list[str] = field(default_factory=list)


class Network:
    def __init__(self, core: Core, issuer: Issuer) -> None:
        self.writer = core.writer
        self.checker = core.checker
        self.own_key = core.writer.key
        self.pulls = PullTurns()
        self.directory = PeerDirectory(core.writer.replica, core.device, core.tasks)
        self.links: list[PeerLink] = []
        self.reasons: dict[bytes, str] = {}
        """Why each peer's link is down."""
        self.lost_ms: dict[bytes, int] = {}
        """When each peer was last heard on a link that has since gone down."""
        self.patience_s: dict[bytes, float] = {}
        self.listener = PeerListener(core.sockets, core.device.identity, self)
        self._context = core.sockets
        self._replica = core.writer.replica
        self._identity = core.device.identity
        self._settings = core.device.settings
        self._changes = core.changes
        self._tasks = core.tasks
        self._issuer = issuer
        self._joins = JoinRelay(issuer, self.links)
        self._inbound: dict[bytes, PeerLink] = {}
        self._diallers: dict[bytes, _Dialler] = {}
        self._reviewed = -1
        self._reach: object = None
        core.cleanup.callback(self.listener.close)

    async def run(self) -> None:
        with self.writer.commits.listening(self._on_commits):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.listener.run)
                nursery.start_soon(self._joins.run)

    def link_to(self, transport: bytes) -> PeerLink | None:
        return next((link for link in self.links if link.transport == transport and link.is_up), None)

    def addresses(self, transport: bytes) -> list[str]:
        """Where to dial. An address from `hive peers add` may be anyone's, so each is tried there."""
        return list(dict.fromkeys([*self.directory.addresses(transport), *self._settings.value.dial]))

    def review(self) -> None:
        """Bring links and diallers in line with the directory of peers."""
        for link in self.links:
            if not self.directory.is_peer(link.transport):
                link.close("it was removed", self.directory.bye_for(link.transport))
        for transport in self.directory.peers():
            if transport not in self._diallers:
                self._diallers[transport] = _Dialler()
                self._tasks.start_service(
                    Service(f"dial {transport.hex()[:12]}", functools.partial(self._keep_dialling, transport))
                )
            elif self._diallers[transport].addresses != self.addresses(transport):
                self._diallers[transport].wake.set()

    async def reach_all(self) -> None:
        """Dial every peer that is down, now, and wait for the outcomes."""
        for dialler in self._diallers.values():
            if dialler.settled.is_set():
                dialler.settled = trio.Event()
                dialler.wake.set()
        for transport, dialler in list(self._diallers.items()):
            if not self.link_to(transport):
                await dialler.settled.wait()

    def tips(self) -> Tips:
        members = self._replica.membership.by_transport
        linked = {members[link.transport].key for link in self.links if link.is_up and link.transport in members}
        prefixes = tuple(key[:LINKED_PREFIX_BYTES] for key in linked)
        return Tips(sync.tips_of(self._replica), linked=prefixes, tickets=self._issuer.tickets())

    def on_tips(self, link: PeerLink, tips: Tips) -> None:
        self.directory.hear_welcome(link.transport)
        self.reasons.pop(link.transport, None)
        self._note_reach()
        if dialler := self._diallers.get(link.transport):
            dialler.settled.set()
        # When two peers have dialled each other, the one with the higher key hangs up.
        both = [other for other in self.links if other.transport == link.transport and other.is_up]
        if self._identity.transport > link.transport and not all(other.dialled for other in both):
            for other in both:
                if other.dialled:
                    other.close("it dialled this device too")

    def on_bye(self, link: PeerLink, bye: Bye) -> None:
        self.directory.hear_bye(link.transport, bye)

    def on_joining(self, link: PeerLink, message: Join | Verdict) -> None:
        self._joins.on_relayed(link, message)

    def may_enter(self, transport: bytes) -> bool:
        if self.directory.is_banned(transport):
            return False
        named = transport in self._replica.membership.named_transports
        return named or self.directory.is_peer(transport) or self._joins.knows(transport)

    def on_inbound(self, route: bytes, transport: bytes, frames: list[bytes], reply: Reply) -> None:
        # Checked on every message, because a member can be removed while it is connected.
        if self.directory.is_banned(transport):
            return
        if not self.directory.is_peer(transport):
            if bye_for := self.directory.bye_for(transport):
                with suppress(ConnectionError):
                    reply(messages.encode(bye_for))
            else:
                self._joins.on_stranger(transport, frames, reply)
            return
        link = self._inbound.get(route)
        if link is None:
            member = self.directory.member_at(transport)
            most = LINKS_A_SHARED_KEY if member and member.is_shared else LINKS_A_PEER
            for old in [old for old in self._inbound.values() if old.transport == transport][:-most]:
                old.close("it opened too many connections")
            link = self._inbound[route] = PeerLink(self, transport, reply, dialled=False)
            self._tasks.start_job("answer a peer", functools.partial(self._answer, route, link))
        link.deliver(frames)
        if link.faulty:
            self.directory.ban(transport)

    def on_hang_up(self) -> None:
        for link in list(self._inbound.values()):
            link.send(Push([]))  # sending is how a ROUTER finds out who is gone

    def _note_reach(self) -> None:
        reach = {(link.transport, link.exchange.linked) for link in self.links if link.is_up}
        if reach != self._reach:
            self._reach = reach
            self._changes.fire(Topic.LINKS)

    def _on_commits(self, commits: Sequence[Commit], source: object) -> None:
        # At once, and not in a reactor: a peer that these commits remove must not be offered them.
        if self._reviewed != (version := self._changes.version((Topic.MEMBERS, Topic.ADDRESSES))):
            self._reviewed = version
            self.review()
        for link in self.links:
            if link is not source:
                link.offer(commits)

    async def _answer(self, route: bytes, link: PeerLink) -> None:
        try:
            await self._hold(link)
        finally:
            del self._inbound[route]

    async def _hold(self, link: PeerLink, *beside: Callable[[], Awaitable[None]]) -> None:
        self.links.append(link)
        try:
            async with trio.open_nursery() as nursery:
                for task in beside:
                    nursery.start_soon(task)
                await link.run()
                nursery.cancel_scope.cancel()
        finally:
            link.close("this daemon is stopping", Bye("its daemon stopped"))
            self.links.remove(link)
        member = self.directory.member_at(link.transport)
        logger.info("the link to %r is down: %r", member.name if member else link.transport.hex(), link.reason)
        self.reasons[link.transport] = link.reason
        if link.exchange.announced is not None:
            self.lost_ms[link.transport] = now_ms() - round(1000 * link.silent_s)
        self._note_reach()
        if link.faulty:
            self.directory.ban(link.transport)
        if not link.dialled and (dialler := self._diallers.get(link.transport)):
            dialler.wake.set()
        if not self.link_to(link.transport):
            for other in self.links:
                other.announce()  # what this peer pushed to us must now be relayed

    async def _keep_dialling(self, transport: bytes) -> None:
        dialler, identity = self._diallers[transport], self._identity
        backoff = Backoff(*BACKOFF_S)
        while self.directory.is_peer(transport):
            dialler.wake, dialler.addresses = trio.Event(), self.addresses(transport)
            if dialler.addresses and not self.link_to(transport) and not self.directory.is_banned(transport):
                started = trio.current_time()
                endpoints = [(transport, address) for address in dialler.addresses]
                try:
                    with await dial(
                        self._context, endpoints, (identity.transport, identity.transport_secret)
                    ) as opened:
                        await self._hold_dialled(opened)
                except (UnreachableError, zmq.ZMQError) as error:
                    self.reasons[transport] = str(error)
                else:
                    if trio.current_time() - started > 1:
                        backoff.reset()
            if not dialler.wake.is_set():
                dialler.settled.set()
            with trio.move_on_after(backoff.next_s() * random.uniform(0.5, 1)):
                await dialler.wake.wait()
        self._diallers.pop(transport).settled.set()

    async def _hold_dialled(self, connection: PeerConnection) -> None:
        link = PeerLink(self, connection.server, connection.socket.send, dialled=True)

        async def read() -> None:
            while True:
                link.deliver(await connection.socket.receive())

        async def watch() -> None:
            await connection.closed()
            await trio.sleep(0.02)  # its last words may still be in the queue
            link.close("the connection closed")

        await self._hold(link, read, watch)
