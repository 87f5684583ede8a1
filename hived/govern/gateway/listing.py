"""`hive mcp tools`."""

from hived.api.caller import Caller
from hived.api.gateway import ListTools, ToolReport
from hived.api.policy import OWN_SERVER
from hived.base.rpc import Json, as_object
from hived.core.runtime.pacing import paced
from hived.govern.enforcing.policies import Policies
from hived.govern.gateway.builtin import BuiltinTools
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.gate import ToolGate
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.upstream.listings import CheckedTool
from hived.policy.actions import Situation


class ToolListing:
    def __init__(
        self, policies: Policies, servers: ServersFeature, router: ToolRouter, gate: ToolGate, builtin: BuiltinTools
    ) -> None:
        self._policies = policies
        self._servers = servers.servers
        self._approved_tools = servers.approved_tools
        self._router = router
        self._gate = gate
        self._builtin = builtin

    @ListTools.handler
    async def list_tools(self, caller: Caller, request: ListTools) -> list[ToolReport]:
        context, situation = ClientContext(caller), self._policies.situation(caller)
        if request.id == OWN_SERVER and not self._servers.find(OWN_SERVER):
            return [
                self._report(situation, OWN_SERVER, name, tool, CheckedTool(tool))
                for name, tool in self._builtin.described.items()
            ]
        if request.id is None:
            instances = await self._router.started(context)
        else:
            instances = [self._router.instance(context, self._servers.get(request.id))]
            await instances[0].ready()
        return await paced(
            self._report(situation, one.id, context.name_for(one.id, name), tool, checked)
            | {"held": self._approved_tools.needs_approval(one.id, tool)}
            for one in instances
            for name, (tool, checked) in self._router.known_tools(one).items()
        )

    def _report(self, situation: Situation, server: str, offered: str, tool: Json, checked: CheckedTool) -> ToolReport:
        ruling = self._gate.ruling(situation, server, tool["name"], tool)
        return ToolReport(
            server=server,
            tool=tool["name"],
            name=offered,
            description=str(tool.get("description") or ""),
            level=ruling.level,
            held=False,
            withheld=checked.offered is None,
            note=checked.note,
            annotations=as_object(tool.get("annotations")),
            policy=ruling.policy,
            rule=ruling.rule,
            reason=self._policies.reason(ruling),
            varies=ruling.varies,
        )
