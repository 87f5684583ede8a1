"""Whether a client may use a tool. Listing and calling both ask here."""

from hived.api.errors import HiveError
from hived.base.rpc import Json, as_object
from hived.govern.gateway.context import ClientContext
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.servers import Servers
from hived.policy.actions import Situation, ToolUse
from hived.policy.deciding import Ruling, decide


class ToolGate:
    def __init__(self, servers: Servers, approved_tools: ApprovedTools) -> None:
        self._servers = servers
        self._approved_tools = approved_tools

    def ruling(
        self, situation: Situation, server: str, name: str, tool: Json | None, arguments: Json | None = None
    ) -> Ruling:
        """`tool` is its definition, if that is known."""
        use = ToolUse(server, name, None if tool is None else as_object(tool.get("annotations")), arguments)
        return decide(self._servers.rulebook(server), use, situation)

    def bar(self, context: ClientContext, server: str, tool: Json) -> HiveError | None:
        """What stops a server's tool whatever the team's rules say."""
        subject = f"{server} {tool['name']}"
        if self._approved_tools.needs_approval(server, tool):
            return HiveError(
                f"{subject} is new or has changed since it was approved",
                f"the user can run `hive approve tools:{server}`",
            )
        if context.is_read_only and as_object(tool.get("annotations")).get("readOnlyHint") is not True:
            return HiveError(f"{subject} is not marked read-only, and you are", "report what should change")
        return None
