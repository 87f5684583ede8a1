"""One conversation with a server, in whichever revision it speaks.

The gateway sees one model: a request gets a result, and meanwhile the server may notify or ask the
client that made it. A handshake server asks with a request of its own, and a modern one by
returning `input_required`; both reach the client as `Requester.ask`.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import trio

from hived import __version__
from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.rpc import Json, RpcError, as_object
from hived.core.runtime.pacing import Allowance, Backoff
from hived.govern.servers.upstream.capabilities import Capabilities
from hived.govern.servers.upstream.listings import tidy_item
from hived.govern.servers.upstream.transport import OpenTransport

PAGES = 1000
INPUT_ROUNDS = 32
OPEN_QUESTIONS = 64
NOTICES_A_SECOND = 2000
RELISTEN_S = (0.1, 30.0)
"""The first and the longest wait before a dropped subscription is opened again."""
LISTINGS = {
    "tools/list": ("tools", "tools", "name"),
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}
"""Each method's capability, the key of its items, and what identifies one."""

_INFO = {"name": "hive", "version": __version__}
_RELATED_TASK = f"{rpc.META}related-task"
_ENVELOPE = (rpc.REVISION, rpc.CAPABILITIES, rpc.CLIENT_INFO)


class Requester(Protocol):
    """The client on whose behalf a request is made."""

    capabilities: Json

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: Json) -> Json: ...


