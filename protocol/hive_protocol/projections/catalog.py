"""The team's MCP servers: what each one is, and whether it is on."""

import shlex
from collections.abc import Collection
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from hive_protocol import codec
from hive_protocol.events import Key, Name, Ref, Setting
from hive_protocol.registers import View, Write

SERVER_ID = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"
ServerId = Annotated[str, Meta(pattern=SERVER_ID)]
Authors = Collection[bytes] | None
"""The only devices whose definitions and enables count, under a policy that leaves servers to admins."""
Transport = Literal["stdio", "http", "sse"]
_NO_FOLDER = "/dev/null/upgrade-hive-to-run-this-in-its-sandbox/"


class OAuthClient(Struct, frozen=True, omit_defaults=True):
    """A client registered with the server's provider beforehand, and the scopes to ask for."""

    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()
    redirect_uri: str | None = None


class Sandbox(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a local server gets beyond its caller's folder and a cache of its own."""

    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()

    def within(self, other: "Sandbox | None") -> "Sandbox":
        """The part of this sandbox that the other allows too. None allows everything."""
        if other is None:
            return self
        write = tuple(path for path in self.write if path in other.write)
        # Each folder that is named has its hooks guarded, so to leave out an inner one is to widen.
        outer = tuple(f"{path.rstrip('/')}/" for path in write)
        inner = (p for p in other.write if p not in write and (p.startswith(outer) or ("." in write and _is_below(p))))
        return Sandbox(
            (*write, *inner),
            tuple(path for path in self.read if path in other.read + other.write),
            tuple(host for host in self.hosts if host in other.hosts),
        )


def _is_below(path: str) -> bool:
    return not path.startswith(("/", "~", "$", ".."))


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
    sandbox: Sandbox | None = None

    def fingerprint(self) -> str:
        return sha256(codec.canonical(codec.unshaped(self))).hexdigest()

    def version(self) -> bytes:
        """The same for definitions that differ only in their sandbox."""
        return bytes.fromhex(replace(self, sandbox=None).fingerprint())[:16]

    def narrowed_to(self, other: "Definition") -> "Definition":
        """This definition, without any access that the other's sandbox lacks."""
        return replace(self, sandbox=other.sandbox.within(self.sandbox)) if other.sandbox else self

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
    stored: Definition = field(name="definition")
    """Release 1 would skip a sandbox, so a definition with one is stored with a `cwd` in which nothing can start."""
    follows: tuple[bytes, ...] = ()
    """The earlier versions that a device keeps running until it has approved this one."""
    tools: bytes = b""
    """What its author saw this version offer, to be approved along with it."""

    exact = ("stored",)

    def __post_init__(self) -> None:
        if self.stored.sandbox and not (cwd := self.stored.cwd or "").startswith(_NO_FOLDER):
            self.stored = replace(self.stored, cwd=_NO_FOLDER + cwd)

    @property
    def definition(self) -> Definition:
        if self.stored.sandbox is None:
            return self.stored
        return replace(self.stored, cwd=(self.stored.cwd or "").removeprefix(_NO_FOLDER) or None)

    def meaning(self) -> object:
        return self.stored

    def blank(self) -> Setting:
        return McpRemoved(self.server)

    def describe(self) -> str:
        where = ", in a sandbox" if self.stored.sandbox else ""
        return f"{'changed' if self.follows else 'installed'} {self.server} ({self.stored.target()}){where}"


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

    def restricts(self) -> bool:
        return True

    def describe(self) -> str:
        return f"disabled {self.server}{in_session(self.session)}"


class McpSwitched(Setting, tag="mcp.switched"):
    """A switch for one repository has a kind of its own, which an older peer cannot take for the whole workspace's."""

    server: Name
    project: Name
    on: bool | None
    install: Ref | None = None
    table = "project switches"

    def key(self, author: bytes) -> Key:
        return (self.server, self.project)

    def subject(self) -> str:
        return f"whether {self.server} is enabled in {self.project}"

    def restricts(self) -> bool:
        return self.on is not True

    def precedence(self) -> int:
        return (True, None, False).index(self.on)

    def meaning(self) -> object:
        return self.on

    def blank(self) -> Setting:
        return McpSwitched(self.server, self.project, None)

    def describe(self) -> str:
        return f"{('enabled', 'unset', 'disabled')[self.precedence()]} {self.server} in {self.project}"


def in_session(session: str | None) -> str:
    return f" in session {session}" if session else ""


def installation(view: View, server: str) -> Write[McpInstalled] | None:
    """The write that defines a server. A removal wins over a concurrent edit."""
    writes = view.live(McpInstalled.table, (server,))
    return writes[0] if writes and isinstance(writes[0].event, McpInstalled) else None


def definition(view: View, write: Write[McpInstalled]) -> Definition:
    """That of the winning write, inside the sandbox of each one that was made meanwhile."""
    found = write.event.definition
    for rival in view.live(McpInstalled.table, (write.event.server,))[1:] if found.transport == "stdio" else ():
        found = found.narrowed_to(rival.event.definition)
    return found


def installations(view: View) -> list[Write[McpInstalled]]:
    found = (installation(view, server) for (server,) in sorted(view.registers(McpInstalled.table)))
    return [write for write in found if write]


def switch(view: View, server: str, session: str | None, authors: Authors = None) -> bool | None:
    """What one scope says about a server, or None if it says nothing about today's definition."""
    writes = view.live(McpEnabled.table, (server, session))
    if writes and isinstance(writes[0].event, McpDisabled):
        return False
    return _enables(view, server, writes, authors) or None


def project_switch(view: View, server: str, project: str, authors: Authors = None) -> bool | None:
    writes = view.live(McpSwitched.table, (server, project))
    if not writes:
        return None
    # Anyone's write replaces an admin's disable, and must not turn the server on by that.
    if writes[0].event.on is False or (authors is not None and not any(w.author in authors for w in writes)):
        return False
    return (writes[0].event.on and _enables(view, server, writes, authors)) or None


def defining(view: View, server: str, authors: Authors = None) -> list[Write[McpInstalled]]:
    """The writes of today's definition. Teammates who install the same one while apart have installed one thing."""
    installed = installation(view, server)
    writes = view.live(McpInstalled.table, (server,)) if installed else []
    return [
        w
        for w in writes
        if w.event.definition == writes[0].event.definition and (authors is None or w.author in authors)
    ]


def _enables(view: View, server: str, writes: list[Write[Any]], authors: Authors) -> bool:
    installs = {write.id for write in defining(view, server, authors)}
    counting = (write for write in writes if write.event.install and (authors is None or write.author in authors))
    return any(write.resolve(write.event.install) in installs for write in counting)


def is_enabled(view: View, server: str, session: str | None = None, project: str = "", authors: Authors = None) -> bool:
    """The narrowest scope that says anything decides."""
    own = switch(view, server, session, authors) if session else None
    if own is None and project:
        own = project_switch(view, server, project, authors)
    return bool(switch(view, server, None, authors) if own is None else own)


def is_enabled_anywhere(view: View, server: str) -> bool:
    """Whether a server is enabled for the whole team, or in some project."""
    projects = (project for id, project in view.registers(McpSwitched.table) if id == server)
    return any(is_enabled(view, server, None, project) for project in ("", *projects))
