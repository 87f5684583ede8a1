"""How Cursor asks hive before its calls. This follows its documentation, and has never run against Cursor."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from hived.base.rpc import Json
from hived.clients.agents.cursor.settings import CLIENT
from hived.clients.agents.hooking import GUARD_TIMEOUT_S, HookInput, Hooks, HookVerdict, first_text
from hived.clients.agents.tools import ToolReader, edits, fetches, nothing, reads, runs, searches, writes
from hived.clients.settings_file import Addition
from hived.policy.actions import Action, FileUse


def _deletes(given: Json) -> list[Action]:
    return [FileUse("write", first_text(given, "file_path", "path"), is_tree=True, is_deleted=True)]


class CursorHooks(Hooks):
    client = CLIENT
    user_folder = ".cursor/"
    hook_file = ".cursor/hooks.json"
    system_file = "cursor/hooks.json"
    guard_files = (hook_file,)
    event = "preToolUse"
    silence = '{"permission": "allow"}'
    programs = ("cursor-agent",)
    tools: ClassVar[Mapping[str, ToolReader]] = {
        **dict.fromkeys(("Edit", "StrReplace"), edits("file_path")),
        **dict.fromkeys(("Glob", "Task"), nothing),
        "Shell": runs("command", "working_directory"),
        "Read": reads("file_path"),
        "Write": writes("file_path"),
        "Delete": _deletes,
        "Grep": searches("path", "glob"),
        "WebFetch": fetches("url"),
    }

    def guard_group(self, command: str) -> Json:
        return {"command": command, "failClosed": True, "timeout": GUARD_TIMEOUT_S}

    def additions(self, file: Path, command: str) -> list[Addition]:
        return [*super().additions(file, command), Addition(str(file), ("version",), 1, is_default=True)]

    def recognises(self, said: Json) -> bool:
        return "cursor_version" in said

    def read_input(self, said: Json) -> HookInput:
        cwd = first_text(said, "cwd") or first_text(said, "workspace_roots")
        return super().read_input(said)._replace(thread=first_text(said, "conversation_id"), cwd=cwd)

    def answer(self, verdict: HookVerdict) -> Json:
        return {"permission": verdict.level, "user_message": verdict.text, "agent_message": verdict.text}

    def mcp_prefix(self, server: str) -> str:
        """Cursor does not say whose tool it is."""
        return "MCP:"
