"""What an adapter for an agent's command line is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hive_protocol.projections.agents import AgentState
from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.core.client_files import ClientFormat
from hived.features.agents.screens import ScreenState


class Setup(NamedTuple):
    program: Sequence[str]
    folder: Path
    """The agent's own, for the files that configure it."""
    cwd: Path
    variables: Variables
    """Those of whoever starts it."""
    gateway: Mapping[str, Any]
    """The command, args and env of hive's MCP entry."""
    own_tools: Sequence[str]
    hook: str
    brief: str
    is_worker: bool
    """Otherwise it is the user's usual agent, with only the gateway and the hooks added."""
    read_only: bool
    is_headless: bool
    thread: str | None
    """The harness's id of a conversation to resume."""
    prompt: str


class Invocation(NamedTuple):
    words: list[str]
    env: dict[str, str]


class HookReport(NamedTuple):
    """What a hook tells of its agent."""

    state: AgentState | None = None
    is_prompt: bool = False
    """It has just taken a prompt, and from now on its conversation can be resumed."""


class Reply(NamedTuple):
    text: str
    thread: str | None
    failed: bool


class Harness(Protocol):
    client: ClientFormat
    effort_example: str
    """How an argument that sets the effort is written."""

    def invocation(self, setup: Setup) -> Invocation:
        """Blocks. Writes what it needs into the agent's folder, and nothing anywhere else."""

    def is_effort(self, arguments: Sequence[str]) -> bool:
        """Whether arguments only set the effort, as a read-only agent's must."""

    def read_reply(self, output: str) -> Reply:
        """Read a headless turn's output. Raises ValueError if it is not one."""

    def read_hook(self, event: str) -> HookReport: ...

    def read_screen(self, styled: Sequence[str]) -> ScreenState: ...

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        """Add what whoever spawned the agent should know."""


COMMON_HOOKS = {
    "SessionStart": HookReport(),
    "UserPromptSubmit": HookReport("working", is_prompt=True),
    "PermissionRequest": HookReport("needs-approval"),
    "PostToolUse": HookReport("working"),
    "Stop": HookReport("ready"),
}


def command_hooks(events: Iterable[str], command: str) -> dict[str, list[object]]:
    """In the format that Claude Code brought in, and others have taken up."""
    return {name: [{"hooks": [{"type": "command", "command": command, "timeout": 10}]}] for name in events}
