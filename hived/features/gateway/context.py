"""Who is using the gateway."""

from dataclasses import dataclass

from hived.commands import Caller
from hived.features.gateway import names

_RUNTIMES = {
    "claude": "anthropic",
    "codex": "openai",
    "gemini": "google",
    "cursor": "cursor",
    "visual studio code": "vscode",
}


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
        return _runtime(self.caller.agent.harness or self.runtime or self.client) in map(_runtime, runtimes)

    @property
    def is_read_only(self) -> bool:
        return bool(self.caller.agent and self.caller.agent.read_only)


def _runtime(name: str) -> str:
    """A runtime by its own name, or by that of its client."""
    return next((runtime for client, runtime in _RUNTIMES.items() if name.lower().startswith(client)), name.lower())
