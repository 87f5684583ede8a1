"""Claude Code. Everything goes by flags, which a resumed conversation forgets and so is given again."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from hived.api.crew import Receipt
from hived.core.client_files import ClientFormat
from hived.features.agents.harnesses.harness import COMMON_HOOKS, HookReport, Invocation, Reply, Setup, command_hooks
from hived.features.agents.screens import ScreenMarks, ScreenState, read_boxed

_DELEGATION = "Agent,Workflow,SendMessage,ListAgents"


_SCREEN = ScreenMarks(prompt="\u276f", busy="esc to interrupt")


class Claude:
    client = ClientFormat("claude", (".mcp.json",), (".claude.json",), "mcpServers", "anthropic", "claude")
    effort_example = "--effort LEVEL"

    def invocation(self, setup: Setup) -> Invocation:
        files = {
            "--settings": (
                "hooks.json",
                json.dumps({"hooks": {} if setup.is_headless else command_hooks(COMMON_HOOKS, setup.hook)}),
            ),
            "--mcp-config": ("mcp.json", json.dumps({"mcpServers": {"hive": {**setup.gateway, "alwaysLoad": True}}})),
        } | ({"--append-system-prompt-file": ("brief.md", setup.brief)} if setup.brief else {})
        words = list(setup.program)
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
        return Invocation(words + (["--", setup.prompt] if setup.prompt else []), {})

    def is_effort(self, arguments: Sequence[str]) -> bool:
        return bool(re.fullmatch("(--effort[=\0](low|medium|high|xhigh|max))?", "\0".join(arguments)))

    def read_reply(self, output: str) -> Reply:
        result = json.loads(output)
        if isinstance(result, list):  # with the user's `verbose` setting
            result = result[-1]
        # Its `subtype` says success regardless.
        return Reply(str(result.get("result", "")), result.get("session_id"), bool(result.get("is_error")))

    def read_hook(self, event: str) -> HookReport:
        return COMMON_HOOKS.get(event, HookReport())

    def read_screen(self, styled: Sequence[str]) -> ScreenState:
        return read_boxed(styled, _SCREEN)

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        """There is nothing to add."""
