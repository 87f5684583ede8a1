"""Where each client keeps its servers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.errors import HiveError
from hived.core.device.texts import read_small
from hived.features.servers.manifests import Candidate, read_config

GATEWAY = "hive"
FILE_BYTES = 8 << 20


class Connectable(NamedTuple):
    file: str
    table: str
    runtime: str


CONNECTABLE = {
    "claude": Connectable(".mcp.json", "mcpServers", "anthropic"),
    "codex": Connectable(".codex/config.toml", "mcp_servers", "openai"),
    "cursor": Connectable(".cursor/mcp.json", "mcpServers", "cursor"),
    "vscode": Connectable(".vscode/mcp.json", "servers", "vscode"),
    "gemini": Connectable(".gemini/settings.json", "mcpServers", "google"),
}
_IN_PROJECT = {
    **{client.file: name for name, client in CONNECTABLE.items()},
    ".vscode/settings.json": "vscode",
    ".zed/settings.json": "zed",
    "opencode.json": "opencode",
    "opencode.jsonc": "opencode",
}
_IN_HOME = {
    ".claude.json": "claude",
    ".codex/config.toml": "codex",
    ".cursor/mcp.json": "cursor",
    ".gemini/settings.json": "gemini",
    ".codeium/windsurf/mcp_config.json": "windsurf",
    ".config/zed/settings.json": "zed",
    ".config/opencode/opencode.json": "opencode",
    ".config/opencode/opencode.jsonc": "opencode",
    **{
        f"{base}/{file}": client
        for base in (".config", "Library/Application Support")
        for file, client in (
            ("Claude/claude_desktop_config.json", "claude-desktop"),
            ("Code/User/mcp.json", "vscode"),
            ("Code/User/settings.json", "vscode"),
        )
    },
}


class ClientFile(NamedTuple):
    client: str
    path: Path
    candidates: list[Candidate]
    """Without hive's own gateway."""
    problems: list[str]


async def read_client_files(project: Path | None, home: Path) -> list[ClientFile]:
    """Every client's file that exists, the project's first."""
    return await trio.to_thread.run_sync(list, _read_all(project, home))


def _read_all(project: Path | None, home: Path) -> Iterator[ClientFile]:
    files = {project / file: client for file, client in _IN_PROJECT.items()} if project else {}
    for path, client in (files | {home / file: client for file, client in _IN_HOME.items()}).items():
        try:
            if content := read_small(path, FILE_BYTES):
                candidates, problems = read_config(content, str(path), project)
                yield ClientFile(client, path, [c for c in candidates if not is_gateway(c)], problems)
        except HiveError as error:
            yield ClientFile(client, path, [], [error.message])


def is_gateway(candidate: Candidate) -> bool:
    target = candidate.definition.target()
    return "hive" in target and " mcp serve" in target
