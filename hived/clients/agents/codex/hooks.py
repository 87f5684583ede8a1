"""How Codex asks hive before its calls."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.clients.agents.codex.settings import CLIENT, CONFIG, HOOKS, trusts
from hived.clients.agents.hooking import SYSTEM, Hooks, Unmet, read_settings, setting
from hived.clients.agents.hooks import is_hives
from hived.clients.agents.tools import ToolReader, patches, reads, runs
from hived.clients.settings_file import Addition

_REQUIREMENTS = "codex/requirements.toml"


class CodexHooks(Hooks):
    client = CLIENT
    user_folder = ".codex/"
    hook_file = HOOKS
    system_file = "codex/hooks.json"
    guard_files = (CONFIG, HOOKS)
    tools: ClassVar[Mapping[str, ToolReader]] = {
        "Bash": runs("command", "workdir"),
        "exec_command": runs("cmd", "workdir"),
        "apply_patch": patches,
        "view_image": reads("path"),
    }

    def system_additions(self, system: Path, command: str) -> list[Addition]:
        pinned = Addition(str(system / _REQUIREMENTS), ("features", "hooks"), True)
        return [*super().system_additions(system, command), pinned]

    def unmet(self, project: Path | None, variables: Variables) -> Iterator[Unmet]:
        config, hooks = self.user_file(CONFIG, variables), self.user_file(HOOKS, variables)
        files = {config: "the user's"}
        if project and trusts([project, *project.parents], variables):
            files[project / CONFIG] = "a project's"
        for path, whose in files.items() if not setting(SYSTEM / _REQUIREMENTS, "features", "hooks") else ():
            if setting(path, "features", "hooks") is False:
                yield Unmet(f"{whose} settings turn hooks off", f"take `hooks = false` out of {path}")
        if self.is_managed():
            return
        if setting(SYSTEM / _REQUIREMENTS, "allow_managed_hooks_only"):
            fix = "have the files of `hive setup --managed DIR` installed"
            yield Unmet("the system's settings have allow_managed_hooks_only", fix)
        for key, state in guard_trust(hooks).items():
            given = as_object(setting(config, "hooks", "state", key))
            if given.get("trusted_hash") != state["trusted_hash"] or given.get("enabled") is False:
                fix = "start `codex`, and trust the hook when it asks, or under /hooks"
                yield Unmet("it skips hive's hook until the user trusts it", fix)


def trust_record(file: Path, event: str, number: int, group: Json) -> dict[str, Json]:
    """How Codex records that a person has trusted a group of one hook."""
    name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
    identity = {"event_name": name, "hooks": [hook | {"async": False} for hook in group["hooks"]]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return {f"{file}:{name}:{number}:0": {"trusted_hash": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}}


def guard_trust(file: Path) -> dict[str, Json]:
    found = setting(file, "hooks", "PreToolUse")
    groups = enumerate(found if isinstance(found, list) else [])
    return {
        key: state
        for at, one in groups
        if is_hives(one)
        for key, state in trust_record(file, "PreToolUse", at, one).items()
    }


def has_other_hooks(folder: Path) -> bool:
    """Whether a folder has any but hive's own, which an agent that hive starts has switched off."""
    events = as_object(read_settings(folder / HOOKS).get("hooks")).values()
    return "hooks" in read_settings(folder / CONFIG) or not all(
        isinstance(groups, list) and all(map(is_hives, groups)) for groups in events
    )
