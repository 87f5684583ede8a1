"""The Streamable HTTP front, on loopback. Each session, and each modern request, gets a link of its own."""

import ipaddress
import json
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from mcp.shared import inbound
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.atomic import write_atomically
from hived.base.rpc import Json, RpcError, as_object
from hived.shim.dialing import Dialer
from hived.shim.link import GatewayLink, Stream

SESSIONS = 256
TOKEN_CHARACTERS = 43
"""A shorter file has been damaged, and would be easy to guess."""
HEADERS_S = 5
_SESSION = "mcp-session-id"


def serve_http(dialer: Dialer, address: str, ready: Callable[[str, str], None]) -> None:
    """`ready` is given the URL and the token."""
    host, _, port = address.rpartition(":")
    if not _is_loopback(f"//{host}") or not port.isdecimal() or int(port) > 0xFFFF:
        raise HiveError(f"{address} is not a loopback address with a port", "use --http 127.0.0.1:PORT")
    token_file = dialer.folder.path / "http.token"
    if not token_file.exists() or len(token_file.read_bytes()) < TOKEN_CHARACTERS:
        write_atomically(token_file, secrets.token_urlsafe(32).encode())
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    ready(f"http://{host}:{listener.getsockname()[1]}/mcp", token_file.read_text())
    config = Config.from_mapping(bind=[f"fd://{listener.detach()}"], loglevel="warning")
    trio.run(_serve, dialer, token_file.read_bytes(), config)


async def _serve(dialer: Dialer, token: bytes, config: Config) -> None:
    async with trio.open_nursery() as nursery:
        handle = _Front(dialer, token, nursery).handle
        routes = [Route(path, handle, methods=["GET", "POST", "DELETE"]) for path in ("/mcp", "/mcp/{token}")]
        application: Any = Starlette(routes=routes)
        await serve(application, config)
        nursery.cancel_scope.cancel()


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _refuse(status: int, text: str, code: int = rpc.INVALID_REQUEST, id: object = None, **more: Any) -> Response:
    return _json(rpc.failure(id, RpcError(code, text, **more)), status)


def _json(message: Json, status: int = 200) -> Response:
    return Response(rpc.as_line(message), status, media_type="application/json")


class _Front:
    def __init__(self, dialer: Dialer, token: bytes, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._dialer = dialer
        self._token = token
        self._sessions: dict[str, GatewayLink] = {}

    async def handle(self, request: Request) -> Response:
        headers = request.headers
        if not _is_loopback(headers.get("origin", "//localhost")) or not _is_loopback(f"//{headers.get('host')}"):
            return _refuse(403, "only pages and programs on this machine may use the gateway")
        token = request.path_params.get("token") or headers.get("authorization", "").partition(" ")[2]
        if not secrets.compare_digest(token.encode(), self._token):
            return _refuse(401, "send the token that `hive mcp serve --http` printed, as `Authorization: Bearer TOKEN`")
        try:
            return await self._post(request) if request.method == "POST" else await self._in_session(request, None)
        except HiveError as error:
            return _refuse(503, error.sentence(), rpc.INTERNAL_ERROR)

    async def _post(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > rpc.MESSAGE_BYTES:
                return _refuse(413, str(rpc.OversizedError()))
        try:
            message = json.loads(body)
        except (ValueError, RecursionError):
            return _refuse(400, "that is not JSON", rpc.PARSE_ERROR)
        if not isinstance(message, dict) or not isinstance(message.get("id", 0), int | str):
            return _refuse(400, "send one request at a time")
        revision = request.headers.get("mcp-protocol-version", rpc.HANDSHAKE_REVISIONS[-1])
        if message.get("method") == "initialize" and "id" in message:
            return await self._open_session(message)
        if revision not in rpc.HANDSHAKE_REVISIONS or rpc.REVISION in as_object(
            as_object(message.get("params")).get("_meta")
        ):
            return await self._modern(request, message)
        return await self._in_session(request, message)

    async def _open_session(self, message: Json) -> Response:
        if len(self._sessions) >= SESSIONS:
            self._sessions.pop(next(iter(self._sessions))).scope.cancel()
        id = secrets.token_hex(16)
        link = self._sessions[id] = await self._dial()
        response = _json(await (await link.request(message)).receive())
        response.headers[_SESSION] = id
        return response

    async def _in_session(self, request: Request, message: Json | None) -> Response:
        if (id := request.headers.get(_SESSION)) is None:
            return _refuse(400 if message else 405, "send `initialize` first, and then its Mcp-Session-Id")
        link = self._sessions.pop(id, None)
        if link is None or link.scope.cancel_called:
            return _refuse(404, "that session has ended; send `initialize` again")
        if request.method == "DELETE":
            link.scope.cancel()
            return Response()
        self._sessions[id] = link  # last, as the most recently used
        if message is None:
            return _events(link.standing())
        if "id" in message and "method" in message:
            return _events(await link.request(message))
        await link.send(message)
        return Response(status_code=202)

    async def _modern(self, request: Request, message: Json) -> Response:
        if "id" not in message:
            return Response(status_code=202)
        verdict = inbound.classify_inbound_request(message, headers=request.headers)
        if isinstance(verdict, inbound.InboundLadderRejection):
            return _refuse(400, verdict.message, verdict.code, message["id"], data=verdict.data)
        link, first = await self._dial(), []
        stream = await link.request(message)
        # An error has a status of its own, so the headers wait a little for the first message.
        with trio.move_on_after(HEADERS_S):
            first.append(await stream.receive())
        if first and "method" not in first[0]:
            link.scope.cancel()
            return _json(first[0], inbound.ERROR_CODE_HTTP_STATUS.get(first[0].get("error", {}).get("code"), 200))

        async def hang_up() -> None:
            link.scope.cancel()

        return _events(stream, *first, after=BackgroundTask(hang_up))

    async def _dial(self) -> GatewayLink:
        raw = await trio.to_thread.run_sync(self._dialer.dial)
        link = GatewayLink(trio.SocketStream(trio.socket.from_stdlib_socket(raw)))
        self._nursery.start_soon(link.run)
        return link


def _events(stream: Stream, *first: Json, after: BackgroundTask | None = None) -> Response:
    async def frames() -> AsyncIterator[bytes]:
        with stream:
            yield b":\n\n" + b"".join(map(_frame, first))
            async for message in stream:
                yield _frame(message)

    return StreamingResponse(frames(), media_type="text/event-stream", background=after)


def _frame(message: Json) -> bytes:
    return b"event: message\ndata: " + rpc.as_line(message) + b"\n"
