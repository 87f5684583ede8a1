"""The gate that every tool call passes, and its audit trail."""

import json
import re
import time

import msgspec
from msgspec.structs import replace

from hive_protocol.projections.calls import Call, Decision, PromptFetched, ResourceRead, ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.gateway import CallTool
from hived.api.policy import OWN_SERVER
from hived.base import rpc
from hived.base.rpc import Json, RpcError
from hived.core.core import Core
from hived.govern.enforcing.enforcer import RefusedCallError
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.enforcing.recorder import recordable
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.gate import ToolGate
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.servers import Server
from hived.govern.servers.upstream.connection import Requester
from hived.govern.servers.upstream.instance import ServerInstance
from hived.policy.deciding import NO_OPINION, Ruling


class UnknownToolError(HiveError):
    pass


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
        decision: Decision | None = "unavailable"
        wanted, ruling = await self._recorder.level(context.caller.project), NO_OPINION
        failed, started_s = False, time.monotonic()
        try:
            instance, ruling = await self._admit(context, server.id, tool, arguments)
            if must_ask := ruling.level == "ask":
                decision = "expired"
                await self._ask(context, server.id, tool, arguments, ruling)
                instance, _ = await self._admit(context, server.id, tool, arguments)  # much can change in two minutes
            decision, failed, started_s = "approved" if must_ask else "allowed", True, time.monotonic()
            result = await instance.request("tools/call", params | {"name": tool}, requester)
            failed = result.get("isError") is True
            return result
        except RefusedCallError as refusal:
            decision, ruling = refusal.decision, refusal.ruling
            raise
        except UnknownToolError:
            decision = None
            raise
        finally:
            if decision:
                # A name that no server has offered is an agent's free text.
                name = recordable(
                    tool if tool in (self._approved_tools.of(server.id) or ()) else self._secrets.mask(tool)
                )
                call = ToolCalled(
                    server.id, name or "?", decision, _since(started_s), client=context.client, failed=failed
                )
                self._recorder.record(wanted, context.caller, call, ruling, is_personal=not server.author)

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

    async def admit_own(self, context: ClientContext, tool: Json, arguments: Json) -> None:
        """For one of hive's own tools. What those do is in the log, so only refusals and asks are audited."""

        async def rule() -> Ruling:
            ruling = self._gate.ruling(
                await self._policies.situation_now(context.caller), OWN_SERVER, name, tool, arguments
            )
            self._enforcer.refuse_if_denied(f"{OWN_SERVER} {name}", ruling)
            return ruling

        name, wanted = tool["name"], await self._recorder.level(context.caller.project)
        event = ToolCalled(OWN_SERVER, name, "approved", 0, client=context.client)
        try:
            if (ruling := await rule()).level == "ask":
                await self._ask(context, OWN_SERVER, name, arguments, ruling)
                await rule()
                self._recorder.record(wanted, context.caller, event, ruling)
        except RefusedCallError as refusal:
            self._recorder.record(wanted, context.caller, replace(event, decision=refusal.decision), refusal.ruling)
            raise

    async def _admit(
        self, context: ClientContext, id: str, tool: str, arguments: Json
    ) -> tuple[ServerInstance, Ruling]:
        """The instance to call, and the ruling. Nothing is awaited after the checks."""
        while True:
            situation, server = await self._policies.situation_now(context.caller), self._servers.get(id)
            obstacle = self._router.obstacle(context, server)
            instance = None if obstacle else self._supervisor.use(server, context.caller, context.capabilities)
            definition = instance.tools.get(tool) if instance and instance.connection else None
            ruling = self._gate.ruling(situation, id, tool, definition, arguments)
            self._enforcer.refuse_if_denied(f"{id} {tool}", ruling)
            self._enforcer.require_current_rules()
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
            raise RefusedCallError("denied", NO_OPINION, bar)
        if (checked := instance.checked[tool]).offered is None:
            raise HiveError(f"{id} {tool} is {checked.note}", "the user can report that to the server's makers")
        return instance, ruling

    async def _ask(self, context: ClientContext, id: str, tool: str, arguments: Json, ruling: Ruling) -> None:
        agent = context.caller.agent
        summary = f"{agent.name if agent and agent.id else context.client or 'a client'} wants to call {id} {tool}"
        shown = f"{summary}, with:\n{json.dumps(arguments, indent=2, ensure_ascii=False)}"
        await self._enforcer.ask(f"this call to {id} {tool}", summary, shown, ruling)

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


def _since(started_s: float) -> int:
    return round((time.monotonic() - started_s) * 1000)
