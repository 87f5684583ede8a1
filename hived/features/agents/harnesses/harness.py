"""What an adapter for an agent's command line is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

HOOKS = ("SessionStart", "UserPromptSubmit", "PermissionRequest", "PostToolUse", "Stop")


class Setup(NamedTuple):
    program: Sequence[str]
    folder: Path
    """The agent's own, for the files that configure it."""
    cwd: Path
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


class Reply(NamedTuple):
    text: str
    thread: str | None
    failed: bool


class Harness(Protocol):
    def invocation(self, setup: Setup) -> Invocation:
        """Writes what it needs into the agent's folder, and nothing anywhere else."""

    def is_effort(self, arguments: Sequence[str]) -> bool:
        """Whether arguments only set the effort, as a read-only agent's must."""

    def reply(self, output: str) -> Reply:
        """Read a headless turn's output. Raises ValueError if it is not one."""


def hooks(setup: Setup) -> dict[str, list[object]]:
    return {name: [{"hooks": [{"type": "command", "command": setup.hook, "timeout": 10}]}] for name in HOOKS}
