"""The gate that every tool call passes, and its audit trail."""

import shlex
import time

import msgspec

from hive_protocol.projections.calls import Decision, ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.gateway import CallTool, ListTools, ToolReport
from hived.core import rpc
from hived.core.core import Core
from hived.core.rpc import Json, RpcError
from hived.core.runtime.changes import Topic
from hived.core.wording import printable
from hived.features.gateway.context import ClientContext
from hived.features.gateway.pending import HOLD_S, PendingCalls
from hived.features.gateway.router import ToolRouter, is_read_only
from hived.features.servers.feature import ServersFeature
from hived.features.servers.servers import Server
from hived.features.servers.upstream.connection import Requester
from hived.features.servers.upstream.instance import ServerInstance

_NAME_CHARACTERS = 256


class UnknownToolError(HiveError):
    pass


class _RefusedError(HiveError):
    def __init__(self, decision: Decision, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.decision = decision


class ToolCalls:
    def __init__(self, core: Core, servers: ServersFeature, router: ToolRouter, pending: PendingCalls) -> None:
        self._writer = core.writer
        self._configs = core.configs
        self._secrets = core.device.secrets
        self._servers = servers.servers
        self._pins = servers.pins
        self._router = router
        self._pending = pending
        self._unreadable = core.changes.cached([Topic.TRUST], lambda: core.writer.replica.unreadable()[1])

    async def call(
        self, context: ClientContext, server: Server, tool: str, params: Json, requester: Requester | None = None
    ) -> Json:
        """Raises HiveError if the call was not made, or not answered."""
        decision: Decision | None = "unavailable"
        wanted = (await self._configs.of(context.caller.project)).audit.calls
        failed, started_s = False, time.monotonic()
        try:
            instance, must_ask = await self._admit(context, server.id, tool)
            if must_ask:
                decision = "expired"
                await self._ask(context, server, tool, params)
                instance, _ = await self._admit(context, server.id, tool)  # much can change in two minutes
            decision, failed, started_s = "approved" if must_ask else "allowed", True, time.monotonic()
            result = await instance.request("tools/call", params | {"name": tool}, requester)
            failed = result.get("isError") is True
            return result
        except _RefusedError as refusal:
            decision = refusal.decision
            raise
        except UnknownToolError:
            decision = None
            raise
        finally:
            is_wanted = wanted == "all" or (wanted == "refused" and decision not in ("allowed", "approved"))
            if decision and server.author and is_wanted:
                self._audit(context, server, tool, decision, time.monotonic() - started_s, failed)

    async def _admit(self, context: ClientContext, id: str, tool: str) -> tuple[ServerInstance, bool]:
        """The instance to call, and whether a person must be asked first. Nothing is awaited after the checks."""
        while True:
            server = self._servers.get(id)
            level = self._servers.level(server, tool, context.caller.session)
            if level == "deny":
                raise _RefusedError(
                    "denied", f"{id} {tool} is denied", self._servers.remedy(server, tool, context.caller.session)
                )
            if unreadable := self._unreadable():
                raise HiveError(
                    f"this hive cannot read the team's {min(unreadable)} events", "the user must upgrade hive"
                )
            if failure := self._writer.failure:
                raise HiveError(
                    f"hive cannot store the team's rules or its audit ({failure}), so it refuses tool calls",
                    "the user can free some disk space, and hive resumes by itself",
                )
            instance = self._router.instance(context, server)
            if instance.connection:
                break
            await instance.ready()
        if (definition := instance.tools.get(tool)) is None:
            raise UnknownToolError(
                f"{id} has no tool {tool}", nearest(tool, instance.tools, f"see `hive mcp tools {id}`")
            )
        if self._pins.holds(id, definition):
            hint = f"the user can run `hive approve tools:{id}`"
            raise _RefusedError("denied", f"{id} {tool} is new or has changed since it was approved", hint)
        if (checked := instance.checked[tool]).offered is None:
            raise HiveError(f"{id} {tool} is {checked.note}", "the user can report that to the server's makers")
        if context.is_read_only and not is_read_only(definition):
            raise _RefusedError(
                "denied", f"{id} {tool} is not marked read-only, and you are", "report what should change"
            )
        return instance, level == "ask"

    async def _ask(self, context: ClientContext, server: Server, tool: str, params: Json) -> None:
        agent = context.caller.agent
        who = agent.name if agent and agent.id else context.client or "a client"
        answer, item = await self._pending.hold(f"{who} wants to call {server.id} {tool}", params.get("arguments", {}))
        if answer == "rejected":
            raise _RefusedError(
                answer, f"the user rejected this call to {server.id} {tool}", "ask them what to do instead"
            )
        if answer == "expired":
            allow = shlex.join(["hive", "trust", "allow", server.id, tool])
            hint = f"call it again while the user runs `hive approve`, or they can run `{allow}`"
            raise _RefusedError(answer, f"nobody approved {item} to {server.id} {tool} within {HOLD_S} s", hint)

    def _audit(
        self, context: ClientContext, server: Server, tool: str, decision: Decision, took_s: float, failed: bool
    ) -> None:
        # A name that no server has offered is an agent's free text.
        is_known = tool in (self._pins.of(server.id) or ())
        name = printable(tool if is_known else self._secrets.mask(tool))[:_NAME_CHARACTERS]
        client, session = context.client, context.caller.session
        self._writer.note(ToolCalled(server.id, name or "?", decision, round(took_s * 1000), client, session, failed))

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

    @ListTools.handler
    async def list_tools(self, caller: Caller, request: ListTools) -> list[ToolReport]:
        context = ClientContext(caller)
        if request.id is None:
            instances = await self._router.started(context)
        else:
            instances = [self._router.instance(context, self._servers.get(request.id))]
            await instances[0].ready()
        return [
            ToolReport(
                server=instance.id,
                tool=name,
                name=context.name_for(instance.id, name),
                description=str(tool.get("description") or ""),
                level=self._servers.level(server, name, caller.session),
                held=self._pins.holds(instance.id, tool),
                withheld=checked.offered is None,
                note=checked.note,
            )
            for instance in instances
            if (server := self._servers.find(instance.id))
            for name, (tool, checked) in self._router.known_tools(instance).items()
        ]
