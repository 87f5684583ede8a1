"""Codex. Each agent gets a CODEX_HOME of its own, with the user's settings copied and their login linked."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.api.errors import HiveError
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
from hived.clients.agents.hooks import guard_groups, is_hives
from hived.clients.agents.screens import ScreenMarks, ScreenState, read_boxed
from hived.clients.files import GATEWAY, ClientFormat, ClientRule, GatewayLaunch, texts
from hived.policy.actions import Action, FileUse, ShellLine, Unclear
from hived.policy.utilities import patched

_SHARED = ("auth.json", ".credentials.json", "AGENTS.md", "AGENTS.override.md", "skills", "prompts")
_PERSONAL = ("rules", "plugins", "agents", "memories", "sessions", "history.jsonl")
_CALL_S = 3600


_SCREEN = ScreenMarks(prompt="\u203a", busy="esc to interrupt", spinner=r"[•◦]? ?\w.* \(\d+[hms][\dhms ]* • e")


_CONFIG, _HOOKS = ".codex/config.toml", ".codex/hooks.json"
_PASSED_ON = ["HIVE_HOME", "XDG_DATA_HOME", "HIVE_SESSION"]
"""It strips these from a server's environment, unless they are named."""
_PATH_KEY = re.compile(r"\w+_(file|dir|path|home)|model_catalog_json|path")
_FREE_TABLES = ("mcp_servers", "projects", "hooks", "model_providers", "shell_environment_policy")


def _entry(launch: GatewayLaunch) -> Json:
    spared = {name: {"approval_mode": "approve"} for name in launch.spared}
    passed_on = [name for name in _PASSED_ON if name not in launch.env]
    return (
        launch.as_entry() | {"env_vars": passed_on, "tool_timeout_sec": _CALL_S} | ({"tools": spared} if spared else {})
    )


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    entry = as_object(as_object(document.get("mcp_servers")).get(server))
    modes = {name: as_object(tool).get("approval_mode") for name, tool in as_object(entry.get("tools")).items()}
    for tool, mode in ({"*": entry.get("default_tools_approval_mode")} | modes).items():
        if mode in ("prompt", "approve"):
            yield ClientRule("ask" if mode == "prompt" else "allow", [tool])


class Codex:
    client = ClientFormat(
        "codex",
        (_CONFIG,),
        (_CONFIG,),
        "mcp_servers",
        "openai",
        "codex",
        moved_by=("CODEX_HOME", ".codex/"),
        entry=_entry,
        rules=_rules,
    )
    hook_file = _HOOKS
    guard_files: tuple[str, ...] = (_CONFIG, _HOOKS)
    unguarding = r"(--disable=)?(codex_)?hooks|.*features\.(codex_)?hooks *= *false|--ignore-user-config"
    effort_example = "-c model_reasoning_effort=LEVEL"

    def runner_line(self, setup: Setup) -> Invocation:
        home, users = setup.folder / "codex", self.client.home_file(_CONFIG, setup.variables).parent
        if users.parent.parent == setup.folder.parent:  # a command that another agent ran
            users = Path.home() / ".codex"
        self._furnish(home, users, setup)
        program, *extra = setup.program
        # A project's entries outrank the home's, and flags outrank both.
        extra += [
            word for name in setup.direct if "." not in name for word in ("-c", f"mcp_servers.{name}.enabled=false")
        ]
        extra += ["-c", "features.hooks=true"] * setup.is_guarded
        # The flag covers every hook, so with a checkout's own, Codex is left to ask about those.
        if not any(map(_has_other_hooks, {setup.cwd, *setup.cwd.parents} - {users.parent})):
            extra.append("--dangerously-bypass-hook-trust")
        if setup.is_headless:
            thread = ["resume", setup.thread] if setup.thread else []
            words = [program, "exec", *_sandbox(setup), *extra, *thread, "--json", "--skip-git-repo-check", "-"]
        else:
            words = [program, *["resume"] * bool(setup.thread), "--no-daemon", *_sandbox(setup), *extra]
            words += ["--", *filter(None, [setup.thread, setup.prompt])]
        return Invocation(words, {"CODEX_HOME": str(home)})

    def _furnish(self, home: Path, users: Path, setup: Setup) -> None:
        config = _with_whole_paths(read_settings(users / "config.toml"), users)
        _require_login(config, users, setup.variables)
        home.mkdir(exist_ok=True)
        # Not for a worker: an allow rule of the user's would break read-only.
        for name in _SHARED + (() if setup.is_worker else _PERSONAL):
            if (users / name).exists() and not os.path.lexists(home / name):
                (home / name).symlink_to(users / name)
        hooks = {} if setup.is_worker else dict(as_object(read_settings(users / "hooks.json").get("hooks")))
        # What the user has trusted stays so: in their own hooks, which are copied, and in a checkout's.
        trusted = {
            key.replace(f"{users}/", f"{home}/", 1): value
            for key, value in as_object(as_object(config.get("hooks")).get("state")).items()
        }
        if setup.trusted:
            trusted |= {key.replace(f"{setup.trusted}/", f"{setup.top}/", 1): value for key, value in trusted.items()}
            config["projects"] = {str(setup.top): {"trust_level": "trusted"}} | as_object(config.get("projects"))
        for event, groups in command_hooks(setup, self.guard_group(setup.hook.guard)).items():
            trusted |= _trust(home / "hooks.json", event, len(hooks.get(event, [])), groups[0])
            hooks[event] = hooks.get(event, []) + groups
        # The hook that `hive connect` wrote would decide each call a second time.
        for file in (folder / _HOOKS for folder in {setup.cwd, *setup.cwd.parents} - {users.parent}):
            trusted |= {key: {"enabled": False} for key in _guard_trust(file)}
        config = _config(setup, config)
        config["hooks"] = config.get("hooks", {}) | {"state": trusted}
        (home / "config.toml").write_text(tomli_w.dumps(config), "utf-8")
        (home / "hooks.json").write_text(json.dumps({"hooks": hooks}), "utf-8")

    def guard_group(self, command: str) -> Json:
        return {"hooks": [{"type": "command", "command": command, "timeout": GUARD_TIMEOUT_S}]}

    def read_call(self, tool: str, arguments: Json) -> list[Action]:
        match tool:
            case "Bash":
                return required(arguments, "command", ShellLine)
            case "apply_patch":
                return [*patched("\n".join(texts(list(arguments.values()))))] or [Unclear("its patch names no file")]
            case "view_image":
                return required(arguments, "path", functools.partial(FileUse, "read"))
        return []

    def sparing(self, tools: Sequence[str]) -> dict[tuple[str, str], list[str]]:
        """That goes into the gateway's entry."""
        return {}

    def trusts(self, folders: Iterable[Path], variables: Variables, own: Path | None) -> bool:
        config = read_settings(own / "codex/config.toml" if own else self.client.home_file(_CONFIG, variables))
        levels = (as_object(as_object(config.get("projects")).get(str(one))).get("trust_level") for one in folders)
        return next(filter(None, levels), None) == "trusted"

    def unmet(self, project: Path, variables: Variables) -> list[Unmet]:
        config, found = read_settings(self.client.home_file(_CONFIG, variables)), []
        if not self.trusts([project, *project.parents], variables, None):
            found.append(
                Unmet(
                    "Codex ignores this project's settings until it trusts the folder",
                    "start `codex` here, and trust it",
                    True,
                )
            )
        if any(
            as_object(one.get("features")).get("hooks") is False for one in (config, read_settings(project / _CONFIG))
        ):
            found.append(Unmet("Codex's settings turn all hooks off", "take `hooks = false` out of [features]", True))
        known = as_object(as_object(config.get("hooks")).get("state"))
        for key, state in _guard_trust(project / _HOOKS).items():
            given = as_object(known.get(key))
            if given.get("trusted_hash") != state["trusted_hash"] or given.get("enabled") is False:
                what = "Codex skips hive's hook until you trust it, and `codex exec` does so without a word"
                found.append(Unmet(what, "start `codex` here, and trust the hook when it asks, or under /hooks", True))
        return found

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


