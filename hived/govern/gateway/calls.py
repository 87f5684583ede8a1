"""Calls through the gateway: what judges each, and what is recorded of it."""

import json
import re
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import msgspec

from hive_protocol.projections.calls import Call, PromptFetched, ResourceRead, ToolCalled
from hived.api.caller import Caller
from hived.api.environment import is_in_ci
from hived.api.errors import HiveError, nearest
from hived.api.gateway import CallTool
from hived.api.policy import OWN_SERVER
from hived.base import rpc
from hived.base.rpc import Json, RpcError
from hived.core.core import Core
from hived.govern.enforcing.enforcer import Answerer, CheckedCall, RefusedCallError, UnknownToolError
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.enforcing.recorder import CallDetail, recordable
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.gate import ToolGate
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.servers import Server
from hived.govern.servers.upstream.connection import Requester
from hived.govern.servers.upstream.instance import ServerInstance
from hived.policy.actions import ToolUse
from hived.policy.deciding import Ruling


class ToolCalls:
    def __init__(
        self, core: Core, enforcing: EnforcingFeature, servers: ServersFeature, router: ToolRouter, gate: ToolGate
    ) -> None:
        self._policies = enforcing.policies
        self._enforcer = enforcing.enforcer
        self._recorder = enforcing.recorder
        self._secrets = core.device.secrets
        self._servers = servers.servers
        self._supervisor = servers.supervisor
        self._approved_tools = servers.approved_tools
        self._router = router
        self._gate = gate

    async def call(
        self, context: ClientContext, server: Server, tool: str, params: Json, requester: Requester | None = None
    ) -> Json:
        """Raises HiveError if the call was not made, or not answered."""
        if not isinstance(arguments := params.get("arguments") or {}, dict):
            raise RpcError(rpc.INVALID_PARAMS, "a tool's arguments are an object")
        instance: ServerInstance | None = None

        async def judge() -> Ruling:
            nonlocal instance
            instance, ruling = await self._judge(context, server.id, tool, arguments)
            return ruling

        # A name that no server has offered is an agent's free text.
        name = recordable(tool if tool in (self._approved_tools.of(server.id) or ()) else self._secrets.mask(tool))
        event = ToolCalled(server.id, name or "?", "allowed", 0, client=context.client)
        detail = _detail(server.id, tool, (self._approved_tools.of(server.id) or {}).get(tool) or {}, arguments)
        call = CheckedCall(
            context.caller,
            event,
            judge,
            _question(context, arguments),
            detail,
            is_personal=not server.author,
            who_answers=lambda: _answerer(context.caller),
        )
        async with self._enforcer.admitted(call):
            assert instance
            event.failed = True
            result = await instance.request("tools/call", params | {"name": tool}, requester)
            event.failed = result.get("isError") is True
            return result

    async def fetch(
        self, context: ClientContext, instance: ServerInstance, method: str, params: Json, requester: Requester
    ) -> Json:
        """A prompt or a resource. No rule is about those, and the audit has them."""
        wanted, server = await self._recorder.level(context.caller.project), self._servers.get(instance.id)
        failed, started_s = True, time.monotonic()
        try:
            result, failed = await instance.request(method, params, requester), False
            return result
        finally:
            call: Call
            if method == "prompts/get":
                name = recordable(self._secrets.mask(params["name"])) or "?"
                call = PromptFetched(server.id, name, "allowed", _since(started_s))
            else:
                scheme = re.match("([A-Za-z][A-Za-z0-9+.-]{0,31}):", params["uri"])
                call = ResourceRead(server.id, scheme[1].lower() if scheme else "?", "allowed", _since(started_s))
            call.client, call.failed = context.client, failed
            self._recorder.record(wanted, context.caller, call, is_personal=not server.author)

    def admitted_own(self, context: ClientContext, tool: Json, arguments: Json) -> AbstractAsyncContextManager[None]:
        """Admit one of hive's own tools. What those do is in the log, so only refusals and asks are audited."""

        async def judge() -> Ruling:
            situation = await self._policies.situation_now(context.caller)
            return self._gate.ruling(situation, OWN_SERVER, tool["name"], tool, arguments)

        event = ToolCalled(OWN_SERVER, tool["name"], "allowed", 0, client=context.client)
        detail = _detail(OWN_SERVER, tool["name"], tool, arguments)
        return self._enforcer.admitted(
            CheckedCall(context.caller, event, judge, _question(context, arguments), detail, records_allowed=False)
        )

    async def _judge(
        self, context: ClientContext, id: str, tool: str, arguments: Json
    ) -> tuple[ServerInstance | None, Ruling]:
        """The instance to call, unless the ruling is a deny, and the ruling. Nothing is awaited after the checks."""
        while True:
            situation, server = await self._policies.situation_now(context.caller), self._servers.get(id)
            obstacle = self._router.obstacle(context, server)
            instance = None if obstacle else self._supervisor.use(server, context.caller, context.capabilities)
            definition = instance.tools.get(tool) if instance and instance.connection else None
            ruling = self._gate.ruling(situation, id, tool, definition, arguments)
            if ruling.level == "deny":
                return None, ruling
            if instance is None:
                assert obstacle
                raise obstacle
            if instance.connection:
                break
            await instance.ready()
        if definition is None:
            raise UnknownToolError(
                f"{id} has no tool {tool}", nearest(tool, instance.tools, f"see `hive mcp tools {id}`")
            )
        if bar := self._gate.bar(context, id, definition):
            raise RefusedCallError(bar)
        if (checked := instance.checked[tool]).offered is None:
            raise HiveError(f"{id} {tool} is {checked.note}", "the user can report that to the server's makers")
        return instance, ruling

    @CallTool.handler
    async def call_tool(self, caller: Caller, request: CallTool) -> Json:
        if len(msgspec.msgpack.encode(request.arguments)) > rpc.MESSAGE_BYTES:
            raise HiveError(str(rpc.OversizedError()), "put the data in a file, and send the path")
        try:
            return await self.call(
                ClientContext(caller, client="hive"),
                self._servers.get(request.id),
                request.tool,
                {"arguments": request.arguments},
            )
        except RpcError as error:
            raise HiveError(f"{request.id} refused the call: {error}", f"see `hive mcp tools {request.id}`") from error


def _answerer(caller: Caller) -> Answerer:
    return "nobody" if caller.environment and is_in_ci({"CI": caller.environment.get("CI")}) else "hive"


def _detail(server: str, tool: str, definition: Json, arguments: Json) -> CallDetail:
    return CallDetail("gateway", [ToolUse(server, tool, rpc.as_object(definition.get("annotations")), arguments)])


def _question(context: ClientContext, arguments: Json) -> Callable[[Ruling], tuple[str, str]]:
    def word(ruling: Ruling) -> tuple[str, str]:
        agent = context.caller.agent
        summary = f"{agent.name if agent and agent.id else context.client or 'a client'} wants to call {ruling.part}"
        return summary, f"{summary}, with:\n{json.dumps(arguments, indent=2, ensure_ascii=False)}"

    return word


def _since(started_s: float) -> int:
    return round((time.monotonic() - started_s) * 1000)
