"""The catalog of servers, their logins and their secrets."""

from typing import Any, Literal, NotRequired, TypedDict

from hived.api.command import Command, Outcome, Who


class HealthReport(TypedDict):
    health: Literal["ok", "degraded", "down", "none"]
    servers: int
    enabled: int
    problems: dict[str, str]


class OverrideReport(TypedDict):
    command: list[str]
    env: dict[str, str]


class SandboxReport(TypedDict):
    write: list[str]
    read: list[str]
    hosts: list[str]


class ServerReport(TypedDict):
    id: str
    transport: Literal["stdio", "http", "sse"]
    command: str | None
    args: list[str]
    url: str | None
    env: dict[str, str]
    headers: dict[str, str]
    cwd: str | None
    auth_token_env: str | None
    autoload: bool
    allowed_in_runtimes: list[str]
    target: str
    enabled: bool
    status: str
    reason: str | None
    installed_by: str
    local: bool
    override: OverrideReport | None
    variables: dict[str, str | None]
    """Where the value of each `${NAME}` comes from. None if it is required and not set."""
    pinned: bool | None
    """None if it fetches no package."""
    sandbox: SandboxReport | None
    masks_secrets: bool


class OutdatedServer(TypedDict):
    id: str
    package: str
    current: str | None
    """None if it is not pinned."""
    latest: str | None
    problem: str | None
    """Why the latest is not known."""


class ServerChange(TypedDict):
    changed: bool
    server: ServerReport
    tools: str
    """How its tools differ, for a person to read."""
    notes: list[str]


class KeptSecret(TypedDict):
    name: str
    where: str


class Installed(TypedDict):
    server: ServerReport
    outcome: Literal["installed", "replaced", "unchanged"]
    kept_local: list[KeptSecret]


class Installation(TypedDict):
    servers: list[Installed]
    warnings: list[str]


class Secret(TypedDict):
    name: str
    server: str | None
    command: NotRequired[str]
    team: NotRequired[bool]


class InstallServers(Command[Installation], name="mcp.install"):
    content: bytes
    source: str
    id: str | None = None
    keep_local: tuple[str, ...] = ()
    local: bool = False
    yes: bool = False


class AddServer(Command[Installation], name="mcp.add"):
    id: str
    entry: dict[str, Any]
    keep_local: tuple[str, ...] = ()
    local: bool = False
    yes: bool = False


class RemoveServer(Command[Outcome], name="mcp.remove"):
    id: str
    yes: bool = False


class ListServers(Command[list[ServerReport]], name="mcp.list", who=Who.ANYONE):
    pass


class ShowServer(Command[ServerReport], name="mcp.show", who=Who.ANYONE):
    id: str


class ReadServerLog(Command[list[str]], name="mcp.logs", who=Who.ANYONE):
    id: str
    last: int = 200


class EnableServer(Command[Outcome], name="mcp.enable"):
    id: str
    session: str | None = None
    local: bool = False
    project: bool = False
    yes: bool = False


class DisableServer(Command[Outcome], name="mcp.disable", who=Who.WRITERS):
    id: str
    session: str | None = None
    local: bool = False
    project: bool = False


class OverrideServer(Command[Outcome], name="mcp.override"):
    """Change how a server runs on this device. With nothing but an id, the override ends."""

    id: str
    words: tuple[str, ...] = ()
    env: dict[str, str] = {}
    unmasked: bool = False


class PinServer(Command[ServerChange], name="mcp.pin"):
    id: str
    yes: bool = False


class UpgradeServer(Command[ServerChange], name="mcp.upgrade"):
    id: str
    version: str | None = None
    yes: bool = False


class ListOutdated(Command[list[OutdatedServer]], name="mcp.outdated"):
    pass


class SandboxServer(Command[ServerChange], name="mcp.sandbox"):
    id: str
    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    off: bool = False
    yes: bool = False


class BeginLogin(Command[str], name="mcp.login"):
    id: str


class FinishLogin(Command[Outcome], name="mcp.login.wait"):
    id: str


class LogOut(Command[Outcome], name="mcp.logout"):
    id: str


class SetSecret(Command[Outcome], name="secret.set"):
    name: str
    value: str
    server: str | None = None


class SetSecretCommand(Command[Outcome], name="secret.command"):
    name: str
    command: str
    server: str | None = None
    team: bool = False
    yes: bool = False


class RefreshSecret(Command[Outcome], name="secret.refresh"):
    name: str


class UnsetSecret(Command[None], name="secret.unset"):
    name: str
    server: str | None = None
    team: bool = False


class ListSecrets(Command[list[Secret]], name="secret.list", who=Who.ANYONE):
    pass