def _sandbox(setup: Setup) -> list[str]:
    if setup.read_only:
        return ["-s", "read-only", "-c", 'approval_policy="never"']
    return []


def _config(setup: Setup, config: dict[str, Any]) -> dict[str, Any]:
    gateway = _entry(setup.gateway) | {"disabled_tools": list(setup.barred)}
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
    off = {name: {**entry, "enabled": False} for name, entry in setup.direct.items()}
    servers = config.get("mcp_servers", {}) | off | {GATEWAY: gateway}
    return config | {"mcp_servers": servers} | ({"developer_instructions": instructions} if instructions else {})


def _is_configured(cwd: Path) -> bool:
    return any((folder / ".codex").is_dir() for folder in {cwd, *cwd.parents} - {Path.home()})


def _trust(file: Path, event: str, number: int, group: Json) -> dict[str, Json]:
    """How Codex records that a person has trusted a group of one hook."""
    name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
    identity = {"event_name": name, "hooks": [hook | {"async": False} for hook in group["hooks"]]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return {f"{file}:{name}:{number}:0": {"trusted_hash": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}}


def _guard_trust(file: Path) -> dict[str, Json]:
    groups = enumerate(guard_groups(read_settings(file)))
    return {
        key: state for at, one in groups if is_hives(one) for key, state in _trust(file, "PreToolUse", at, one).items()
    }


def _has_other_hooks(folder: Path) -> bool:
    """Any but the one that `hive connect` writes."""
    events = as_object(read_settings(folder / _HOOKS).get("hooks")).values()
    return "hooks" in read_settings(folder / _CONFIG) or not all(
        isinstance(groups, list) and all(map(is_hives, groups)) for groups in events
    )


def _with_whole_paths(value: Any, base: Path, key: str = "") -> Any:
    """Codex takes a relative path from the folder of the file that holds it, and this is about to be copied."""
    if isinstance(value, dict) and key not in _FREE_TABLES:
        return {name: _with_whole_paths(item, base, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_paths(item, base, "path" if key == "writable_roots" else key) for item in value]
    is_relative = isinstance(value, str) and _PATH_KEY.fullmatch(key) and not value.startswith("~")
    return str(base / value) if is_relative else value


def _require_login(config: Json, users: Path, variables: Variables) -> None:
    store = config.get("cli_auth_credentials_store")
    is_in_keychain = store == "keyring" or (store == "auto" and not (users / "auth.json").exists())
    if is_in_keychain and config.get("model_provider", "openai") == "openai" and not variables.get("CODEX_API_KEY"):
        raise HiveError(
            "Codex keeps your login in the keychain, where an agent with a CODEX_HOME of its own cannot find it",
            f'set cli_auth_credentials_store = "file" in {users / "config.toml"}, and run `codex login`',
        )
