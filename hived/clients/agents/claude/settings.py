"""Where Claude Code keeps its settings, and what they say of servers and folders."""

import fnmatch
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hived.api.environment import Variables
from hived.base.atomic import write_atomically
from hived.base.rpc import Json, as_object
from hived.clients.agents.harness import (
    read_settings,
)
from hived.clients.files import GATEWAY, ClientFormat, ClientRule, callable_name, texts

_LOCK_S = 2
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
)


def trusts(folders: Iterable[Path], variables: Variables) -> bool:
    known = as_object(read_settings(CLIENT.home_file(".claude.json", variables)).get("projects"))
    return any(as_object(known.get(str(one))).get("hasTrustDialogAccepted") for one in folders)


def record_trust(file: Path, folder: Path) -> None:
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
