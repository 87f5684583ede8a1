"""The two HTTP transports, through the SDK. It takes a second to import, so this module is loaded late."""

import functools
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
import trio
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import jsonrpc_message_adapter

from hived.api.errors import HiveError, sole_error
from hived.base import rpc
from hived.base.http_client import http_client
from hived.base.network_settings import proxy_for, unreachable
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.upstream.http_repair import repair_response
from hived.govern.servers.upstream.server_log import ServerLog
from hived.govern.servers.upstream.transport import LoginNeededError, OpenTransport

CONNECT_S = 15
QUEUED_MESSAGES = 4096
FAILURES_IN_A_ROW = 3
"""After so many the server counts as failed, and is dialled anew."""


@asynccontextmanager
async def dial(
    id: str, launch: ServerLaunch, auth: httpx2.Auth | None, tools: Mapping[str, rpc.Json], log: ServerLog
) -> AsyncIterator[OpenTransport]:
    definition = launch.definition
    url, limit = definition.url or "", rpc.MESSAGE_BYTES
    remote = _Remote(id, launch, tools)

    def client(**_: Any) -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(CONNECT_S, read=None)
        hooks: Any = {"response": [remote.note_status, functools.partial(repair_response, log=log)]}
        return http_client(launch.network, headers=definition.headers, auth=auth, timeout=timeout, event_hooks=hooks)

    try:
        async with AsyncExitStack() as stack:
            transport: Any
            if definition.transport == "sse":
                factory: Any = client
                transport = sse_client(url, httpx_client_factory=factory, max_sse_event_size=limit)
            else:
                http = await stack.enter_async_context(client())
                transport = streamable_http_client(
                    url, http_client=http, max_sse_event_size=limit, keep_open_on_network_error=True
                )
            read, write = await stack.enter_async_context(transport)
            nursery = await stack.enter_async_context(trio.open_nursery())
            nursery.start_soon(remote.send_queued, write)
            yield OpenTransport(remote.post, remote.messages(read))
            nursery.cancel_scope.cancel()
    except Exception as error:
        raise remote.explain(sole_error(error)) from error


class _Remote:
    def __init__(self, id: str, launch: ServerLaunch, tools: Mapping[str, rpc.Json]) -> None:
        self._launch = launch
        self._id = id
        self._tools = tools
        self._revision: str | None = None
        self._status = 0
        self._failures = 0
        self._queue, self._queued = trio.open_memory_channel[rpc.Json](QUEUED_MESSAGES)

    def post(self, message: rpc.Json) -> None:
        try:
            self._queue.send_nowait(message)
        except trio.WouldBlock:
            raise rpc.ClosedError("it does not take what it is sent") from None

    async def send_queued(self, write: Any) -> None:
        async for message in self._queued:
            typed = jsonrpc_message_adapter.validate_python(message)
            await write.send(SessionMessage(typed, ClientMessageMetadata(headers=self._headers(message))))

    async def note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or not self._revision:
            self._status = response.status_code

    async def messages(self, read: Any) -> AsyncIterator[rpc.Json]:
        async for item in read:
            if isinstance(item, Exception):
                raise item
            message: rpc.Json = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
            if cause := getattr(item.metadata, "cause", None):
                if self._revision is None or isinstance(cause, OAuthError | httpx2.ConnectError):
                    raise cause
            elif getattr(getattr(item.metadata, "error_type", None), "__name__", "") == "SessionNotFoundError":
                raise rpc.ForgottenError(message["id"])
            if "result" in message:
                self._failures = 0
            elif "error" in message and (cause or self._is_broken(message)) and self._revision:
                self._failures += 1
                if self._failures >= FAILURES_IN_A_ROW:
                    raise cause or HiveError(f"it answered HTTP {self._status} to {self._failures} calls in a row")
            if self._revision is None:
                result = rpc.as_object(message.get("result"))
                self._revision = rpc.MODERN_REVISION if "supportedVersions" in result else result.get("protocolVersion")
            yield message
        raise HiveError("it closed the connection")

    def _is_broken(self, reply: rpc.Json) -> bool:
        """A modern server answers a bad request with 400 or 404, and works all the same."""
        is_modern_refusal = self._revision == rpc.MODERN_REVISION and self._status in (400, 404)
        return self._status >= 400 and not is_modern_refusal and reply["error"].get("code") != rpc.INVALID_PARAMS

    def _headers(self, message: rpc.Json) -> dict[str, str]:
        method, params = message.get("method", ""), rpc.as_object(message.get("params"))
        revision = rpc.as_object(params.get("_meta")).get(rpc.REVISION, self._revision)
        headers = {"mcp-protocol-version": revision} if revision else {}
        if revision == rpc.MODERN_REVISION and method:
            headers["mcp-method"] = method
            if key := inbound.NAME_BEARING_METHODS.get(method):
                headers["mcp-name"] = inbound.encode_header_value(params[key])
            if method == "tools/call" and (tool := self._tools.get(params["name"])):
                mirrored = inbound.x_mcp_header_map(tool.get("inputSchema"))
                headers |= inbound.mcp_param_headers(mirrored, rpc.as_object(params.get("arguments")))
        return headers

    def explain(self, error: Any) -> Exception:
        url, network = self._launch.definition.url or "", self._launch.network
        if isinstance(error, AuthorizationRequiredError):
            return LoginNeededError(self._id)
        if self._status in (401, 403) and not isinstance(error, OAuthError):
            return HiveError(
                f"it refused the credentials (HTTP {self._status})", "check its token in `hive secret list`"
            )
        if self._status >= 400 and self._revision is None:
            through = f" through {proxy}" if (proxy := proxy_for(url, network)) else ""
            return HiveError(
                f"it answered HTTP {self._status}{through}", "check its URL, and whether it speaks http or sse"
            )
        if isinstance(error, httpx2.LocalProtocolError):
            return HiveError("one of its headers cannot be sent", "check its secrets for line breaks")
        if isinstance(error, httpx2.RequestError):
            return HiveError(f"it cannot be reached{unreachable(url, network, error)}")
        return error if isinstance(error, HiveError | rpc.ForgottenError) else HiveError(str(error) or repr(error))
