"""Other programs' configuration files."""

from typing import Literal, TypedDict

from hived.api.command import Command, Outcome, Who
from hived.api.servers import Installation

CONNECTABLE_CLIENTS = ("claude", "codex", "cursor", "vscode", "gemini", "copilot", "opencode")


class Discovered(TypedDict):
    id: str
    client: str
    path: str
    target: str
    local_paths: list[str]
    installed: bool
    in_project: bool
    """Whether the server is in a file of the project's, and not only in the person's own."""
    disabled: bool


class Discovery(TypedDict):
    clients: list[str]
    """Those that hive can connect, and that this person seems to use."""
    servers: list[Discovered]
    warnings: list[str]


class ConnectionReport(TypedDict):
    path: str
    moved: list[str]
    backup: str | None
    hook: str | None
    """The file that has the hook for the client's own tools."""
    notes: list[str]
    """The limits that were carried over, and what the person must still do."""
    warnings: list[str]


class AgentGuard(TypedDict):
    name: str
    state: Literal["guarded", "connected", "unguarded"]
    """An agent is only connected until its hook has called for the first time."""
    cause: str
    fix: str
    hook_called: str | None
    last_ran: str | None


class GuardReport(TypedDict):
    agents: list[AgentGuard]
    exceptions: list[str]


class ShowGuard(Command[GuardReport], name="guard.show", who=Who.ANYONE):
    pass


class SetUpMachine(Command[Outcome], name="setup"):
    connects_new: bool = False
    declined: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()
    included: tuple[str, ...] = ()


class MendHooks(Command[None], name="guard.mend", who=Who.ANYONE):
    pass


class FindProject(Command[str | None], name="project.find", who=Who.ANYONE):
    """Find the top of the clone that a folder is in, if some member has linked that repository."""

    folder: str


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


class UnlinkProject(Command[Outcome], name="unlink"):
    pass


class PrepareToLeave(Command[Outcome], name="leave"):
    """Undo all that hive set up outside its own folders. Whoever asks then stops the daemon, and deletes those."""

    yes: bool = False
