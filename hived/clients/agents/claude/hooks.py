"""How Claude Code asks hive before its calls."""

import functools
from collections.abc import Sequence
from pathlib import Path

from hived.api.environment import Variables
from hived.base.rpc import Json
from hived.clients.agents.claude.settings import CLIENT, GATEWAY_TOOL, SETTINGS, trusts
from hived.clients.agents.harness import (
    GUARD_TIMEOUT_S,
    Unmet,
    read_settings,
    required,
)
from hived.clients.files import texts
from hived.policy.actions import Action, Fetch, FileUse, ShellLine


class ClaudeHooks:
    hook_file = SETTINGS[1]
    guard_files: tuple[str, ...] = SETTINGS

    def guard_group(self, command: str) -> Json:
        return {"hooks": [{"type": "command", "command": command, "timeout": GUARD_TIMEOUT_S, "onFailure": "block"}]}

    def read_call(self, tool: str, arguments: Json) -> list[Action]:
        read, write = functools.partial(FileUse, "read"), functools.partial(FileUse, "write")
        match tool:
            case "Bash" | "PowerShell":
                return required(arguments, "command", ShellLine)
            case "Monitor":
                return [ShellLine(line) for line in texts(arguments.get("command"))]
            case "Read":
                return required(arguments, "file_path", read)
            case "Write":
                return required(arguments, "file_path", write)
            case "Edit" | "MultiEdit" | "NotebookEdit":  # which show a part of the file, too
                key = "notebook_path" if tool == "NotebookEdit" else "file_path"
                return required(arguments, key, write) + required(arguments, key, read)
            case "Grep":
                folder = next(iter(texts(arguments.get("path"))), "") or "."
                return [read(folder), *(read(f"{folder}/{glob}") for glob in texts(arguments.get("glob")))]
            case "LSP":
                return list(map(read, texts(arguments.get("filePath"))))
            case "WebFetch":
                return required(arguments, "url", Fetch)
        return []

    def sparing(self, tools: Sequence[str]) -> dict[tuple[str, str], list[str]]:
        return {("permissions", "allow"): [GATEWAY_TOOL + tool for tool in tools]}

    def unmet(self, project: Path, variables: Variables) -> list[Unmet]:
        settings = [CLIENT.home_file(SETTINGS[0], variables), *(project / name for name in SETTINGS)]
        switches = [
            (path, is_off) for path in settings if (is_off := read_settings(path).get("disableAllHooks")) is not None
        ]
        found = [
            Unmet(f"{path} turns all hooks off", "take disableAllHooks out of it", True)
            for path, is_off in switches[-1:]
            if is_off
        ]
        if not trusts([project, *project.parents], variables):
            found.append(
                Unmet(
                    "Claude Code does not trust this folder yet",
                    "start `claude` here, trust the folder, and accept the server hive",
                )
            )
        return found
