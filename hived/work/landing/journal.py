"""What a landing saves before each step, so that the next start can finish or undo it."""

from msgspec import Struct

from hive_protocol.projections.sessions import SessionLanded
from hive_protocol.projections.todos import TodoHanded


class Destination(Struct, frozen=True):
    source: str
    """This is a remote's name, or the path of the checkout or of another clone."""
    branch: str

    @property
    def is_local(self) -> bool:
        return self.source.startswith("/")


class Checking(Struct, frozen=True):
    """The clone as the checks found it. Whatever differs from this afterwards is theirs."""

    head: str
    untracked: list[str]
    ignored: list[str]


class Handing(Struct, frozen=True):
    event: TodoHanded
    member: str
    project: str


class Arrival(Struct, frozen=True):
    """What is to be recorded once a commit is at its destination."""

    commit: str
    destination: Destination
    landed: SessionLanded | None = None
    handing: Handing | None = None
    completes_todos: bool = False
    recycles: bool = False


class PendingLanding(Struct, frozen=True):
    branch: str
    is_committed: bool = False
    """Whether all the work is on that branch, so that the clone may be put back on it by force."""
    checking: Checking | None = None
    arrival: Arrival | None = None
    """This is set from just before the push, which may or may not have gone through."""
