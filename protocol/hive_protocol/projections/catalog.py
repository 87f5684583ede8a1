"""The team's MCP servers: what each one is, and whether it is on."""

import shlex
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from hive_protocol import codec
from hive_protocol.events import Key, Name, Ref, Setting
from hive_protocol.registers import View, Write

SERVER_ID = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"
ServerId = Annotated[str, Meta(pattern=SERVER_ID)]
Transport = Literal["stdio", "http", "sse"]


class OAuthClient(Struct, frozen=True, omit_defaults=True):
    """A client registered with the server's provider beforehand, and the scopes to ask for."""

    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()
    redirect_uri: str | None = None


class Definition(Struct, frozen=True, omit_defaults=True):
    """How to reach a server. Text may hold `${NAME}` references, and never a secret."""

    transport: Transport
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    auth_token_env: str | None = None
    oauth: OAuthClient | None = None
    autoload: bool = False
    allowed_in_runtimes: tuple[str, ...] = ()
    timeout_s: Annotated[int, Meta(ge=1, le=86_400)] | None = None

    def fingerprint(self) -> str:
        return sha256(codec.canonical(codec.unshaped(self))).hexdigest()

    def target(self) -> str:
        """What it runs or dials, on one line."""
        if self.transport == "stdio":
            return shlex.join([self.command or "", *self.args])
        return self.url or ""


class _Installation(Setting):
    server: ServerId

    table = "servers"

    def key(self, author: bytes) -> Key:
        return (self.server,)

    def subject(self) -> str:
        return f"the definition of {self.server}"


class McpInstalled(_Installation, tag="mcp.installed"):
    definition: Definition

    def blank(self) -> Setting:
        return McpRemoved(self.server)

    def describe(self) -> str:
        return f"installed {self.server} ({self.definition.target()})"


class McpRemoved(_Installation, tag="mcp.removed"):
    def precedence(self) -> int:
        return 1

    def describe(self) -> str:
        return f"removed {self.server}"


class _Switch(Setting):
    server: Name
    session: Name | None

    table = "switches"

    def key(self, author: bytes) -> Key:
        return (self.server, self.session)

    def subject(self) -> str:
        return f"whether {self.server} is enabled{in_session(self.session)}"

    def meaning(self) -> object:
        return self.kind


class McpEnabled(_Switch, tag="mcp.enabled"):
    install: Ref
    """The event that wrote the definition. Any other definition needs an enable of its own."""

    def blank(self) -> Setting:
        return McpDisabled(self.server, self.session)

    def describe(self) -> str:
        return f"enabled {self.server}{in_session(self.session)}"


class McpDisabled(_Switch, tag="mcp.disabled"):
    def precedence(self) -> int:
        return 1

    def describe(self) -> str:
        return f"disabled {self.server}{in_session(self.session)}"


def in_session(session: str | None) -> str:
    return f" in session {session}" if session else ""


def installation(view: View, server: str) -> Write[McpInstalled] | None:
    """The write that defines a server. A removal wins over a concurrent edit."""
    writes = view.live(McpInstalled.table, (server,))
    return writes[0] if writes and isinstance(writes[0].event, McpInstalled) else None


def installations(view: View) -> list[Write[McpInstalled]]:
    found = (installation(view, server) for (server,) in sorted(view.registers(McpInstalled.table)))
    return [write for write in found if write]


def switch(view: View, server: str, session: str | None) -> bool | None:
    """What one scope says about a server, or None if it says nothing about today's definition."""
    writes = view.live(McpEnabled.table, (server, session))
    if writes and isinstance(writes[0].event, McpDisabled):
        return False
    installed = installation(view, server)
    if installed is None:
        return None
    # Teammates who install the same definition while apart have installed one thing.
    same = {
        write.id
        for write in view.live(McpInstalled.table, (server,))
        if write.event.definition == installed.event.definition
    }
    return any(write.resolve(write.event.install) in same for write in writes) or None


def is_enabled(view: View, server: str, session: str | None = None) -> bool:
    own = switch(view, server, session) if session else None
    return bool(switch(view, server, None) if own is None else own)
