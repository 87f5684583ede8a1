"""How an agent's program asks hive before its calls. Most follow Claude Code, so its ways are the defaults here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from hived.api.approvals import HOLD_S
from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.base.texts import read_small
from hived.clients.agents.tools import ToolReader
from hived.clients.files import FILE_BYTES, ClientFormat, callable_name, texts
from hived.clients.manifests.shapes import parse_document
from hived.clients.settings_file import Addition

GUARD_TIMEOUT_S = HOLD_S + 60
BEFORE_TOOL = "PreToolUse"
SYSTEM = Path("/etc")


class HookInput(NamedTuple):
    event: str
    tool: str
    arguments: Json
    thread: str
    cwd: str
    reply: str | None = None


class HookVerdict(NamedTuple):
    level: Literal["allow", "ask", "deny"]
    text: str = ""
    """This is the reason, or for a call that goes ahead, what the agent should know."""


class Unmet(NamedTuple):
    """Something that keeps a program from asking hive."""

    cause: str
    """The team sees this, so it names no path."""
    fix: str


class Hooks:
    client: ClassVar[ClientFormat]
    tools: ClassVar[Mapping[str, ToolReader]]
    user_folder: ClassVar[str]
    hook_file: ClassVar[str]
    """This is the file in the user's home that gets the hook."""
    system_file: ClassVar[str]
    """This is the file below the system's folder that gets it."""
    guard_files: ClassVar[tuple[str, ...]]
    """These settings, in a project or the home, could turn the hook off."""
    event: ClassVar[str] = BEFORE_TOOL
    headless_flags: ClassVar[tuple[str, ...]] = ()
    """A program that has these can show a hook's question at its own prompt, unless it was started with one."""
    silence: ClassVar[str] = ""
    programs: ClassVar[tuple[str, ...]] = ()
    """These are its names on the PATH, beside the client's own."""

    def guard_group(self, command: str) -> Json:
        return {"hooks": [{"type": "command", "command": command, "timeout": GUARD_TIMEOUT_S, "onFailure": "block"}]}

    def additions(self, file: Path, command: str) -> list[Addition]:
        """What makes the program run a command before every tool call."""
        return [Addition(str(file), ("hooks", self.event), self.guard_group(command), is_item=True)]

    def system_additions(self, system: Path, command: str) -> list[Addition]:
        return self.additions(system / self.system_file, command)

    def recognises(self, said: Json) -> bool:
        """Whether some input is this program's, though it was given to the hook of another."""
        return False

    def read_input(self, said: Json) -> HookInput:
        event = first_text(said, "hook_event_name")
        return HookInput(
            BEFORE_TOOL if event == self.event or not event else event,
            first_text(said, "tool_name"),
            as_arguments(said.get("tool_input")),
            first_text(said, "session_id"),
            first_text(said, "cwd"),
            first_text(said, "last_assistant_message") or None,
        )

    def answer(self, verdict: HookVerdict) -> Json:
        """Never an allow, which would lift the program's own rules."""
        output = {"permissionDecision": verdict.level, "permissionDecisionReason": verdict.text}
        if verdict.level == "allow":
            output = {"additionalContext": verdict.text}
        return {"hookSpecificOutput": {"hookEventName": BEFORE_TOOL, **output}}

    def mcp_prefix(self, server: str) -> str:
        """What the program puts before the name of a server's tool."""
        return f"mcp__{callable_name(server)}__"

    def unmet(self, project: Path | None, variables: Variables) -> Iterator[Unmet]:
        """Blocks. What keeps the hook from running in a folder, though it is in the user's settings."""
        return iter(())

    def denying_reads(self, globs: Sequence[str], variables: Variables) -> list[Addition]:
        """What keeps the program from reading files by itself, as for `@path`."""
        return []

    def sparing(self, tools: Sequence[str], project: Path | None, variables: Variables) -> list[Addition]:
        """What lets some tools of the gateway go without a prompt: in a project, or with none, everywhere."""
        return []

    def renamed_hooks(
        self, groups: Sequence[tuple[str, Json]], project: Path | None, variables: Variables
    ) -> list[Addition]:
        """What adds some groups of hooks, each for its event, if the program needs no further step for that."""
        return []

    def user_file(self, name: str, variables: Variables) -> Path:
        return self.client.home_file(name, variables)

    def is_managed(self) -> bool:
        """Blocks. Whether the system's settings have hive's hook."""
        return b"hook.sh" in (read_small(SYSTEM / self.system_file, FILE_BYTES) or b"")


def first_text(said: Json, *keys: str) -> str:
    return next((text for key in keys for text in texts(said.get(key))), "")


def as_arguments(given: object) -> Json:
    return {"input": given} if isinstance(given, str) else as_object(given)


def hook_groups(settings: Json) -> list[tuple[str, Json]]:
    """Each group of hooks in a file, with its event."""
    events = as_object(settings.get("hooks")).items()
    return [(event, as_object(group)) for event, groups in events if isinstance(groups, list) for group in groups]


def matches(matcher: object, tool: str) -> bool:
    """Whether a group of hooks with some matcher runs for a tool."""
    try:
        return not isinstance(matcher, str) or matcher in ("", "*") or bool(re.search(matcher, tool))
    except re.error:
        return matcher == tool


def read_settings(path: Path) -> Json:
    """Blocks. One of a program's own files, which may be missing."""
    content = read_small(path, FILE_BYTES)
    return dict(parse_document(content, str(path))) if content and content.strip() else {}


def setting(path: Path, *keys: str) -> object:
    """Blocks. One value of such a file, or None."""
    value: object = read_settings(path)
    for key in keys:
        value = as_object(value).get(key)
    return value
