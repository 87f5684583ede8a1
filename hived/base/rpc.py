"""JSON-RPC as MCP uses it, on raw objects, so that fields which hive does not know pass through."""

import itertools
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import trio

Json = dict[str, Any]

MESSAGE_BYTES = 32 << 20

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_REVISION = "2026-07-28"
"""Has no handshake: each request names its revision and its client's capabilities in `_meta`."""

META = "io.modelcontextprotocol/"
REVISION = f"{META}protocolVersion"
CAPABILITIES = f"{META}clientCapabilities"
CLIENT_INFO = f"{META}clientInfo"
SUBSCRIPTION = f"{META}subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CLOSED = -32000
NOT_FOUND = -32002
UNSUPPORTED_REVISION = -32022

_encode = json.JSONEncoder(separators=(",", ":")).encode


class RpcError(Exception):
    """An error object, to be sent or as received."""

    def __init__(self, code: int, message: str, **more: Any) -> None:
        super().__init__(message)
        self.error: Json = {"code": code, "message": message, **more}

    @classmethod
    def received(cls, error: object) -> "RpcError":
        fields = {"code": INTERNAL_ERROR, "message": "a malformed reply"} | as_object(error)
        made = cls(INTERNAL_ERROR, str(fields["message"]))
        code = fields["code"] if type(fields["code"]) is int else INTERNAL_ERROR
        made.error = fields | {"code": code, "message": str(fields["message"])}
        return made

    @property
    def code(self) -> int:
        return int(self.error["code"])


class ClosedError(Exception):
    """The other side went away."""


class ForgottenError(Exception):
    """A remote server no longer knows our session. It did not act on this request, which may be sent again."""

    def __init__(self, id: object) -> None:
        super().__init__("it forgot its session with hive")
        self.id = id


class OversizedError(Exception):
    def __str__(self) -> str:
        return f"a message is over {MESSAGE_BYTES >> 20} MiB"


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_line(message: object) -> bytes:
    return _encode(message).encode() + b"\n"


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def failure(id: object, error: RpcError) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": error.error}


async def lines(stream: trio.abc.ReceiveStream) -> AsyncIterator[bytes]:
    async for block in blocks(stream):
        for line in block.split(b"\n"):
            yield line


async def blocks(stream: trio.abc.ReceiveStream) -> AsyncIterator[bytes]:
    """Yield as many whole lines at a time as have arrived, without the last line feed."""
    pending = bytearray()
    while chunk := await stream.receive_some(1 << 16):
        whole, feed, rest = bytes(chunk).rpartition(b"\n")
        if feed and pending:
            whole = bytes(pending) + whole
            pending.clear()
        pending += rest
        if len(pending) > MESSAGE_BYTES:
            raise OversizedError
        if feed:
            yield whole


class Outbox:
    """Whole lines onto a non-blocking descriptor, in order. Posting never waits, and seldom needs a task."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._backlog = bytearray()
        self._backed_up = trio.Event()

    def post(self, message: object) -> None:
        line = as_line(message)
        if not self._backlog:
            try:
                line = line[os.write(self._descriptor, line) :]
            except BlockingIOError:
                pass
            except OSError:
                return  # whoever reads from the other side is about to learn that it is gone
        if line:
            self._backlog += line
            self._backed_up.set()

    def close(self) -> None:
        """Call this before closing the descriptor, whose number will be used again."""
        self._descriptor = -1

    async def run(self) -> None:
        """Raises if the other side stops reading."""
        while True:
            await self._backed_up.wait()
            while self._backlog:
                with trio.move_on_after(1):
                    await trio.lowlevel.wait_writable(self._descriptor)
                if len(self._backlog) > 4 * MESSAGE_BYTES:
                    raise ClosedError("it does not read what it is sent")
                try:
                    del self._backlog[: os.write(self._descriptor, self._backlog)]
                except BlockingIOError:
                    pass
                except OSError:
                    self._backlog.clear()
            self._backed_up = trio.Event()


class Requests:
    """The requests that one side has sent, until their replies."""

    def __init__(self, post: Callable[[Json], None]) -> None:
        self._post = post
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[trio.Event, list[Json]]] = {}
        self._closed: str | None = None
        self._forgotten: ForgottenError | None = None

    async def ask(self, method: str, params: Json) -> Json:
        """Cancelling this tells the other side to stop."""
        if self._closed:
            raise ClosedError(self._closed)
        id = next(self._ids)
        done, replies = self._waiting[id] = trio.Event(), []
        try:
            self._post({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            await done.wait()
        finally:
            del self._waiting[id]
            if not done.is_set() and method != "initialize":
                self._post(notification("notifications/cancelled", {"requestId": id}))
        if not replies:
            raise (self._forgotten if self._forgotten and self._forgotten.id == id else ClosedError(self._closed))
        if not isinstance(result := replies[0].get("result"), dict):
            raise RpcError.received(replies[0].get("error"))
        return result

    def settle(self, reply: Json) -> None:
        id = reply.get("id")
        id = int(id) if isinstance(id, str) and id.isdecimal() and len(id) < 20 else id  # some servers quote it
        if isinstance(id, int) and id in self._waiting:
            done, replies = self._waiting[id]
            replies.append(reply)
            done.set()

    def sole_id(self) -> int | None:
        """That of the request that is waiting, if there is only one."""
        return next(iter(self._waiting)) if len(self._waiting) == 1 else None

    def close(self, reason: str, forgotten: ForgottenError | None = None) -> None:
        self._closed, self._forgotten = reason, forgotten
        for done, _ in self._waiting.values():
            done.set()


async def answer(id: object, work: Awaitable[Json]) -> Json:
    try:
        return {"jsonrpc": "2.0", "id": id, "result": await work}
    except RpcError as error:
        return failure(id, error)
