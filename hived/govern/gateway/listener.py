"""The gateway's socket. A shim sends one line that says who it is, and then relays its client's lines."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

import msgspec
import trio

from hived.api.caller import CallingAgent
from hived.api.errors import HiveError
from hived.base import rpc
from hived.core.device.ids import new_id
from hived.core.runtime.registry import Identify, Origin
from hived.govern.gateway.client import ClientConnection
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.methods import GatewayServices
from hived.govern.servers.upstream.capabilities import NO_CAPABILITIES


class _Hello(Origin):
    runtime: str | None = None
    only: str | list[str] | None = None
    earlier: list[rpc.Json] = []


class GatewayListener:
    def __init__(self, services: GatewayServices, identify: Identify) -> None:
        self._services = services
        self._identify = identify

    async def serve(self, stream: trio.SocketStream) -> None:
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
            replace(caller, agent=caller.agent or CallingAgent(), conversation=new_id()),
            hello.runtime,
            among=among,
            capabilities=NO_CAPABILITIES,
        )
        with self._services.router.connected(context):
            await ClientConnection(outbox.post, self._services, context).serve(lines, hello.earlier)
