"""Where Claude Code keeps its settings, and what they say of servers and folders."""

import fnmatch
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.rpc import Json, as_object
from hived.clients.agents.hooking import read_settings
from hived.clients.files import GATEWAY, ClientFormat, ClientRule, callable_name, texts
from hived.clients.settings_file import SettingsFile, programs_lock

MANAGED = tuple(
    f"{folder}/{name}"
    for folder in ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
    for name in ("managed-settings.json", "managed-settings.d/*.json")
)
SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
GATEWAY_TOOL = f"mcp__{GATEWAY}__"


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    """A rule whose server is only `*` holds through the gateway as it is."""
    for kind in ("deny", "ask", "allow"):
        for rule in texts(as_object(document.get("permissions")).get(kind)):
            named, _, tool = rule.strip().removeprefix("mcp__").partition("__")
            if rule.strip().startswith("mcp__") and named != "*" and fnmatch.fnmatchcase(callable_name(server), named):
                yield ClientRule(kind, [tool or "*"])


CLIENT = ClientFormat(
    "claude",
    (".mcp.json",),
    (".claude.json",),
    "mcpServers",
    "anthropic",
    "claude",
    moved_by=("CLAUDE_CONFIG_DIR", ".claude/"),
    rule_files=SETTINGS,
    rules=_rules,
    system_files=MANAGED,
)


def trusts(folders: Iterable[Path], variables: Variables) -> bool:
    known = as_object(read_settings(CLIENT.home_file(".claude.json", variables)).get("projects"))
    return any(as_object(known.get(str(one))).get("hasTrustDialogAccepted") for one in folders)


def record_trust(file: Path, folder: Path) -> None:
    """No flag does this. If the file cannot be written, Claude Code asks as usual."""
    with suppress(HiveError), programs_lock(file):
        settings, keys = SettingsFile(file), ("projects", str(folder), "hasTrustDialogAccepted")
        if settings.content and not settings.get(keys):
            settings.put(keys, True)
            settings.replace(settings.edited())
