"""Where each client keeps its servers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.errors import HiveError
from hived.core.client_files import ClientFormat
from hived.core.device.texts import read_small
from hived.features.agents.harnesses.known import HARNESSES
from hived.features.servers.manifests import Candidate, read_config

GATEWAY = "hive"
FILE_BYTES = 8 << 20


def _application_data(*files: str) -> tuple[str, ...]:
    return tuple(f"{base}/{file}" for base in (".config", "Library/Application Support") for file in files)


FORMATS = (
    *(harness.client for harness in HARNESSES.values()),
    ClientFormat("cursor", (".cursor/mcp.json",), (".cursor/mcp.json",), "mcpServers", "cursor", "cursor"),
    ClientFormat(
        "vscode",
        (".vscode/mcp.json", ".vscode/settings.json"),
        _application_data("Code/User/mcp.json", "Code/User/settings.json"),
        "servers",
        "vscode",
        "visual studio code",
    ),
    ClientFormat("gemini", (".gemini/settings.json",), (".gemini/settings.json",), "mcpServers", "google", "gemini"),
    ClientFormat("windsurf", in_home=(".codeium/windsurf/mcp_config.json",)),
    ClientFormat("zed", (".zed/settings.json",), (".config/zed/settings.json",)),
    ClientFormat(
        "opencode",
        ("opencode.json", "opencode.jsonc"),
        (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
    ),
    ClientFormat("claude-desktop", in_home=_application_data("Claude/claude_desktop_config.json")),
)
CONNECTABLE = {client.name: client for client in FORMATS if client.table}


def runtime_of(name: str) -> str:
    """A runtime by its own name, or by that of its client."""
    name = name.lower()
    return next((c.runtime for c in FORMATS if c.introduces_as and name.startswith(c.introduces_as)), name)


class ClientFile(NamedTuple):
    client: str
    path: Path
    candidates: list[Candidate]
    """Without hive's own gateway."""
    problems: list[str]


async def read_client_files(project: Path | None, home: Path) -> list[ClientFile]:
    """Every client's file that exists, the project's first."""
    return await trio.to_thread.run_sync(list, _read_all(project, home), abandon_on_cancel=True)


def _read_all(project: Path | None, home: Path) -> Iterator[ClientFile]:
    files = {project / file: client.name for client in FORMATS for file in client.in_project} if project else {}
    for path, name in (files | {home / file: client.name for client in FORMATS for file in client.in_home}).items():
        try:
            if content := read_small(path, FILE_BYTES):
                candidates, problems = read_config(content, str(path), project)
                yield ClientFile(name, path, [c for c in candidates if not is_gateway(c)], problems)
        except HiveError as error:
            yield ClientFile(name, path, [], [error.message])


def is_gateway(candidate: Candidate) -> bool:
    target = candidate.definition.target()
    return "hive" in target and " mcp serve" in target
