"""One connection to one member, whoever dialled: it drives an `Exchange` with real messages and time."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

import trio

from hive_protocol import limits, messages, sync
from hive_protocol.commit import Commit, Packed
from hive_protocol.errors import MalformedError
from hive_protocol.messages import Bye, Join, Message, Page, Push, Tips, Verdict, Want
from hived.api.errors import HiveError
from hived.core.log.checking import CommitChecker
from hived.core.log.writer import Writer
from hived.core.net.page_size import PageSize
from hived.core.net.turns import PullTurns

HEARTBEAT_S = 5.0
SILENCE_S = 20.0
LONGEST_PATIENCE_S = 32 * SILENCE_S
"""Enough for the largest page at 32 kbit/s."""
CATCH_UP_S = 0.05
READ_AHEAD_BYTES = limits.PAGE_BYTES // 2
INBOX_BYTES = 2 * limits.MESSAGE_BYTES
INBOX_MESSAGES = 1024


class LinkHost(Protocol):
    """What a link needs from the network around it."""

    writer: Writer
    checker: CommitChecker
    own_key: bytes
    pulls: PullTurns
    patience_s: dict[bytes, float]
    """How long a page from each peer may take, where that has proved longer than `SILENCE_S`."""

    def tips(self) -> Tips: ...

    def on_tips(self, link: "PeerLink", tips: Tips) -> None: ...

    def on_bye(self, link: "PeerLink", bye: Bye) -> None: ...

    def on_joining(self, link: "PeerLink", message: Join | Verdict) -> None: ...


class PeerLink:
    def __init__(self, host: LinkHost, transport: bytes, send: Callable[[bytes], bool], *, dialled: bool) -> None:
        self.transport = transport
        self.dialled = dialled
        self.exchange = sync.Exchange(host.writer.replica)
        self.tickets: tuple[bytes, ...] = ()
        self.reason = "the connection closed"
        self.faulty = False
        self._host = host
        self._writer = host.writer
        self._replica = host.writer.replica
        self._send = send
        self._scope = trio.CancelScope()
        self._inbox: deque[tuple[Message, int]] = deque()
        self._inbox_bytes = 0
        self._heard = trio.current_time()
        self._asks = itertools.count(1)
        self._echo = 0
        self._arrived, self._behind, self._paged, self._stale, self._echoed = (trio.Event() for _ in range(5))
        self._page_arrived = trio.Event()
        self._is_awaiting_page = False
        self._storing = trio.Semaphore(1)
        self._page_size = PageSize(SILENCE_S)

    @property
    def silent_s(self) -> float:
        return trio.current_time() - self._heard

    @property
    def is_up(self) -> bool:
        return self.exchange.announced is not None and not self.is_closed

    @property
    def is_closed(self) -> bool:
        return self._scope.cancel_called

    async def run(self) -> None:
        """Serve the link until it closes. Then `reason` says why."""
        with self._scope:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._heartbeat)
                    nursery.start_soon(self._pull)
                    await self._serve(nursery)
            except* MalformedError as errors:
                self._fault(str(errors.exceptions[0]))
            except* HiveError as errors:
                self.close(str(errors.exceptions[0]))

    def close(self, reason: str, bye: Bye | None = None) -> None:
        if bye:
            self.send(bye)
        if not self.is_closed:
            self.reason = reason
            self._scope.cancel()
            self._echoed.set()

    def _fault(self, cause: str) -> None:
        self.faulty = True
        self.close(f"dropped, because {cause[:200]}", Bye(f"this device broke the protocol: {cause[:200]}"))

    def send(self, message: Message) -> bool:
        try:
            return not self.is_closed and self._send(messages.encode(message))
        except ConnectionError:
            self.close("the connection closed")
            return False

    def announce(self, *, ask: int = 0, echo: int = 0) -> None:
        tips = self._host.tips()
        tips.ask, tips.echo = ask, echo
        self.send(tips)

    async def compare(self) -> None:
        """Swap tips, and return once the exchange knows what the peer holds now."""
        ask = next(self._asks)
        while self._echo < ask and not self.is_closed:
            self.announce(ask=ask)
            with trio.move_on_after(1):
                await self._echoed.wait()

    def offer(self, commits: Sequence[Commit]) -> None:
        """Pass on new commits: small ones at once, and large ones by announcing them."""
        push = self.exchange.push(commits, self._host.own_key)
        if push and (_size(push.commits) > min(limits.PUSH_BYTES, self._page_size.bytes) or not self.send(push)):
            self._stale.set()

    def deliver(self, frames: Sequence[bytes]) -> None:
        """Take a message off the wire. This never waits, because all inbound links share one socket."""
        self._heard = trio.current_time()
        if self.is_closed:
            return
        try:
            if len(frames) != 1:
                raise MalformedError("a message has more than one frame")
            message = messages.decode(frames[0])
        except MalformedError as error:
            self._fault(str(error))
            return
        self._is_awaiting_page &= not isinstance(message, Page)
        load = max(len(self._inbox) / INBOX_MESSAGES, self._inbox_bytes / INBOX_BYTES)
        if isinstance(message, Bye):
            self._host.on_bye(self, message)
            self.close(f"it said: {message.reason}")
        elif isinstance(message, Push) and load > 0.5:
            self._stale.set()  # a push is only a hint; swapping tips will find what it held
        elif load > 1:
            self.close("it sends faster than this device can read")
        elif message:
            self._inbox.append((message, len(frames[0])))
            self._inbox_bytes += len(frames[0])
            self._arrived.set()

    async def _serve(self, nursery: trio.Nursery) -> None:
        while True:
            await self._arrived.wait()
            self._arrived = trio.Event()
            while self._inbox:
                await self._handle(self._take(), nursery)
                if self.exchange.is_behind():
                    self._behind.set()
                await trio.lowlevel.checkpoint()

    def _take(self) -> Message:
        """The next message. A run of pushes becomes one, to share an fsync."""
        message, size = self._inbox.popleft()
        while isinstance(message, Push) and self._inbox and isinstance(following := self._inbox[0][0], Push):
            message.commits += following.commits
            size += self._inbox.popleft()[1]
        self._inbox_bytes -= size
        return message

    async def _handle(self, message: Message, nursery: trio.Nursery) -> None:
        match message:
            case Tips():
                self.exchange.on_tips(message)
                self.tickets = message.tickets
                self._host.on_tips(self, message)
                if message.ask:
                    self.announce(echo=message.ask)
                if message.echo:
                    self._echo = max(self._echo, message.echo)
                    self._echoed.set()
                    self._echoed = trio.Event()
            case Want():
                page = sync.answer(self._replica, message, self._page_size.for_next())
                self._page_size.sent(_size(page.commits))
                self.send(page)
            case Page() | Push() if self._writer.failure:
                self._behind.set()  # the peer can still read from us, and we ask again once we can store
            case Page():
                await self._take_page(message, nursery)
            case Push():
                if commits := await self._verified(message.commits):
                    await self._writer.accept(commits, self)
                self.exchange.after_push(commits)
            case Join() | Verdict():
                self._host.on_joining(self, message)

    async def _take_page(self, page: Page, nursery: trio.Nursery) -> None:
        """While history pours in, one page is stored, the next is checked, and a third is on its way."""
        self._page_arrived.set()
        if is_large := _size(page.commits) >= READ_AHEAD_BYTES:
            self.exchange.before_page(page)
            self._paged.set()
        commits = await self._verified(page.commits)
        await self._storing.acquire()
        if is_large:
            nursery.start_soon(self._store_page, page, commits)
        else:
            await self._store_page(page, commits)
            self._paged.set()

    async def _store_page(self, page: Page, commits: list[Commit]) -> None:
        if commits:
            await self._writer.accept(commits, self)
        self.exchange.after_page(page, commits)
        self._storing.release()
        if not self.exchange.is_behind():
            self._stale.set()

    async def _verified(self, packed: Sequence[Packed]) -> list[Commit]:
        commits = []
        for commit in await self._host.checker.check(packed):
            if isinstance(commit, MalformedError):
                raise commit
            commits.append(commit)
        return commits

    async def _pull(self) -> None:
        while True:
            await self._behind.wait()
            if self._writer.failure:
                await self._writer.writable()
                await self.compare()
            self._behind = trio.Event()
            async with self._host.pulls.turn:
                if self._writer.failure or not self.exchange.is_behind():
                    continue
                while await self._ask() and self.exchange.is_reading_ahead:
                    pass  # another link would not know of the pages that are not stored yet, so this one keeps its turn
            with trio.move_on_after(SILENCE_S):
                await self._paged.wait()
            # ZeroMQ shows nothing of a message until all of it has come, so silence may be the page on its way.
            while self._is_awaiting_page and self.silent_s > 2 * HEARTBEAT_S:
                await trio.sleep(HEARTBEAT_S / 10)

    async def _ask(self) -> bool:
        """Whether a page came in time."""
        self._page_arrived, self._paged = trio.Event(), trio.Event()
        self._is_awaiting_page = self.send(self.exchange.want())
        if await self._host.pulls.wait_for(self._page_arrived):
            with trio.move_on_after(SILENCE_S):
                await self._paged.wait()
        return self._paged.is_set()

    def _patience_s(self) -> float:
        return self._host.patience_s.get(self.transport, SILENCE_S) if self._is_awaiting_page else SILENCE_S

    async def _heartbeat(self) -> None:
        self.announce()
        while self.silent_s < self._patience_s():
            with trio.move_on_after(HEARTBEAT_S):
                await self._stale.wait()
                await trio.sleep(CATCH_UP_S)
            ask = next(self._asks) if self._stale.is_set() else 0
            self._stale = trio.Event()
            self.announce(ask=ask)
        self.close(f"it was silent for {self._patience_s():.0f} seconds")
        if self._is_awaiting_page:
            self._host.patience_s[self.transport] = min(4 * self._patience_s(), LONGEST_PATIENCE_S)


def _size(commits: Sequence[Packed]) -> int:
    return sum(packed.size for packed in commits)
