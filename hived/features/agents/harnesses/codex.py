"""Codex. Each agent gets a CODEX_HOME of its own, with the user's settings copied and their login linked."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hived.api.crew import Receipt
from hived.core.client_files import ClientFormat
from hived.core.device.texts import parse_json, parse_toml, read_small, read_text
from hived.features.agents.harnesses.harness import COMMON_HOOKS, HookReport, Invocation, Reply, Setup, command_hooks
from hived.features.agents.screens import ScreenMarks, ScreenState, read_boxed

_SHARED = ("auth.json", ".credentials.json", "AGENTS.md", "AGENTS.override.md", "skills", "prompts")
_PERSONAL = ("rules", "plugins", "agents", "memories", "sessions", "history.jsonl")
_CALL_S = 3600


_SCREEN = ScreenMarks(prompt="\u203a", busy="esc to interrupt")


class Codex:
    client = ClientFormat("codex", (".codex/config.toml",), (".codex/config.toml",), "mcp_servers", "openai", "codex")
    effort_example = "-c model_reasoning_effort=LEVEL"

    def invocation(self, setup: Setup) -> Invocation:
        home, users = setup.folder / "codex", Path(setup.variables.get("CODEX_HOME") or Path.home() / ".codex")
        if users.parent.parent == setup.folder.parent:  # a command that another agent ran
            users = Path.home() / ".codex"
        home.mkdir(exist_ok=True)
        # Not for a worker: an allow rule of the user's would break read-only.
        for name in _SHARED + (() if setup.is_worker else _PERSONAL):
            if (users / name).exists() and not os.path.lexists(home / name):
                (home / name).symlink_to(users / name)
        (home / "config.toml").write_text(tomli_w.dumps(_config(setup, _read(users / "config.toml"))), "utf-8")
        theirs = {} if setup.is_worker else _read(users / "hooks.json").get("hooks", {})
        merged = theirs | {
            name: theirs.get(name, []) + ours for name, ours in command_hooks(COMMON_HOOKS, setup.hook).items()
        }
        (home / "hooks.json").write_text(json.dumps({"hooks": merged}), "utf-8")
        program, *extra = setup.program
        if setup.is_headless:
            thread = ["resume", setup.thread] if setup.thread else []
            words = [program, "exec", *_sandbox(setup), *extra, *thread, "--json", "--skip-git-repo-check", "-"]
        else:
            words = [program, *["resume"] * bool(setup.thread), "--no-daemon", *_sandbox(setup), *extra]
            # The flag covers every hook, so with a checkout's own, Codex is left to ask.
            if not any(map(_has_hooks, {setup.cwd, *setup.cwd.parents} - {users.parent})):
                words.append("--dangerously-bypass-hook-trust")
            words += ["--", *filter(None, [setup.thread, setup.prompt])]
        return Invocation(words, {"CODEX_HOME": str(home)})

    def is_effort(self, arguments: Sequence[str]) -> bool:
        return bool(re.fullmatch("(-c\0model_reasoning_effort=(low|medium|high|xhigh))?", "\0".join(arguments)))

    def read_reply(self, output: str) -> Reply:
        events = [json.loads(line) for line in output.split("\n") if line.startswith("{")]
        by_type = {event.get("item", event)["type"]: event.get("item", event) for event in events}
        thread = by_type.get("thread.started", {}).get("thread_id")
        if "turn.completed" in by_type:
            return Reply(by_type.get("agent_message", {}).get("text", ""), thread, False)
        if "turn.failed" in by_type:
            return Reply(by_type["turn.failed"]["error"]["message"], thread, True)
        raise ValueError("the turn did not end")

    def read_hook(self, event: str) -> HookReport:
        return COMMON_HOOKS.get(event, HookReport())

    def read_screen(self, styled: Sequence[str]) -> ScreenState:
        return read_boxed(styled, _SCREEN)

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        receipt["codex_home"] = str(folder / "codex")


def _read(path: Path) -> dict[str, Any]:
    parse = parse_toml if path.suffix == ".toml" else parse_json
    return dict(parse(read_text(content, path), path)) if (content := read_small(path)) else {}


def _has_hooks(folder: Path) -> bool:
    return (folder / ".codex/hooks.json").exists() or "hooks" in _read(folder / ".codex/config.toml")


def _sandbox(setup: Setup) -> list[str]:
    if setup.read_only:
        return ["-s", "read-only", "-c", 'approval_policy="never"']
    return []


def _config(setup: Setup, config: dict[str, Any]) -> dict[str, Any]:
    gateway = {**setup.gateway, "tool_timeout_sec": _CALL_S}
    if setup.is_worker:
        config = {key: value for key, value in config.items() if key not in ("mcp_servers", "hooks", "plugins")}
        config["agents"] = {"enabled": False}  # built-in delegation would dodge the spawn policy
        gateway["default_tools_approval_mode"] = "approve"
    if setup.read_only:
        # A trusted checkout's own settings could add servers and allow rules.
        config["projects"] = (
            {str(setup.cwd): {"trust_level": "untrusted"}}
            if _is_configured(setup.cwd)
            else (config.get("projects", {}))
        )
    elif setup.is_headless:
        config.setdefault("sandbox_mode", "workspace-write")
    instructions = "\n\n".join(filter(None, [config.get("developer_instructions"), setup.brief]))
    servers = config.get("mcp_servers", {}) | {"hive": gateway}
    return config | {"mcp_servers": servers} | ({"developer_instructions": instructions} if instructions else {})


def _is_configured(cwd: Path) -> bool:
    return any((folder / ".codex").is_dir() for folder in {cwd, *cwd.parents} - {Path.home()})
