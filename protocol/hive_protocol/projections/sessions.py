"""Sessions. Each event holds the whole record, under a key that only its device can write."""

from typing import Literal

from msgspec import Struct

from hive_protocol.events import Key, Name, Setting
from hive_protocol.registers import View, Write

Strategy = Literal["full", "worktree", "here"]
SessionState = Literal["active", "recycled", "deleted", "corrupted"]


class Session(Struct, frozen=True, omit_defaults=True):
    id: Name
    name: Name
    remote: str
    """This holds no credentials."""
    strategy: Strategy
    branch: str = ""
    started_ms: int = 0


class SessionEvent(Setting):
    session: Session

    table = "sessions"

    @property
    def state(self) -> SessionState:
        return "active"

    def key(self, author: bytes) -> Key:
        return (self.session.id, author)

    def subject(self) -> str:
        return f"the session {self.session.name}"

    def describe(self) -> str:
        return f"{self.kind.partition('.')[2]} the session {self.session.name} ({self.session.id})"


class SessionCreated(SessionEvent, tag="session.created"):
    pass


class SessionRestored(SessionEvent, tag="session.restored"):
    pass


class SessionRenamed(SessionEvent, tag="session.renamed"):
    def describe(self) -> str:
        return f"renamed the session {self.session.id} to {self.session.name}"


class SessionSwitched(SessionEvent, tag="session.switched"):
    def describe(self) -> str:
        return f"switched the session {self.session.name} to {self.session.branch or 'a detached HEAD'}"


class SessionRecycled(SessionEvent, tag="session.recycled"):
    @property
    def state(self) -> SessionState:
        return "recycled"


class SessionDeleted(SessionEvent, tag="session.deleted"):
    @property
    def state(self) -> SessionState:
        return "deleted"


class SessionCorrupted(SessionEvent, tag="session.corrupted"):
    reason: str

    @property
    def state(self) -> SessionState:
        return "corrupted"

    def describe(self) -> str:
        return f"found the session {self.session.name} corrupted: {self.reason}"


class CheckResult(Struct, frozen=True):
    command: str
    exit: int
    duration_ms: int


class SessionLanded(Setting, tag="session.landed"):
    """A landing has a register of its own, so that a device which cannot read it still follows the session."""

    session: Name
    name: Name
    branch: str
    """The one that it was pushed to."""
    commit: Name
    checks: tuple[CheckResult, ...] = ()
    for_review: bool = False
    """That branch is its own, and not the base."""

    table = "landings"

    def key(self, author: bytes) -> Key:
        return (self.session, self.commit, author)

    def subject(self) -> str:
        return f"the landing of {self.name}"

    def describe(self) -> str:
        verb = f"pushed the session {self.name} for review" if self.for_review else f"landed the session {self.name}"
        return f"{verb} on {self.branch} as {self.commit[:10]} (checks passed: {len(self.checks)})"


class SessionEdited(Setting, tag="session.edited"):
    """The names of the files in which a session differs from its base."""

    session: Name
    repository: str
    paths: tuple[str, ...] = ()
    source: str = ""
    """The session whose work it started from, and so does not overlap with."""

    table = "session paths"

    def key(self, author: bytes) -> Key:
        return (self.session, author)

    def subject(self) -> str:
        return f"the changed files of the session {self.session}"

    def describe(self) -> str:
        return f"listed {self.subject()} ({len(self.paths)})"


KINDS = (
    SessionEdited,
    SessionLanded,
    SessionCreated,
    SessionRestored,
    SessionRenamed,
    SessionSwitched,
    SessionRecycled,
    SessionDeleted,
    SessionCorrupted,
)


def latest(view: View, id: str, device: bytes) -> Write[SessionEvent] | None:
    return next(iter(view.live(SessionEvent.table, (id, device))), None)


def everyones(view: View) -> list[Write[SessionEvent]]:
    return [write for key in view.registers(SessionEvent.table) if (write := latest(view, *key))]
