"""Starting Claude Code. Everything goes by flags, which a resumed conversation forgets and so is given again."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.clients.agents.claude.hooks import ClaudeHooks, read_rules
from hived.clients.agents.claude.settings import CLIENT, GATEWAY_TOOL, SETTINGS, record_trust, trusts
from hived.clients.agents.harness import (
    COMMON_HOOKS,
    HookReport,
    Invocation,
    OwnSandbox,
    Progress,
    Reply,
    Setup,
    command_hooks,
)
from hived.clients.agents.hooking import read_settings
from hived.clients.files import GATEWAY, callable_name, texts

_DELEGATION = "Agent,Workflow,SendMessage,ListAgents"
_UNATTENDED_TOOLS = "Bash,WebFetch,WebSearch,mcp__hive"
"""The guard and the gateway still judge each call."""
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0"}
"""Without this, a headless turn could start before it has the gateway's tools."""


class ClaudeLaunching:
    unguarding = "--(bare|safe-mode)"
    unconfining = "--settings(=.*)?"
    sandbox_needs: Sequence[str] = ("bwrap", "socat")
    effort_example = "--effort LEVEL"

    def runner_line(self, setup: Setup) -> Invocation:
        files = {
            "--settings": ("hooks.json", json.dumps(self._settings(setup))),
            "--mcp-config": ("mcp.json", json.dumps({"mcpServers": {GATEWAY: setup.gateway.as_entry()}})),
        } | ({"--append-system-prompt-file": ("brief.md", setup.brief)} if setup.brief else {})
        words = list(setup.program)
        if setup.trusted and not setup.read_only:
            with suppress(OSError, ValueError):
                record_trust(CLIENT.home_file(".claude.json", setup.variables), setup.top)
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
            own = ",".join(f"mcp__hive__{tool}" for tool in setup.own_tools)
            words += [f"--allowedTools={_UNATTENDED_TOOLS if setup.is_unattended else own}"]
            if not any(word.startswith(("--permission-mode", "--dangerously")) for word in setup.program):
                words += ["--permission-mode", "acceptEdits" if setup.is_headless else "manual"]
        if setup.is_headless:
            words += ["-p", "--output-format", *(["stream-json", "--verbose"] if setup.is_unattended else ["json"])]
        # It gives its sandbox a temporary folder itself, and puts sockets into its own, whose path must be short.
        caches = (
            {name: path for name, path in setup.sandbox.caches.items() if name != "TMPDIR"} if setup.sandbox else {}
        )
        return Invocation(words + (["--", setup.prompt] if setup.prompt else []), _WAIT_FOR_SERVERS | caches)

    def _settings(self, setup: Setup) -> Json:
        """These outrank the user's and the project's."""
        permissions = {
            "deny": [f"mcp__{callable_name(name)}" for name in setup.direct if name != GATEWAY]
            + [GATEWAY_TOOL + tool for tool in setup.barred]
            + read_rules(setup.sandbox.unreadable if setup.sandbox else ()),
            "allow": [GATEWAY_TOOL + tool for tool in setup.spared if not setup.read_only],
        }
        # What the person has said of the project's servers is in a file that a clone does not have.
        own = read_settings(setup.trusted / SETTINGS[1]) if setup.trusted else {}
        return (
            {key: own[key] for key in ("enabledMcpjsonServers", "enableAllProjectMcpServers") if key in own}
            | {
                "hooks": command_hooks(setup, ClaudeHooks().guard_group(setup.hook.guard)),
                "permissions": permissions,
                "disabledMcpjsonServers": [GATEWAY, *setup.direct, *texts(own.get("disabledMcpjsonServers"))],
            }
            | ({"disableAllHooks": False} if setup.is_guarded or setup.is_unattended else {})
            | ({"sandbox": _sandbox(setup.sandbox)} if setup.sandbox else {})
        )

    def is_effort(self, arguments: Sequence[str]) -> bool:
        return bool(re.fullmatch("(--effort[=\0](low|medium|high|xhigh|max))?", "\0".join(arguments)))

    def read_reply(self, output: str) -> Reply:
        result = json.loads(output.strip().rpartition("\n")[2])
        if isinstance(result, list):  # with the user's `verbose` setting
            result = result[-1]
        if result.get("type", "result") != "result":
            raise ValueError("the turn did not end")
        # Its `subtype` says success regardless.
        return Reply(str(result.get("result", "")), result.get("session_id"), bool(result.get("is_error")))

    def read_progress(self, line: Json) -> Progress:
        blocks = as_object(line.get("message")).get("content", ()) if line.get("type") == "assistant" else ()
        shown = (
            f"* {one['name']} {json.dumps(one['input'])[:160]}" if one["type"] == "tool_use" else one.get("text", "")
            for one in blocks
        )
        return Progress("\n".join(filter(None, shown)), line.get("session_id"))

    def read_hook(self, event: str) -> HookReport:
        return HookReport(awaits_tools=True) if event == "SessionStart" else COMMON_HOOKS.get(event, HookReport())

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        """There is nothing to add."""

    def trusts(self, folders: Iterable[Path], variables: Variables, own: Path | None) -> bool:
        return trusts(folders, variables)


def _sandbox(sandbox: OwnSandbox) -> Json:
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": list(sandbox.write)},
        "network": {"allowedDomains": list(sandbox.hosts)},
    }
