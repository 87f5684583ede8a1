"""The listening socket, and the authenticator that checks each key during the CURVE handshake."""

from collections.abc import Callable
from typing import Protocol

import trio
import zmq

from hive_protocol.keys import Identity
from hived.core.net.addresses import Address
from hived.core.net.dial import LINGER_MS, LINK_OPTIONS
from hived.core.net.sockets import Context, Monitor, Socket

_ZAP_ADDRESS = "inproc://zeromq.zap.01"

Reply = Callable[[bytes], bool]


class ListenerHost(Protocol):
    def may_enter(self, transport: bytes) -> bool: ...

    def on_inbound(self, route: bytes, transport: bytes, frames: list[bytes], reply: Reply) -> None: ...

    def on_hang_up(self) -> None:
        """Some connection closed. ZeroMQ does not say which."""


class PeerListener:
    def __init__(self, context: Context, identity: Identity, host: ListenerHost) -> None:
        self.address: Address | None = None
        self._host = host
        self._endpoint: str | None = None
        # A CURVE server without an authenticator admits anyone, so that is bound first.
        self._authenticator = Socket(context, zmq.REP)
        self._authenticator.raw.bind(_ZAP_ADDRESS)
        curve = {"curve_server": True, "curve_secretkey": identity.transport_secret}
        self._router = Socket(context, zmq.ROUTER, router_mandatory=True, **curve, **LINK_OPTIONS)
        self._monitor = Monitor(self._router, zmq.EVENT_DISCONNECTED)

    async def bind(self, wanted: Address) -> Address:
        """Listen there, and no longer where we did. Port 0 takes a free port, or keeps the one in use."""
        if self.address and wanted in (self.address, (self.address.host, 0)):
            return self.address
        numeric = min(await wanted.resolve(), key=lambda address: ":" in address.host)
        previous = self.address
        if previous and previous.port == wanted.port:
            await self.unbind()
        try:
            self._router.raw.ipv6 = ":" in numeric.host
            self._router.raw.bind(f"tcp://{numeric}")
        except zmq.ZMQError as error:
            if previous and not self.address:
                await self.bind(previous)
            raise wanted.cannot_listen(error.errno) from error
        endpoint = self._router.raw.get_string(zmq.LAST_ENDPOINT)
        await self.unbind()
        self._endpoint, self.address = endpoint, Address(wanted.host, int(endpoint.rpartition(":")[2]))
        return self.address

    async def unbind(self) -> None:
        if self._endpoint:
            self._router.raw.unbind(self._endpoint)
            self._endpoint = self.address = None
            await trio.sleep(0.05)  # ZeroMQ frees the port on its own thread

    def close(self) -> None:
        self._monitor.close()
        self._router.close(LINGER_MS)
        self._authenticator.close()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._check_keys)
            nursery.start_soon(self._watch)
            while True:
                route, *frames = await self._router.receive_frames()
                transport = bytes.fromhex(str(frames[0].get("User-Id")))
                payload = [frame.bytes for frame in frames]
                self._host.on_inbound(route.bytes, transport, payload, self._replier(route.bytes))

    def _replier(self, route: bytes) -> Reply:
        return lambda data: self._router.send(route, data)

    async def _check_keys(self) -> None:
        while True:
            version, request, *_, transport = await self._authenticator.receive()
            status = b"200" if self._host.may_enter(transport) else b"400"
            self._authenticator.send(version, request, status, b"", transport.hex().encode(), b"")

    async def _watch(self) -> None:
        while True:
            await self._monitor.event()
            await trio.sleep(0.02)
            self._host.on_hang_up()
