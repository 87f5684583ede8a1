"""Who is using the gateway."""

from dataclasses import dataclass

from hived.api.caller import Caller
from hived.features.clients.known import runtime_of
from hived.features.gateway import names


@dataclass
class ClientContext:
    caller: Caller
    runtime: str | None = None
    client: str = ""
    only: str | None = None
    """A server that is offered alone, under its own names."""

    def name_for(self, server: str, name: str) -> str:
        return name if self.only else names.offered(server, name)

    def may_use(self, runtimes: tuple[str, ...]) -> bool:
        """A person at the command line is in no runtime, and so is not held to one."""
        if not runtimes or self.caller.agent is None:
            return True
        return runtime_of(self.caller.agent.harness or self.runtime or self.client) in map(runtime_of, runtimes)

    @property
    def is_read_only(self) -> bool:
        return bool(self.caller.agent and self.caller.agent.read_only)