class ServerConnection:
    def __init__(
        self,
        transport: OpenTransport,
        offered: Capabilities,
        root: Path | None,
        on_notice: Callable[[str, Json], None],
        mask: Callable[[Json], Json],
    ) -> None:
        self.instructions = ""
        self._offered = offered
        self._roots: Json = {"roots": {}} if root else {}
        self._root = root
        self._notices = Allowance(NOTICES_A_SECOND)
        self.capabilities: Json = {}
        self.is_modern = False
        self.requests = rpc.Requests(transport.post)
        self._transport = transport
        self._on_notice = on_notice
        self._mask = mask
        self._tokens = itertools.count(1)
        self._requesters: dict[int, tuple[Requester, object]] = {}
        """This holds the client of each request in flight, and that client's own progress token."""
        self._questions: dict[object, trio.CancelScope] = {}

    async def listen(self) -> None:
        async with trio.open_nursery() as nursery:
            async for message in self._transport.incoming:
                method, params = message.get("method"), as_object(message.get("params"))
                if not isinstance(method, str):
                    # An error with no id says that a request could not be read, or its reply.
                    is_stray = message.get("id") is None and "error" in message
                    self.requests.settle(message | {"id": self.requests.sole_id()} if is_stray else message)
                elif "id" not in message:
                    self._notice(method, params)
                elif len(nursery.child_tasks) < OPEN_QUESTIONS:
                    nursery.start_soon(self._answer, message["id"], method, params)

    async def open(self) -> None:
        """The handshake comes first, since some of its servers never answer a probe for the modern revision."""
        capabilities = self._offered.declared() | self._roots
        hello = {"protocolVersion": rpc.HANDSHAKE_REVISIONS[-1], "capabilities": capabilities, "clientInfo": _INFO}
        try:
            result = await self.requests.ask("initialize", hello)
            self._transport.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
        except RpcError as refusal:
            self.is_modern = True
            try:
                result = await self.request("server/discover", {})
            except RpcError:
                raise HiveError(f"it refused the handshake: {refusal}") from None
        self.capabilities = as_object(result.get("capabilities"))
        self.instructions = text if isinstance(text := result.get("instructions"), str) else ""

    @property
    def can_run_tasks(self) -> bool:
        requests = as_object(as_object(self.capabilities.get("tasks")).get("requests"))
        return "call" in as_object(requests.get("tools"))

    async def run_task(self, params: Json, requester: Requester | None) -> Json:
        """Call a tool that must run as a task, and wait for its result."""
        created = await self.request("tools/call", params | {"task": {}}, requester)
        if (id := as_object(created.get("task")).get("taskId")) is None:
            return created
        try:
            result = await self.request("tasks/result", {"taskId": id}, requester)
        except trio.Cancelled:
            with trio.move_on_after(1, shield=True), suppress(RpcError, rpc.ClosedError, rpc.ForgottenError):
                await self.request("tasks/cancel", {"taskId": id})
            raise
        as_object(result.get("_meta")).pop(_RELATED_TASK, None)
        return result

    async def request(self, method: str, params: Json, requester: Requester | None = None) -> Json:
        meta = {key: value for key, value in as_object(params.get("_meta")).items() if key not in _ENVELOPE}
        token = next(self._tokens)
        if requester:
            self._requesters[token] = requester, meta.get("progressToken")
        if "progressToken" in meta:
            meta["progressToken"] = token  # two clients may have chosen the same
        if self.is_modern:
            capabilities = (
                Capabilities.read(requester.capabilities) if requester else self._offered
            ).declared() | self._roots
            meta |= {rpc.REVISION: rpc.MODERN_REVISION, rpc.CAPABILITIES: capabilities, rpc.CLIENT_INFO: _INFO}
        if meta or "_meta" in params:
            params = params | {"_meta": meta}
        try:
            inputs: Json = {}
            for _ in range(INPUT_ROUNDS):
                result = await self.requests.ask(method, params | inputs)
                if result.pop("resultType", None) != "input_required":
                    return result
                inputs = await self._inputs(result, requester)
        finally:
            self._requesters.pop(token, None)
        raise RpcError(rpc.INTERNAL_ERROR, "the server keeps asking for more input")

    async def listing(self, method: str) -> dict[str, Json]:
        """Every page. A cursor that repeats ends it, and an item without a name is skipped."""
        capability, key, identity = LISTINGS[method]
        found: dict[str, Json] = {}
        cursors: list[object] = []
        while capability in self.capabilities and len(cursors) < PAGES:
            try:
                page = await self.request(method, {"cursor": cursors[-1]} if cursors else {})
            except RpcError as error:
                if error.code == rpc.METHOD_NOT_FOUND:
                    break
                raise
            items = map(as_object, page[key] if isinstance(page.get(key), list) else ())
            found |= {
                item[identity]: item if key == "tools" else tidy_item(item)
                for item in items
                if isinstance(item.get(identity), str)
            }
            # An empty cursor ends a list only in the revisions with a handshake.
            if page.get("nextCursor") in (None, *cursors, *([""] if not self.is_modern else [])):
                break
            cursors.append(page["nextCursor"])
        return found

    async def watch_lists(self) -> None:
        """A modern server reports changes only to those who ask."""
        kinds = [
            kind
            for kind in ("tools", "prompts", "resources")
            if as_object(self.capabilities.get(kind)).get("listChanged")
        ]
        if self.is_modern and kinds:
            missed = [(f"notifications/{kind}/list_changed", Json()) for kind in kinds]
            await self._stay_subscribed({f"{kind}ListChanged": True for kind in kinds}, missed)

    async def watch_resource(self, uri: str) -> None:
        if self.is_modern:
            await self._stay_subscribed(
                {"resourceSubscriptions": [uri]}, [("notifications/resources/updated", {"uri": uri})]
            )
        else:
            with suppress(RpcError):
                await self.request("resources/subscribe", {"uri": uri})

    async def _stay_subscribed(self, wanted: Json, missed: list[tuple[str, Json]]) -> None:
        """Proxies drop a quiet stream. Anything may have changed before it is open again."""
        backoff = Backoff(*RELISTEN_S)
        while True:
            opened_s = trio.current_time()
            try:
                await self.request("subscriptions/listen", {"notifications": wanted})
            except RpcError as error:
                if error.code in (rpc.METHOD_NOT_FOUND, rpc.INVALID_PARAMS):
                    return
            if trio.current_time() - opened_s > RELISTEN_S[1]:
                backoff.reset()
            await trio.sleep(backoff.next_s())
            for method, params in missed:
                self._on_notice(method, params)

    async def _inputs(self, result: Json, requester: Requester | None) -> Json:
        inputs = {"requestState": result["requestState"]} if "requestState" in result else {}
        for key, question in as_object(result.get("inputRequests")).items():
            method, params = as_object(question).get("method"), as_object(as_object(question).get("params"))
            inputs.setdefault("inputResponses", {})[key] = await self._ask(requester, method, params)
        return inputs

    async def _ask(self, requester: Requester | None, method: object, params: Json) -> Json:
        if method == "ping":
            return {}
        if method == "roots/list" and self._root:
            return {"roots": [{"uri": self._root.as_uri(), "name": self._root.name}]}
        if requester is None or not Capabilities.read(requester.capabilities).serves(method, params):
            raise RpcError(rpc.METHOD_NOT_FOUND, f"the client does not support {method}")
        as_object(params.get("_meta")).pop(_RELATED_TASK, None)
        return await requester.ask(str(method), self._mask(params))

    def _latest(self) -> Requester | None:
        """A handshake server does not say which request it is speaking about."""
        return next(reversed(self._requesters.values()))[0] if self._requesters else None

    async def _answer(self, id: object, method: str, params: Json) -> None:
        with self._questions.setdefault(str(id), trio.CancelScope()):
            try:
                self._transport.post(await rpc.answer(id, self._ask(self._latest(), method, params)))
            except rpc.ClosedError:
                self._transport.post(rpc.failure(id, RpcError(rpc.CLOSED, "the client has gone")))
            finally:
                del self._questions[str(id)]

    def _notice(self, method: str, params: Json) -> None:
        as_object(params.get("_meta")).pop(rpc.SUBSCRIPTION, None)
        if method != "notifications/tools/list_changed" and not self._notices.take():
            return
        if method == "notifications/progress":
            token = params.get("progressToken")
            requester, own_token = self._requesters.get(token if isinstance(token, int) else 0, (None, None))
            if requester and own_token is not None:
                requester.notify(method, self._mask(params) | {"progressToken": own_token})
        elif method == "notifications/cancelled":
            if question := self._questions.get(str(params.get("requestId"))):
                question.cancel()
        elif method in ("notifications/message", "notifications/elicitation/complete") and (
            requester := self._latest()
        ):
            requester.notify(method, self._mask(params))
        else:
            self._on_notice(method, params)
