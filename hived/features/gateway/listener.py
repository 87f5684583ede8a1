"""The gateway's socket. A shim sends one line that says who it is, and then relays its client's lines."""

import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import trio

from hived.api.errors import HiveError
from hived.commands import Caller, CallingAgent, Origin
from hived.core import rpc
from hived.features.gateway.client import ClientConnection
from hived.features.gateway.context import ClientContext
from hived.features.gateway.methods import GatewayServices

logger = logging.getLogger(__name__)


class _Hello(Origin):
    runtime: str | None = None
    only: str | None = None
    earlier: list[rpc.Json] = []


class GatewayListener:
    def __init__(self, path: Path, services: GatewayServices, identify: Callable[[Origin], Caller]) -> None:
        self._path = path
        self._services = services
        self._identify = identify

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        self._path.unlink(missing_ok=True)
        with trio.socket.socket(trio.socket.AF_UNIX) as listener:
            await listener.bind(str(self._path))
            self._path.chmod(0o600)
            listener.listen(128)
            task_status.started()
            try:
                await trio.serve_listeners(self._serve, [trio.SocketListener(listener)])
            finally:
                self._path.unlink(missing_ok=True)

    async def _serve(self, stream: trio.SocketStream) -> None:
        outbox = rpc.Outbox(stream.socket.fileno())
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(outbox.run)
                await self._converse(rpc.lines(stream), outbox)
                nursery.cancel_scope.cancel()
        except* (trio.BrokenResourceError, rpc.ClosedError, rpc.OversizedError, StopAsyncIteration):
            pass
        except* Exception:
            logger.exception("a gateway client was dropped")
        finally:
            outbox.close()

    async def _converse(self, lines: AsyncIterator[bytes], outbox: rpc.Outbox) -> None:
        hello = msgspec.convert(json.loads(await anext(lines)), _Hello)
        try:
            caller = self._identify(hello)
            if hello.only:
                self._services.router.servers.get(hello.only)
        except HiveError as error:
            async for line in lines:
                with suppress(ValueError, KeyError, TypeError):
                    outbox.post(
                        rpc.failure(json.loads(line)["id"], rpc.RpcError(rpc.INVALID_REQUEST, error.sentence()))
                    )
            return
        context = ClientContext(replace(caller, agent=caller.agent or CallingAgent()), hello.runtime, only=hello.only)
        await ClientConnection(outbox.post, self._services, context).serve(lines, hello.earlier)
