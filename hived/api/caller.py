"""Who gives a command, as the daemon has identified them."""

from dataclasses import dataclass
from pathlib import Path

from hived.api.environment import Environment
from hived.api.errors import HiveError


@dataclass(frozen=True)
class CallingAgent:
    """An agent as a caller. One that hive did not start has no id, and counts as a lead."""

    id: str = ""
    name: str = "an agent"
    depth: int = 0
    read_only: bool = False
    profile: str | None = None
    harness: str | None = None
    is_locked: bool = False
    """Whether this agent may act only inside its own project, as a spawned worker may."""
    is_unattended: bool = False
    """Whether the runner started it, so that nobody watches."""


@dataclass(frozen=True)
class Caller:
    project: Path | None = None
    """The checkout that the command was given in, or that its session came from. A hub has none."""
    session: str | None = None
    clone: Path | None = None
    agent: CallingAgent | None = None
    """None for a person."""
    environment: Environment | None = None
    """None when the daemon acts by itself."""
    repository: str = ""
    """Set if its session is of another repository than its project."""
    outer_sessions: tuple[str, ...] = ()
    """These are the sessions of the agents above a worker that has its own. Their limits bind it too."""

    conversation: str = ""
    """This tells one conversation of an agent's from another, for a grant that is only for one."""
    elsewhere: Path | None = None
    """This is where an agent works that is in none of the workspace's projects."""

    @property
    def folder(self) -> Path | None:
        """Where the caller works."""
        return self.clone or self.project or self.elsewhere

    def require_project(self) -> Path:
        if self.project is None:
            raise HiveError("this needs a checkout", "run it in a folder where `hive link` was run")
        return self.project
