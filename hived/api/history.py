"""Reading the log back, undoing, backups and verification."""

from typing import Annotated, Any, Literal, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

PAGE_EVENTS = 1000
LONGEST_WAIT_S = 60


class Entry(TypedDict):
    position: int
    cursor: str
    id: str
    kind: str
    author: str
    device: str
    time: str
    data: dict[str, Any]
    void: bool
    summary: str


class EntryPage(TypedDict):
    events: list[Entry]
    cursor: str
    more: bool


class Change(TypedDict):
    """One write to a setting."""

    id: str
    author: str
    time: str
    summary: str


class Conflict(TypedDict):
    subject: str
    winner: Change
    losers: list[Change]
    all_hold: bool
    """Whether the losers have their effect too, as the versions of a policy do."""


class Verification(TypedDict):
    ok: bool
    commits: int
    events: int
    problems: list[str]


class Step(Change):
    """A write in the history of a setting."""

    state: Literal["current", "lost", "replaced", "void"]
    replaces: list[str]


class Explanation(TypedDict):
    answer: str
    decided_by: str | None
    history: list[Step]


class Backup(TypedDict):
    path: str
    commits: int


class Restored(TypedDict):
    commits: int
    added: int
    warnings: list[str]


class ReadEvents(Command[EntryPage], name="events", who=Who.ANYONE, typed=("log",)):
    """The next events after a cursor, waiting up to `wait` seconds for the first."""

    since: str | None = None
    last: Annotated[int, Constraint(ge=0)] | None = None
    kinds: tuple[str, ...] = ()
    author: str | None = None
    activity: bool = False
    from_ms: Annotated[int, Constraint(ge=0, le=2**53)] = 0
    wait: Annotated[float, Constraint(ge=0, le=LONGEST_WAIT_S)] = 0
    limit: Annotated[int, Constraint(ge=1, le=PAGE_EVENTS)] = PAGE_EVENTS


class Explain(Command[Explanation], name="why", who=Who.ANYONE):
    server: str
    tool: str | None = None
    session: str | None = None


class ListConflicts(Command[list[Conflict]], name="conflicts", who=Who.ANYONE):
    pass


class UndoEvent(Command[Outcome], name="undo"):
    event: str


class VerifyLog(Command[Verification], name="verify"):
    repair: bool = False


class GetVerifyProgress(Command[int | None], name="verify.progress", who=Who.ANYONE):
    """Ask how many percent the furthest running `hive verify` has done."""


class WriteBackup(Command[Backup], name="backup"):
    path: str
    yes: bool = False


class RestoreBackup(Command[Restored], name="restore"):
    path: str
