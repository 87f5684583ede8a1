"""One attempt to reach one peer. ZeroMQ's own retries are off: after a refusal they never resume."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

import trio
import zmq

from hive_protocol import limits
from hived.api.errors import HiveError
from hived.core.net.addresses import Address
from hived.core.net.sockets import Context, Monitor, Socket

HANDSHAKE_S = 4.0
STAGGER_S = 0.25
LINGER_MS = 100
_NEVER_MS = 2**30  # with -1, ZeroMQ drops what a peer said just before it hung up
LINK_OPTIONS = {"maxmsgsize": limits.MESSAGE_BYTES + 64, "sndhwm": 64, "rcvhwm": 8}

REFUSED = "it does not let this device in"
_FAILURES = {
    zmq.EVENT_CLOSED: "nothing is listening there",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: REFUSED,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "something other than this peer answers there",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "something other than this peer answers there",
    zmq.EVENT_DISCONNECTED: "something other than this peer answers there",
}


class UnreachableError(Exception):
    """Says why, for each address."""


class PeerConnection:
    """A DEALER that has proved who answers it."""

    def __init__(self, context: Context, address: Address, server: bytes, keys: tuple[bytes, bytes]) -> None:
        self.server = server
        curve = {"curve_serverkey": server, "curve_publickey": keys[0], "curve_secretkey": keys[1]}
        self.socket = Socket(
            context, zmq.DEALER, reconnect_ivl=_NEVER_MS, ipv6=":" in address.host, **curve, **LINK_OPTIONS
        )
        self._monitor = Monitor(self.socket, zmq.EVENT_HANDSHAKE_SUCCEEDED | sum(_FAILURES))
        self._address = address

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._monitor.close()
        self.socket.close(LINGER_MS)

    async def open(self) -> None:
        try:
            self.socket.raw.connect(f"tcp://{self._address}")
        except zmq.ZMQError as error:
            raise UnreachableError(str(error)) from error
        event = await self._monitor.event()
        if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            raise UnreachableError(_FAILURES[zmq.Event(event)])

    async def closed(self) -> None:
        await self._monitor.event()


async def dial(context: Context, endpoints: Sequence[tuple[bytes, str]], keys: tuple[bytes, bytes]) -> PeerConnection:
    """The first of some (transport key, address) pairs to answer. Each gets a short head start."""
    opened: list[PeerConnection] = []
    failures: dict[str, str] = {}

    async def attempt(server: bytes, text: str, failed: trio.Event) -> None:
        failures[text] = "no answer"
        with trio.move_on_after(HANDSHAKE_S):
            try:
                for address in await Address.parse(text).resolve():
                    with ExitStack() as cleanup:
                        connection = cleanup.enter_context(PeerConnection(context, address, server, keys))
                        try:
                            await connection.open()
                        except UnreachableError as error:
                            failures[text] = REFUSED if failures[text] == REFUSED else str(error)
                            continue
                        if not opened:
                            opened.append(connection)
                            cleanup.pop_all()
                        nursery.cancel_scope.cancel()
                        return
            except HiveError as error:
                failures[text] = error.message
        failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for server, text in endpoints:
                failed = trio.Event()
                nursery.start_soon(attempt, server, text, failed)
                with trio.move_on_after(STAGGER_S):
                    await failed.wait()
    except BaseException:
        for connection in opened:
            connection.__exit__()
        raise
    if not opened:
        raise UnreachableError("; ".join(f"{text}: {why}" for text, why in failures.items()))
    return opened[0]
