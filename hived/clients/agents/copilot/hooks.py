"""How Copilot CLI asks hive before its calls."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.clients.agents.copilot.settings import CLIENT
from hived.clients.agents.hooking import (
    BEFORE_TOOL,
    GUARD_TIMEOUT_S,
    HookInput,
    Hooks,
    HookVerdict,
    Unmet,
    as_arguments,
    first_text,
    setting,
)
from hived.clients.agents.tools import ToolReader, edits, fetches, nothing, patches, reads, runs, searches, writes
from hived.clients.files import callable_name
from hived.clients.settings_file import Addition

_PROJECT_SETTINGS = (".github/copilot/settings.json", ".github/copilot/settings.local.json")
_USER_SETTINGS = (".copilot/settings.json", ".copilot/config.json")


class CopilotHooks(Hooks):
    client = CLIENT
    headless_flags = ("-p", "--prompt", "--acp", "--server", "--headless")
    user_folder = ".copilot/"
    hook_file = ".copilot/hooks/hive.json"
    system_file = "github-copilot/policy.d/hive.json"
    guard_files = (".copilot/hooks", *_USER_SETTINGS, *_PROJECT_SETTINGS)
    event = "preToolUse"
    tools: ClassVar[Mapping[str, ToolReader]] = {
        **dict.fromkeys(("bash", "powershell"), runs("command")),
        **dict.fromkeys(("grep", "rg"), searches("paths", "glob")),
        "view": reads("path"),
        "create": writes("path"),
        "edit": edits("path"),
        "apply_patch": patches,
        "web_fetch": fetches("url"),
        "glob": nothing,
    }

    def guard_group(self, command: str) -> Json:
        return {"type": "command", "bash": command, "timeoutSec": GUARD_TIMEOUT_S}

    def additions(self, file: Path, command: str) -> list[Addition]:
        return [*super().additions(file, command), Addition(str(file), ("version",), 1, is_default=True)]

    def read_input(self, said: Json) -> HookInput:
        given = said.get("toolArgs")
        if isinstance(given, str) and given.startswith("{"):  # Earlier versions give the JSON as text.
            given = json.loads(given)
        tool, thread = first_text(said, "toolName"), first_text(said, "sessionId")
        return HookInput(BEFORE_TOOL, tool, as_arguments(given), thread, first_text(said, "cwd"))

    def answer(self, verdict: HookVerdict) -> Json:
        return as_object(super().answer(verdict)["hookSpecificOutput"])

    def mcp_prefix(self, server: str) -> str:
        return f"{callable_name(server)}-"

    def unmet(self, project: Path | None, variables: Variables) -> Iterator[Unmet]:
        files = {self.user_file(name, variables): "the user's" for name in _USER_SETTINGS}
        files |= {project / name: "a project's" for name in _PROJECT_SETTINGS if project}
        for path, whose in files.items():
            if setting(path, "disableAllHooks") and not self.is_managed():
                yield Unmet(f"{whose} settings have disableAllHooks", f"take it out of {path}")
