"""Who is using the gateway."""

from dataclasses import dataclass

from hived.api.caller import Caller
from hived.clients import tool_names
from hived.clients.formats import runtime_of
from hived.govern.servers.upstream.capabilities import Capabilities


@dataclass
class ClientContext:
    caller: Caller
    runtime: str | None = None
    client: str = ""
    among: tuple[str, ...] = ()
    """If there are any, only these servers are offered, and none of hive's own tools."""
    capabilities: Capabilities | None = None
    """What the client can be asked. A person at the command line takes a server as it is."""

    @property
    def only(self) -> str | None:
        """A server that is offered alone, and so under its own names."""
        return self.among[0] if len(self.among) == 1 else None

    def includes(self, server: str) -> bool:
        return not self.among or server in self.among

    def name_for(self, server: str, name: str) -> str:
        return name if self.only else tool_names.offered(server, name)

    def may_use(self, runtimes: tuple[str, ...]) -> bool:
        """A person at the command line is in no runtime, and so is not held to one."""
        if not runtimes or self.caller.agent is None:
            return True
        return runtime_of(self.caller.agent.harness or self.runtime or self.client) in map(runtime_of, runtimes)

    @property
    def is_read_only(self) -> bool:
        return bool(self.caller.agent and self.caller.agent.read_only)
