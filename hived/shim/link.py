"""One connection to the gateway, sorted into the streams that HTTP needs."""

import json
from contextlib import suppress

import trio

from hived.base import rpc
from hived.base.rpc import Json, as_object

QUEUED_MESSAGES = 1024
Stream = trio.MemoryReceiveChannel[Json]
_UNRELATED = ("list_changed", "resources/updated")


class GatewayLink:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.scope = trio.CancelScope()
        self._stream = stream
        self._sending = trio.Lock()
        self._requests: dict[object, tuple[trio.MemorySendChannel[Json], object]] = {}
        self._standing: trio.MemorySendChannel[Json] | None = None

    async def run(self) -> None:
        with self.scope, suppress(trio.BrokenResourceError, rpc.OversizedError):
            async for line in rpc.lines(self._stream):
                await self._route(json.loads(line))
        self.scope.cancel()
        self._stream.socket.close()
        for id, (channel, _) in self._requests.items():
            with channel, suppress(trio.WouldBlock, trio.BrokenResourceError):
                channel.send_nowait(rpc.failure(id, rpc.RpcError(rpc.INTERNAL_ERROR, "hive's daemon stopped")))
        if self._standing:
            self._standing.close()

    async def send(self, message: Json) -> None:
        params = as_object(message.get("params"))
        if message.get("method") == "notifications/cancelled" and isinstance(params.get("requestId"), int | str):
            self._finish(params["requestId"])
        async with self._sending:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await self._stream.send_all(rpc.as_line(message))

    async def request(self, message: Json) -> Stream:
        """What the request brings about, ending with its reply."""
        channel, stream = trio.open_memory_channel[Json](QUEUED_MESSAGES)
        token = as_object(as_object(message.get("params")).get("_meta")).get("progressToken")
        self._requests[message["id"]] = channel, token
        await self.send(message)
        return stream

    def standing(self) -> Stream:
        """What belongs to no request."""
        if self._standing:
            self._standing.close()
        self._standing, stream = trio.open_memory_channel[Json](QUEUED_MESSAGES)
        return stream

    async def _route(self, message: Json) -> None:
        method, params = message.get("method", ""), as_object(message.get("params"))
        channels = [channel for channel, _ in self._requests.values()]
        if not method:
            channels = [self._requests[message["id"]][0]] if message.get("id") in self._requests else []
        elif method == "notifications/progress":
            channels = [channel for channel, token in self._requests.values() if token == params.get("progressToken")]
        elif self._standing and (method.endswith(_UNRELATED) or not channels):
            channels = [self._standing]
        if channels:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await channels[-1].send(message)
        if not method:
            self._finish(message.get("id"))

    def _finish(self, id: object) -> None:
        if id in self._requests:
            self._requests.pop(id)[0].close()
