"""Where each client keeps its servers."""

import sys
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.clients.agents.known import HARNESSES
from hived.clients.files import ClientFile, ClientFormat, read_client_files


def _application_data(*files: str) -> tuple[str, ...]:
    bases = (".config", "Library/Application Support")
    return tuple(f"{base}/{file}" for base in bases[:: -1 if sys.platform == "darwin" else 1] for file in files)


FORMATS = (
    *(harness.client for harness in HARNESSES.values()),
    ClientFormat(
        "vscode",
        (".vscode/mcp.json", ".vscode/settings.json"),
        _application_data("Code/User/mcp.json", "Code/User/settings.json"),
        "servers",
        "vscode",
        "visual studio code",
        needs="trust the server hive when VS Code first starts it",
        project_folder="${workspaceFolder}",
    ),
    ClientFormat("windsurf", in_home=(".codeium/windsurf/mcp_config.json",)),
    ClientFormat("zed", (".zed/settings.json",), (".config/zed/settings.json",)),
    ClientFormat("claude-desktop", in_home=_application_data("Claude/claude_desktop_config.json")),
)
CONNECTABLE = {client.name: client for client in FORMATS if client.table}


def runtime_of(name: str) -> str:
    """A runtime by its own name, or by that of its client."""
    name = name.lower()
    return next((c.runtime for c in FORMATS if c.introduces_as and name.startswith(c.introduces_as)), name)


async def all_files(caller: Caller, home: Path | None = None) -> list[ClientFile]:
    variables = caller.environment.variables() if caller.environment else {}
    return await trio.to_thread.run_sync(
        read_client_files, FORMATS, caller.project, variables, home, abandon_on_cancel=True
    )
