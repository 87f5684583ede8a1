"""What an adapter for an agent's command line is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hive_protocol.projections.agents import AgentState
from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.base.rpc import Json
from hived.clients.agents.hooking import Hooks
from hived.clients.agents.screens import ScreenMarks
from hived.clients.agents.transcripts import Transcripts
from hived.clients.files import ClientFormat, GatewayLaunch


class HookCommands(NamedTuple):
    guard: str
    """This runs before a tool call, and may block it."""
    report: str


class OwnSandbox(NamedTuple):
    """What a harness's own sandbox is to allow besides the clone, and to hide."""

    write: Sequence[str]
    hosts: Sequence[str]
    unreadable: Sequence[str]
    """These are globs, as a policy has them."""
    caches: Mapping[str, str]
    """These variables lead tools to a folder that they may write."""


class Setup(NamedTuple):
    program: Sequence[str]
    folder: Path
    """The agent's own, for the files that configure it."""
    cwd: Path
    top: Path
    """This is the top of the repository that the agent works in."""
    trusted: Path | None
    """If that is a clone of a repository which the person has trusted in this harness: their own checkout."""
    variables: Variables
    """Those of whoever starts it."""
    gateway: GatewayLaunch
    direct: Mapping[str, Mapping[str, Any]]
    """The entries in its files that would reach a team's server without the gateway, by name."""
    spared: Sequence[str]
    """The gateway's names, or globs, of the tools that the user's own rules allow."""
    barred: Sequence[str]
    """These are the names or globs of the tools that the user's own rules deny."""
    own_tools: Sequence[str]
    hook: HookCommands
    is_guarded: bool
    """A policy rules its own tools now."""
    brief: str
    is_worker: bool
    """Otherwise it is the user's usual agent, with only the gateway and the hooks added."""
    read_only: bool
    is_headless: bool
    thread: str | None
    """The harness's id of a conversation to resume."""
    prompt: str
    is_unattended: bool = False
    """It is asked nothing, and tells of each step as it goes."""
    sandbox: OwnSandbox | None = None


class Invocation(NamedTuple):
    words: list[str]
    env: dict[str, str]


class HookReport(NamedTuple):
    """What a hook tells of its agent."""

    state: AgentState | None = None
    is_prompt: bool = False
    """Whether the agent has just taken a prompt, from which time its conversation can be resumed."""
    awaits_tools: bool = False
    """Whether the agent would start its first turn without the gateway's tools, unless this hook holds it."""


class Reply(NamedTuple):
    text: str
    thread: str | None
    failed: bool


class Progress(NamedTuple):
    shown: str = ""
    thread: str | None = None


class Launching(Protocol):
    """How hive starts a program, and learns what it is doing."""

    effort_example: str
    """How an argument that sets the effort is written."""
    unguarding: str
    """A regular expression for an argument that turns hooks off."""
    unconfining: str
    """This is a regular expression for an argument that may undo the sandbox."""
    sandbox_needs: Sequence[str]
    """Its sandbox needs these programs on Linux."""

    def runner_line(self, setup: Setup) -> Invocation:
        """Blocks. Writes what it needs into the agent's folder, and elsewhere at most that a clone is trusted."""

    def is_effort(self, arguments: Sequence[str]) -> bool:
        """Whether arguments only set the effort, as a read-only agent's must."""

    def read_reply(self, output: str) -> Reply:
        """Read a headless turn's output. Raises ValueError if it is not one."""

    def read_progress(self, line: Json) -> Progress:
        """Read one line of an unattended turn's output."""

    def trusts(self, folders: Iterable[Path], variables: Variables, own: Path | None) -> bool:
        """Blocks. Whether the person has trusted one of some folders: in their own harness, or the agent in `own`."""

    def read_hook(self, event: str) -> HookReport: ...

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        """Add what whoever spawned the agent should know."""


class Harness(NamedTuple):
    """An agent's program. hive guards one that has only hooks, and can run one that has a launching and a screen."""

    client: ClientFormat
    hooks: Hooks
    transcripts: Transcripts | None = None
    launching: Launching | None = None
    screen: ScreenMarks | None = None


COMMON_HOOKS = {
    "SessionStart": HookReport(),
    "UserPromptSubmit": HookReport("working", is_prompt=True),
    "PermissionRequest": HookReport("needs-approval"),
    "PostToolUse": HookReport("working"),
    "Stop": HookReport("ready"),
}


def command_hooks(setup: Setup, guard_group: Json) -> dict[str, list[Json]]:
    """The agent's hooks, in the format that Claude Code brought in and others have taken up."""
    report = {"hooks": [{"type": "command", "command": setup.hook.report, "timeout": 10}]}
    return {name: [report] for name in COMMON_HOOKS if not setup.is_headless} | {"PreToolUse": [guard_group]}
