"""The gateway's socket. A shim sends one line that says who it is, and then relays its client's lines."""

import functools
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import trio

from hived.api.caller import CallingAgent
from hived.api.errors import HiveError
from hived.core import rpc
from hived.core.core import Core
from hived.core.device.paths import SOCKET_RECHECK_S, inode_of
from hived.core.runtime.registry import Identify, Origin
from hived.core.runtime.tasks import Service
from hived.features.gateway.client import ClientConnection
from hived.features.gateway.context import ClientContext
from hived.features.gateway.methods import GatewayServices
from hived.features.servers.upstream.capabilities import NO_CAPABILITIES


class _Hello(Origin):
    runtime: str | None = None
    only: str | list[str] | None = None
    earlier: list[rpc.Json] = []


class GatewayListener:
    def __init__(self, core: Core, services: GatewayServices, identify: Identify) -> None:
        self._folder = core.device.folder
        self._tasks = core.tasks
        self._services = services
        self._identify = identify
        self._bound: tuple[trio.SocketListener, Path, object] | None = None
        core.cleanup.callback(self._close)

    async def stay_bound(self) -> float:
        """Make the socket, and again if its file is deleted. Clients that are connected stay so."""
        if self._bound is None or self._bound[2] != inode_of(self._bound[1]):
            self._close()
            path, socket = self._folder.socket("mcp"), trio.socket.socket(trio.socket.AF_UNIX)
            path.unlink(missing_ok=True)
            await socket.bind(str(path))
            path.chmod(0o600)
            socket.listen(128)
            self._bound = (listener := trio.SocketListener(socket)), path, inode_of(path)
            self._tasks.start_service(Service("gateway socket", functools.partial(self._accept, listener)))
        return SOCKET_RECHECK_S

    async def _accept(self, listener: trio.SocketListener) -> None:
        with suppress(trio.ClosedResourceError):
            while True:
                self._tasks.start_job("serve a gateway client", functools.partial(self._serve, await listener.accept()))

    def _close(self) -> None:
        if self._bound:
            (listener, path, _), self._bound = self._bound, None
            listener.socket.close()
            path.unlink(missing_ok=True)

    async def _serve(self, stream: trio.SocketStream) -> None:
        outbox = rpc.Outbox(stream.socket.fileno())
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(outbox.run)
                await self._converse(rpc.lines(stream), outbox)
                nursery.cancel_scope.cancel()
        except* (trio.BrokenResourceError, rpc.ClosedError, rpc.OversizedError, StopAsyncIteration):
            pass
        finally:
            outbox.close()
            stream.socket.close()

    async def _converse(self, lines: AsyncIterator[bytes], outbox: rpc.Outbox) -> None:
        hello = msgspec.convert(json.loads(await anext(lines)), _Hello)
        among = tuple(dict.fromkeys([hello.only] if isinstance(hello.only, str) else hello.only or ()))
        try:
            caller = await self._identify(hello)
            for id in among:
                self._services.servers.get(id)
        except HiveError as error:
            async for line in lines:
                with suppress(ValueError, KeyError, TypeError):
                    outbox.post(
                        rpc.failure(json.loads(line)["id"], rpc.RpcError(rpc.INVALID_REQUEST, error.sentence()))
                    )
            return
        context = ClientContext(
            replace(caller, agent=caller.agent or CallingAgent()),
            hello.runtime,
            among=among,
            capabilities=NO_CAPABILITIES,
        )
        with self._services.router.connected(context):
            await ClientConnection(outbox.post, self._services, context).serve(lines, hello.earlier)
