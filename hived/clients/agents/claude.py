"""Claude Code. Everything goes by flags, which a resumed conversation forgets and so is given again."""

import fnmatch
import functools
import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.base.atomic import write_atomically
from hived.base.rpc import Json, as_object
from hived.clients.agents.harness import (
    COMMON_HOOKS,
    GUARD_TIMEOUT_S,
    HookReport,
    Invocation,
    Reply,
    Setup,
    Unmet,
    command_hooks,
    read_settings,
    required,
)
from hived.clients.agents.screens import ScreenMarks, ScreenState, read_boxed
from hived.clients.files import GATEWAY, ClientFormat, ClientRule, callable_name, texts
from hived.policy.actions import Action, Fetch, FileUse, ShellLine

_DELEGATION = "Agent,Workflow,SendMessage,ListAgents"


_SCREEN = ScreenMarks(
    prompt="\u276f", busy="esc to interrupt", spinner=r"[·✢✳✶✻✽*] [\w'-]+…|[^\s●⏺\u276f].*\(.*esc to interrupt"
)


_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0"}
"""Or a headless turn could start without the gateway's tools."""
_LOCK_S = 2
_GATEWAY_TOOL = f"mcp__{GATEWAY}__"


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    """A rule whose server is only `*` holds through the gateway as it is."""
    for kind in ("deny", "ask", "allow"):
        for rule in texts(as_object(document.get("permissions")).get(kind)):
            named, _, tool = rule.strip().removeprefix("mcp__").partition("__")
            if rule.strip().startswith("mcp__") and named != "*" and fnmatch.fnmatchcase(callable_name(server), named):
                yield ClientRule(kind, [tool or "*"])


class Claude:
    client = ClientFormat(
        "claude",
        (".mcp.json",),
        (".claude.json",),
        "mcpServers",
        "anthropic",
        "claude",
        moved_by=("CLAUDE_CONFIG_DIR", ".claude/"),
        rule_files=_SETTINGS,
        rules=_rules,
    )
    hook_file = _SETTINGS[1]
    guard_files: tuple[str, ...] = _SETTINGS
    unguarding = "--(bare|safe-mode)"
    effort_example = "--effort LEVEL"

    def runner_line(self, setup: Setup) -> Invocation:
        files = {
            "--settings": ("hooks.json", json.dumps(self._settings(setup))),
            "--mcp-config": ("mcp.json", json.dumps({"mcpServers": {GATEWAY: setup.gateway.as_entry()}})),
        } | ({"--append-system-prompt-file": ("brief.md", setup.brief)} if setup.brief else {})
        words = list(setup.program)
        if setup.trusted and not setup.read_only:
            with suppress(OSError, ValueError):
                _record_trust(self.client.home_file(".claude.json", setup.variables), setup.top)
        for flag, (name, text) in files.items():
            (setup.folder / name).write_text(text, "utf-8")
            words += [flag, str(setup.folder / name)]
        if setup.thread:
            words += ["--resume", setup.thread]
        if setup.is_worker:
            # Built-in delegation would dodge the spawn policy.
            words += ["--strict-mcp-config", f"--disallowedTools={_DELEGATION}"]
        if setup.read_only:
            # Only a list of tools holds against the user's allow rules. The gateway hides all that writes.
            words += ["--permission-mode", "dontAsk", "--tools=Read,Grep,Glob,Bash", "--restricted"]
            words += ["--allowedTools=mcp__hive"]
        elif setup.is_worker:
            words += [f"--allowedTools={','.join(f'mcp__hive__{tool}' for tool in setup.own_tools)}"]
            if not any(word.startswith(("--permission-mode", "--dangerously")) for word in setup.program):
                words += ["--permission-mode", "acceptEdits" if setup.is_headless else "manual"]
        if setup.is_headless:
            words += ["-p", "--output-format", "json"]
        return Invocation(words + (["--", setup.prompt] if setup.prompt else []), _WAIT_FOR_SERVERS)

    def _settings(self, setup: Setup) -> Json:
        """These outrank the user's and the project's."""
        permissions = {
            "deny": [f"mcp__{callable_name(name)}" for name in setup.direct if name != GATEWAY]
            + [_GATEWAY_TOOL + tool for tool in setup.barred],
            "allow": [_GATEWAY_TOOL + tool for tool in setup.spared if not setup.read_only],
        }
        # What the person has said of the project's servers is in a file that a clone does not have.
        own = read_settings(setup.trusted / _SETTINGS[1]) if setup.trusted else {}
        return (
            {key: own[key] for key in ("enabledMcpjsonServers", "enableAllProjectMcpServers") if key in own}
            | {
                "hooks": command_hooks(setup, self.guard_group(setup.hook.guard)),
                "permissions": permissions,
                "disabledMcpjsonServers": [GATEWAY, *setup.direct, *texts(own.get("disabledMcpjsonServers"))],
            }
            | ({"disableAllHooks": False} if setup.is_guarded else {})
        )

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
        return {("permissions", "allow"): [_GATEWAY_TOOL + tool for tool in tools]}

    def trusts(self, folders: Iterable[Path], variables: Variables, own: Path | None) -> bool:
        known = as_object(read_settings(self.client.home_file(".claude.json", variables)).get("projects"))
        return any(as_object(known.get(str(one))).get("hasTrustDialogAccepted") for one in folders)

    def unmet(self, project: Path, variables: Variables) -> list[Unmet]:
        settings = [self.client.home_file(_SETTINGS[0], variables), *(project / name for name in _SETTINGS)]
        switches = [
            (path, is_off) for path in settings if (is_off := read_settings(path).get("disableAllHooks")) is not None
        ]
        found = [
            Unmet(f"{path} turns all hooks off", "take disableAllHooks out of it", True)
            for path, is_off in switches[-1:]
            if is_off
        ]
        if not self.trusts([project, *project.parents], variables, None):
            found.append(
                Unmet(
                    "Claude Code does not trust this folder yet",
                    "start `claude` here, trust the folder, and accept the server hive",
                )
            )
        return found

    def is_effort(self, arguments: Sequence[str]) -> bool:
        return bool(re.fullmatch("(--effort[=\0](low|medium|high|xhigh|max))?", "\0".join(arguments)))

    def read_reply(self, output: str) -> Reply:
        result = json.loads(output)
        if isinstance(result, list):  # with the user's `verbose` setting
            result = result[-1]
        # Its `subtype` says success regardless.
        return Reply(str(result.get("result", "")), result.get("session_id"), bool(result.get("is_error")))

    def read_hook(self, event: str) -> HookReport:
        return HookReport(awaits_tools=True) if event == "SessionStart" else COMMON_HOOKS.get(event, HookReport())

    def read_screen(self, styled: Sequence[str]) -> ScreenState:
        return read_boxed(styled, _SCREEN)

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        """There is nothing to add."""


def _record_trust(file: Path, folder: Path) -> None:
    """No flag does this. It is written as Claude Code would, under its lock. If that is held, it asks as usual."""
    lock, deadline_s = file.with_name(f"{file.name}.lock"), time.monotonic() + _LOCK_S
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        if time.monotonic() > deadline_s:
            return
        time.sleep(0.02)
    try:
        document = json.loads(file.read_bytes())
        if not (entry := document.setdefault("projects", {}).setdefault(str(folder), {})).get("hasTrustDialogAccepted"):
            entry["hasTrustDialogAccepted"] = True
            write_atomically(file.resolve(), json.dumps(document, indent=2).encode())
    finally:
        lock.rmdir()
