"""How Codex asks hive before its calls."""

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.clients.agents.codex.settings import CLIENT, CONFIG, HOOKS, trusts
from hived.clients.agents.harness import (
    GUARD_TIMEOUT_S,
    Unmet,
    read_settings,
    required,
)
from hived.clients.agents.hooks import guard_groups, is_hives
from hived.clients.files import texts
from hived.policy.actions import Action, FileUse, ShellLine, Unclear
from hived.policy.utilities import patched


class CodexHooks:
    hook_file = HOOKS
    guard_files: tuple[str, ...] = (CONFIG, HOOKS)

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

    def unmet(self, project: Path, variables: Variables) -> list[Unmet]:
        config, found = read_settings(CLIENT.home_file(CONFIG, variables)), []
        if not trusts([project, *project.parents], variables):
            found.append(
                Unmet(
                    "Codex ignores this project's settings until it trusts the folder",
                    "start `codex` here, and trust it",
                    True,
                )
            )
        if any(
            as_object(one.get("features")).get("hooks") is False for one in (config, read_settings(project / CONFIG))
        ):
            found.append(Unmet("Codex's settings turn all hooks off", "take `hooks = false` out of [features]", True))
        known = as_object(as_object(config.get("hooks")).get("state"))
        for key, state in guard_trust(project / HOOKS).items():
            given = as_object(known.get(key))
            if given.get("trusted_hash") != state["trusted_hash"] or given.get("enabled") is False:
                what = "Codex skips hive's hook until you trust it, and `codex exec` does so without a word"
                found.append(Unmet(what, "start `codex` here, and trust the hook when it asks, or under /hooks", True))
        return found


def trust_record(file: Path, event: str, number: int, group: Json) -> dict[str, Json]:
    """How Codex records that a person has trusted a group of one hook."""
    name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
    identity = {"event_name": name, "hooks": [hook | {"async": False} for hook in group["hooks"]]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return {f"{file}:{name}:{number}:0": {"trusted_hash": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}}


def guard_trust(file: Path) -> dict[str, Json]:
    groups = enumerate(guard_groups(read_settings(file)))
    return {
        key: state
        for at, one in groups
        if is_hives(one)
        for key, state in trust_record(file, "PreToolUse", at, one).items()
    }


def has_other_hooks(folder: Path) -> bool:
    """Any but the one that `hive connect` writes."""
    events = as_object(read_settings(folder / HOOKS).get("hooks")).values()
    return "hooks" in read_settings(folder / CONFIG) or not all(
        isinstance(groups, list) and all(map(is_hives, groups)) for groups in events
    )
