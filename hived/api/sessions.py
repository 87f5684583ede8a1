"""Sessions."""

from typing import Literal, TypedDict

from hived.api.agents import AgentReport, Attachment
from hived.api.command import Command, Outcome, Who
from hived.api.todos import PassedCheck, Todo


class Overlap(TypedDict):
    """The files that a session and another one have both changed."""

    session: str
    name: str
    owner: str
    paths: list[str]
    """The first of the files that both have changed."""
    count: int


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
    started: str | None
    ahead: int | None
    """This and the next three are against its base as last fetched, and known only on its own device."""
    behind: int | None
    added: int | None
    removed: int | None
    port: int | None
    mine: bool
    stale: bool
    orphaned: bool
    rescued: bool
    agents: list[AgentReport]
    overlaps: list[Overlap]
    landing_fault: str
    """This says why its last landing failed, and is known only on its own device."""
    notes: list[str]


class Landing(TypedDict):
    session: SessionReport
    branch: str
    """The one that it was pushed to."""
    commit: str
    checks: list[PassedCheck]
    pull_request: str | None
    notes: list[str]


class NewSession(Command[SessionReport], name="session.new"):
    name: str
    remote: str | None = None
    base: str | None = None
    prompt: str = ""
    here: bool = False
    branch: str | None = None
    harness: str | None = None
    todo: str | None = None
    folder: str | None = None
    """Where in the checkout the person stands."""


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


class ShowSession(Command[SessionReport], name="session.show", who=Who.ANYONE, typed=("session path",)):
    session: str


class MeasureSessions(Command[None], name="session.measure", who=Who.ANYONE):
    """Bring the counts in the sessions' reports up to date."""


class DiffSession(Command[bytes], name="session.diff", who=Who.ANYONE):
    session: str
    stat: bool = False


class LandSession(Command[Landing], name="session.land"):
    session: str
    message: str = ""
    squash: bool = False
    checks: tuple[str, ...] = ()
    pr: bool = False
    fix: bool = False
    base: str | None = None
    keep: bool = False
    yes: bool = False


class HandOffSession(Command[Todo], name="session.handoff"):
    session: str
    to: str
    note: str = ""
    yes: bool = False


class GetLandingProgress(Command[str], name="session.land.progress", who=Who.ANYONE):
    session: str


class ListMergedSessions(Command[list[str]], name="session.merged"):
    """The ids of those here whose commits have all reached their base."""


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
