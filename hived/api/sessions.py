"""Sessions."""

from typing import Literal, TypedDict

from hived.api.agents import AgentReport, Attachment
from hived.api.command import Command, Outcome, Who


class SessionReport(TypedDict):
    id: str
    name: str
    state: Literal["active", "recycled", "deleted", "corrupted"]
    path: str | None
    remote: str
    strategy: Literal["full", "worktree", "here"]
    owner: str
    tmux_session: str | None
    branch: str
    port: int | None
    mine: bool
    stale: bool
    orphaned: bool
    rescued: bool
    agents: list[AgentReport]
    notes: list[str]


class NewSession(Command[SessionReport], name="session.new"):
    name: str
    remote: str | None = None
    base: str | None = None
    prompt: str = ""
    here: bool = False


class GetSessionProgress(Command[str], name="session.progress", who=Who.ANYONE):
    name: str


class AttachSession(Command[Attachment], name="session.attach"):
    """Build its tmux session again if that has gone."""

    session: str


class RenameSession(Command[SessionReport], name="session.rename"):
    session: str
    name: str


class ListSessions(Command[list[SessionReport]], name="session.list", who=Who.ANYONE):
    deleted: bool = False
    fresh: bool = True


class RecycleSession(Command[SessionReport], name="session.recycle"):
    session: str
    force: bool = False


class DeleteSession(Command[SessionReport], name="session.delete"):
    session: str
    force: bool = False


class RestoreSession(Command[SessionReport], name="session.restore"):
    session: str


class PruneSessions(Command[Outcome], name="session.prune"):
    """Delete the recycled and corrupted sessions that hold no work."""

    rescues: bool = False
    yes: bool = False
