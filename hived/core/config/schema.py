"""The shape of `config.toml`. Its JSON Schema is generated from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from hived.api.council import CouncilRole
from hived.api.crew import Layout, Placement

Count = Annotated[int, Meta(ge=0, le=1000)]
Seconds = Annotated[int, Meta(ge=1, le=86_400)]
Strategy = Literal["full", "worktree"]
SELF = "SELF"


class Window(Struct, frozen=True):
    """A tmux window of a session. It runs an agent, a command, or else a shell."""

    name: str
    agent: str | None = None
    command: str | None = None


class Rule(Struct, frozen=True):
    """How sessions are made for the remotes that `pattern` matches. The last match wins for each setting."""

    pattern: str = ""
    clone_strategy: Strategy | None = None
    copy: tuple[str, ...] | None = None
    commands: tuple[str, ...] | None = None
    max_recycled: Count | None = None
    windows: tuple[Window, ...] | None = None


class Target(Struct, frozen=True):
    max_depth: Count | None = None


class Spawn(Struct, frozen=True):
    """Which profiles an agent may hold a conversation with, and how deep spawning may nest."""

    max_depth: Count | None = None
    targets: dict[str, Target] = field(default_factory=dict)
    timeout_s: Seconds | None = None


class Profile(Struct, frozen=True):
    """A named way to run an agent."""

    harness: str | None = None
    command: str | None = None
    model: str | None = None
    extra_args: tuple[str, ...] = ()
    read_only: bool = False
    brief: str = ""
    spawn: Spawn = field(default_factory=Spawn)


class Agents(Struct, frozen=True):
    default: str = "claude"
    allow: tuple[str, ...] = ("claude",)
    placement: Placement = "split"
    layout: Layout = "tiled"
    max_live: Count = 16
    max_sessions: Count = 4
    profiles: dict[str, Profile] = field(default_factory=dict)


class Council(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    roles: dict[CouncilRole, str] = field(default_factory=dict)
    check_timeout_s: Seconds = 900


class Audit(Struct, frozen=True):
    calls: Literal["all", "refused", "none"] = "all"


class Overlaps(Struct, frozen=True):
    share: bool = True
    """Whether teammates get the names of the files that sessions have changed."""


class WorkSandbox(Struct, frozen=True):
    """What the runner's agents and checks may touch, besides their clone."""

    hosts: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


class Config(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    check_timeout_s: Seconds | None = None
    mcp_servers: tuple[dict[str, Any], ...] = ()
    rules: tuple[Rule, ...] = ()
    agents: Agents = field(default_factory=Agents)
    spawn: Spawn = field(default_factory=Spawn)
    council: Council = field(default_factory=Council)
    sandbox: WorkSandbox = field(default_factory=WorkSandbox)
    audit: Audit = field(default_factory=Audit)
    overlaps: Overlaps = field(default_factory=Overlaps)

    @property
    def all_checks(self) -> tuple[str, ...]:
        """The project's checks, with any that are listed under `[council]`."""
        return tuple(dict.fromkeys(self.checks + self.council.checks))

    @property
    def check_limit_s(self) -> int:
        return self.check_timeout_s or self.council.check_timeout_s
