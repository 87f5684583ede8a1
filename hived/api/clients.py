"""Other programs' configuration files."""

from typing import TypedDict

from hived.api.command import Command
from hived.api.servers import Installation

CONNECTABLE_CLIENTS = ("claude", "codex", "cursor", "vscode", "gemini")


class Discovered(TypedDict):
    id: str
    client: str
    path: str
    target: str
    local_paths: list[str]
    installed: bool


class Discovery(TypedDict):
    servers: list[Discovered]
    warnings: list[str]


class ConnectionReport(TypedDict):
    path: str
    moved: list[str]
    backup: str | None
    warnings: list[str]


class ConnectClient(Command[ConnectionReport], name="connect"):
    client: str
    keep_direct: bool = False
    yes: bool = False


class DisconnectClient(Command[ConnectionReport], name="disconnect"):
    client: str


class DiscoverServers(Command[Discovery], name="mcp.discover"):
    home: str


class ImportServers(Command[Installation], name="mcp.import"):
    home: str
    ids: tuple[str, ...] = ()
    local: bool = False
    yes: bool = False
