"""Starting Codex. Each agent gets a CODEX_HOME of its own, with the user's settings copied and their login linked."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hived.api.crew import Receipt
from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.rpc import Json, as_object
from hived.clients.agents.codex.hooks import CodexHooks, guard_trust, has_other_hooks, trust_record
from hived.clients.agents.codex.settings import CLIENT, CONFIG, HOOKS, gateway_entry, trusts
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
from hived.clients.files import GATEWAY

_SHARED = ("auth.json", ".credentials.json", "AGENTS.md", "AGENTS.override.md", "skills", "prompts")
_PERSONAL = ("rules", "plugins", "agents", "memories", "sessions", "history.jsonl")
_PATH_KEY = re.compile(r"\w+_(file|dir|path|home)|model_catalog_json|path")
_FREE_TABLES = ("mcp_servers", "projects", "hooks", "model_providers", "shell_environment_policy")


class CodexLaunching:
    unguarding = r"(--disable=)?(codex_)?hooks|.*features\.(codex_)?hooks *= *false|--ignore-user-config"
    unconfining = (
        r"-s.*|--(sandbox|add-dir|full-auto|yolo|dangerously-bypass-approvals).*|.*(sandbox_mode|permissions).*=.*"
    )
    sandbox_needs: Sequence[str] = ()
    effort_example = "-c model_reasoning_effort=LEVEL"

    def runner_line(self, setup: Setup) -> Invocation:
        home, users = setup.folder / "codex", CLIENT.home_file(CONFIG, setup.variables).parent
        if users.parent.parent == setup.folder.parent:  # a command that another agent ran
            users = Path.home() / ".codex"
        self._furnish(home, users, setup)
        program, *extra = setup.program
        # A project's entries outrank the home's, and flags outrank both.
        extra += [
            word for name in setup.direct if "." not in name for word in ("-c", f"mcp_servers.{name}.enabled=false")
        ]
        extra += ["-c", "features.hooks=true"] if setup.is_guarded else []
        # The flag covers every hook, so with a checkout's own, Codex is left to ask about those.
        if not any(map(has_other_hooks, {setup.cwd, *setup.cwd.parents} - {users.parent})):
            extra.append("--dangerously-bypass-hook-trust")
        if setup.is_headless:
            thread = ["resume", setup.thread] if setup.thread else []
            words = [program, "exec", *_sandbox(setup), *extra, *thread, "--json", "--skip-git-repo-check", "-"]
        else:
            words = [program, *(["resume"] if setup.thread else []), "--no-daemon", *_sandbox(setup), *extra]
            words += ["--", *filter(None, [setup.thread, setup.prompt])]
        return Invocation(words, {"CODEX_HOME": str(home), **(setup.sandbox.caches if setup.sandbox else {})})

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
        for event, groups in command_hooks(setup, CodexHooks().guard_group(setup.hook.guard)).items():
            hooks[event] = hooks.get(event, []) + [one for one in groups if one not in hooks.get(event, [])]
            trusted |= trust_record(home / "hooks.json", event, hooks[event].index(groups[0]), groups[0])
        # A hook that release 2 wrote into the project would decide each call a second time.
        for file in (folder / HOOKS for folder in {setup.cwd, *setup.cwd.parents} - {users.parent}):
            trusted |= {key: {"enabled": False} for key in guard_trust(file)}
        config = _config(setup, config)
        # A conversation that began unattended cannot be resumed without the profile that it had.
        earlier = as_object(read_settings(home / "config.toml").get("permissions")).get("hive")
        if earlier and setup.thread and not setup.sandbox:
            config |= {"permissions": {"hive": earlier}, "default_permissions": "hive"}
        config["hooks"] = config.get("hooks", {}) | {"state": trusted}
        (home / "config.toml").write_text(tomli_w.dumps(config), "utf-8")
        (home / "hooks.json").write_text(json.dumps({"hooks": hooks}), "utf-8")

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

    def read_progress(self, line: Json) -> Progress:
        item = as_object(line.get("item"))
        if line.get("type") == "item.started" and "command" in item:
            return Progress(f"* {item['command'][:160]}")
        return Progress(item.get("text", "") if item.get("type") == "agent_message" else "", line.get("thread_id"))

    def read_hook(self, event: str) -> HookReport:
        return COMMON_HOOKS.get(event, HookReport())

    def complete_receipt(self, receipt: Receipt, folder: Path) -> None:
        receipt["codex_home"] = str(folder / "codex")

    def trusts(self, folders: Iterable[Path], variables: Variables, own: Path | None) -> bool:
        return trusts(folders, variables, own)


def _sandbox(setup: Setup) -> list[str]:
    if setup.read_only:
        return ["-s", "read-only", "-c", 'approval_policy="never"']
    if setup.sandbox:
        return ["-c", 'default_permissions="hive"', "-c", 'approval_policy="never"']
    return []


def _permissions(sandbox: OwnSandbox) -> dict[str, Any]:
    """Without leave to write `.git` it could not commit, and git's settings and hooks would run outside the sandbox."""
    inside = {".git": "write", ".git/config": "read", ".git/hooks": "read"}
    inside |= {glob: "deny" for glob in sandbox.unreadable if glob[0] not in "/~"}
    outside = (
        {":slash_tmp": "read"}
        | dict.fromkeys(sandbox.write, "write")
        | {glob: "deny" for glob in sandbox.unreadable if glob[0] in "/~"}
    )
    return {"extends": ":workspace", "filesystem": outside | {":workspace_roots": inside}}


def _config(setup: Setup, config: dict[str, Any]) -> dict[str, Any]:
    gateway = gateway_entry(setup.gateway) | {"disabled_tools": list(setup.barred)}
    if setup.is_worker:
        config = {key: value for key, value in config.items() if key not in ("mcp_servers", "hooks", "plugins")}
        config["agents"] = {"enabled": False}  # built-in delegation would dodge the spawn policy
        gateway["default_tools_approval_mode"] = "approve"
    if setup.sandbox:
        config = {key: value for key, value in config.items() if not key.startswith("sandbox_")}
        config["permissions"] = {"hive": _permissions(setup.sandbox)}
    if setup.read_only or setup.sandbox:
        # A trusted checkout's own settings could add servers and allow rules.
        config["projects"] = (
            {str(setup.cwd): {"trust_level": "untrusted"}}
            if _is_configured(setup.cwd)
            else (config.get("projects", {}))
        )
    elif setup.is_headless:
        config.setdefault("sandbox_mode", "danger-full-access" if setup.is_unattended else "workspace-write")
    instructions = "\n\n".join(filter(None, [config.get("developer_instructions"), setup.brief]))
    off = {name: {**entry, "enabled": False} for name, entry in setup.direct.items()}
    servers = config.get("mcp_servers", {}) | off | {GATEWAY: gateway}
    return config | {"mcp_servers": servers} | ({"developer_instructions": instructions} if instructions else {})


def _is_configured(cwd: Path) -> bool:
    return any((folder / ".codex").is_dir() for folder in {cwd, *cwd.parents} - {Path.home()})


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
