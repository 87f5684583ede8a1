"""One connected client. All that differs between the revisions is here."""

import functools
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import trio

from hived import __version__
from hived.base import rpc
from hived.base.rpc import Json, RpcError, as_object
from hived.base.wording import printable
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.methods import GatewayServices, McpMethods, text
from hived.govern.gateway.notifier import KINDS, ChangeNotifier, ClientSubscription
from hived.govern.servers.upstream.capabilities import Capabilities

OPEN_REQUESTS = 1024
_INFO = {"name": "hive", "version": __version__}
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_CACHEABLE = ("/list", "resources/read", "server/discover")
_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


@dataclass
class _Requester:
    post: Callable[[Json], None]
    requests: rpc.Requests | None
    capabilities: Json
    log_level: object

    def notify(self, method: str, params: Json) -> None:
        heard = _LEVELS[_LEVELS.index(self.log_level) :] if self.log_level in _LEVELS else ()
        if method != "notifications/message" or params.get("level") in heard:
            self.post(rpc.notification(method, params))

    async def ask(self, method: str, params: Json) -> Json:
        if self.requests is None:
            raise RpcError(rpc.INTERNAL_ERROR, "too many calls are waiting for input")
        return await self.requests.ask(method, params)


class ClientConnection:
    def __init__(self, post: Callable[[Json], None], services: GatewayServices, context: ClientContext) -> None:
        self._post = post
        self._services = services
        self._context = context
        self._methods = McpMethods(services, context)
        self._notices = ChangeNotifier(post, self._methods)
        self._requests = rpc.Requests(post)
        self._requester = _Requester(post, self._requests, {}, "debug")
        self._subscription = ClientSubscription(KINDS)
        self._running: dict[object, trio.CancelScope] = {}

    async def serve(self, lines: AsyncIterator[bytes], earlier: list[Json]) -> None:
        """`earlier` is what the client set up with a daemon that has since gone."""
        try:
            with self._services.notices.listening(self._notices.relay):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._notices.run, self._services.changes)
                    await self._resume(nursery, earlier)
                    async for line in lines:
                        if line.strip():
                            self._receive(nursery, line)
                    nursery.cancel_scope.cancel()
        finally:
            self._requests.close("the client has gone")

    async def _resume(self, nursery: trio.Nursery, earlier: list[Json]) -> None:
        for message in earlier:
            if message["method"] == "subscriptions/listen":
                self._receive(nursery, rpc.as_line(message))
            else:
                await rpc.answer(None, self._serve_handshake(message["method"], as_object(message.get("params"))))
        if earlier:
            await trio.lowlevel.checkpoint()
            for kind in KINDS:
                self._notices.list_changed(kind)

    def _receive(self, nursery: trio.Nursery, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return self._post(rpc.failure(None, RpcError(rpc.PARSE_ERROR, "that is not JSON")))
        if not isinstance(message, dict) or isinstance(message.get("id"), list | dict):
            return self._post(rpc.failure(None, RpcError(rpc.INVALID_REQUEST, "send one request at a time")))
        method, params = message.get("method"), as_object(message.get("params"))
        if method is None:
            self._requests.settle(message)
        elif "id" not in message:
            id = params.get("requestId")
            if method == "notifications/cancelled" and isinstance(id, int | str) and id in self._running:
                self._running[id].cancel()
        elif len(self._running) >= OPEN_REQUESTS:
            self._post(
                rpc.failure(message["id"], RpcError(rpc.INTERNAL_ERROR, f"{OPEN_REQUESTS:,} requests are open already"))
            )
        else:
            scope = self._running[message["id"]] = trio.CancelScope()
            nursery.start_soon(self._answer, scope, message["id"], str(method), params)
        return None

    async def _answer(self, scope: trio.CancelScope, id: object, method: str, params: Json) -> None:
        with scope:
            is_modern = rpc.REVISION in as_object(params.get("_meta"))
            work = self._serve_modern(id, method, params) if is_modern else self._serve_handshake(method, params)
            self._post(await rpc.answer(id, work))
        self._running.pop(id, None)

    async def _serve_handshake(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                self._requester.capabilities = as_object(params.get("capabilities"))
                self._context.capabilities = Capabilities.read(self._requester.capabilities)
                self._introduce(params.get("clientInfo"))
                self._notices.subscriptions[:] = [self._subscription]
                wanted = params.get("protocolVersion")
                revision = wanted if wanted in rpc.HANDSHAKE_REVISIONS else rpc.HANDSHAKE_REVISIONS[-1]
                greeting = {"protocolVersion": revision, "capabilities": _CAPABILITIES, "serverInfo": _INFO}
                return greeting | await self._services.router.instructions(self._context)
            case "ping":
                pass
            case "logging/setLevel":
                self._requester.log_level = text(params, "level")
            case "resources/subscribe":
                await self._notices.watch(self._subscription, text(params, "uri"))
            case "resources/unsubscribe":
                self._subscription.uris = {
                    k: uri for k, uri in self._subscription.uris.items() if uri != params.get("uri")
                }
            case _:
                return await self._methods.serve(method, params, self._requester)
        return {}

    async def _serve_modern(self, id: object, method: str, params: Json) -> Json:
        meta = params["_meta"]
        if meta[rpc.REVISION] != rpc.MODERN_REVISION:
            data = {"supported": [rpc.MODERN_REVISION], "requested": meta[rpc.REVISION]}
            raise RpcError(rpc.UNSUPPORTED_REVISION, "unsupported protocol version", data=data)
        self._introduce(meta.get(rpc.CLIENT_INFO))
        self._context.capabilities = Capabilities.read(as_object(meta.get(rpc.CAPABILITIES)))
        result: Json
        if method == "server/discover":
            result = {"supportedVersions": [rpc.MODERN_REVISION], "capabilities": _CAPABILITIES}
            result["_meta"] = {f"{rpc.META}serverInfo": _INFO}
            result |= await self._services.router.instructions(self._context)
        elif method == "subscriptions/listen":
            result = await self._listen(id, as_object(params.get("notifications")))
        else:
            requester = _Requester(
                self._post, None, as_object(meta.get(rpc.CAPABILITIES)), meta.get(f"{rpc.META}logLevel")
            )
            result = await self._services.paused_calls.serve(
                params, requester, functools.partial(self._methods.serve, method, params)
            )
        is_cacheable = method.endswith(_CACHEABLE) and "inputRequests" not in result
        return {"resultType": "complete"} | result | ({"ttlMs": 0, "cacheScope": "private"} if is_cacheable else {})

    async def _listen(self, id: object, wanted: Json) -> Json:
        kinds = [kind for kind in KINDS if wanted.get(f"{kind}ListChanged")]
        subscription = ClientSubscription(kinds, {"_meta": {rpc.SUBSCRIPTION: id}})
        uris = wanted.get("resourceSubscriptions")
        for uri in uris if isinstance(uris, list) else ():
            await self._notices.watch(subscription, str(uri))
        self._notices.follow(kinds)
        self._notices.subscriptions.append(subscription)
        self._post(
            rpc.notification("notifications/subscriptions/acknowledged", {"notifications": wanted} | subscription.meta)
        )
        try:
            await trio.sleep_forever()
        finally:
            self._notices.subscriptions.remove(subscription)

    def _introduce(self, info: object) -> None:
        if not self._context.client and (name := as_object(info).get("name")):
            self._context.client = printable(str(name))[:64]
