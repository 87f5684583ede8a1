"""Putting a remote server's responses right, before the SDK reads them."""

import re
from collections.abc import AsyncIterator

import httpx2
import trio

from hived.base import rpc
from hived.govern.servers.upstream import repair
from hived.govern.servers.upstream.server_log import ServerLog

_FORGOTTEN = re.compile(rb"(?i)session|not initiali[sz]ed")
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")


class RepairedBody(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.Response, log: ServerLog) -> None:
        self._original = original
        self._log = log

    async def __aiter__(self) -> AsyncIterator[bytes]:
        is_stream = "event-stream" in self._original.headers["content-type"].lower()
        async for part in self._events() if is_stream else self._whole():
            yield part

    async def aclose(self) -> None:
        await self._original.aclose()

    async def _whole(self) -> AsyncIterator[bytes]:
        yield self._repaired(await read_body(self._original))

    async def _events(self) -> AsyncIterator[bytes]:
        pending, data, size = bytearray(), list[bytes](), 0
        async for chunk in self._original.aiter_bytes():
            pending += chunk
            if size + len(pending) > rpc.MESSAGE_BYTES:
                raise httpx2.ReadError(str(rpc.OversizedError()))
            if b"\n" not in chunk and b"\r" not in chunk:
                continue
            *lines, rest = _LINE_END.split(bytes(pending))
            pending = bytearray(rest)
            for line in lines:
                if line.startswith(b"data:"):
                    data.append(line[5:].removeprefix(b" "))
                    size += len(line)
                elif line or not data:
                    yield line + b"\n"
                else:
                    yield b"data: %s\n\n" % self._repaired(b"\n".join(data)).replace(b"\n", b"\ndata: ")
                    data, size = [], 0
                    await trio.lowlevel.checkpoint()

    def _repaired(self, data: bytes) -> bytes:
        messages, fault = repair.read(data) if b"{" in data else ([], None)
        if fault:
            self._log.write_output(fault)
        return rpc.as_line({"jsonrpc": "2.0"} | messages[0]).rstrip() if messages and fault else data


async def read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > rpc.MESSAGE_BYTES:
            raise httpx2.ReadError(str(rpc.OversizedError()))
    return bytes(body)


async def repair_response(response: httpx2.Response, log: ServerLog) -> None:
    """An event hook. Many servers answer 400 to a session from before their restart, where MCP says 404."""
    request, kind = response.request, response.headers.get("content-type", "").lower()
    if response.status_code == 400 and "mcp-session-id" in request.headers:
        if _FORGOTTEN.search(await response.aread()):
            response.status_code = 404
    elif response.is_success and kind.startswith(("application/json", "text/event-stream")):
        original = httpx2.Response(
            response.status_code, headers=response.headers.copy(), stream=response.stream, request=request
        )
        response.headers.pop("content-encoding", None)
        response.stream = RepairedBody(original, log)
