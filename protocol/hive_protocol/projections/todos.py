"""Todos. Each field and each comment is a register of its own, so edits made apart all survive."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hive_protocol.events import Key, Name, Setting
from hive_protocol.projections.calls import Count
from hive_protocol.projections.sessions import CheckResult

DEFAULT_PRIORITY = 2
HeldStage = Literal["working", "checking", "reviewing", "needs-you"]
Ending = Literal["done", "freed", "ended", "lost"]
"""A claim ends as its holder finishes or frees the todo, as its session or agent ends, or as someone overrules it."""


class TodoEvent(Setting):
    """The key of its register begins with its todo."""

    todo: Name


class TodoCreated(TodoEvent, tag="todo.created"):
    title: str
    project: str = ""
    """The repository's remote, or else its first commit. Empty for a todo of every project."""
    agent: str = ""

    table = "todos"

    def key(self, author: bytes) -> Key:
        return (self.todo,)

    def subject(self) -> str:
        return f"the todo {self.todo}"

    def describe(self) -> str:
        return f"added the todo {self.todo}: {self.title}"


class TodoField(TodoEvent):
    field: Name
    value: str | bool
    agent: str = ""

    table = "todo fields"

    def key(self, author: bytes) -> Key:
        return (self.todo, self.field)

    def subject(self) -> str:
        return f"the {self.field} of the todo {self.todo}"

    def meaning(self) -> object:
        return self.value

    def describe(self) -> str:
        return f"{self.kind.partition('.')[2]} the todo {self.todo}"


class TodoUpdated(TodoField, tag="todo.updated"):
    def describe(self) -> str:
        return f"set {self.subject()} to {str(self.value)[:80] or 'nothing'}"


class TodoCompleted(TodoField, tag="todo.completed"):
    pass


class TodoArchived(TodoField, tag="todo.archived"):
    pass


class TodoCommented(TodoEvent, tag="todo.commented"):
    comment: Name
    text: str
    agent: str = ""

    table = "todo comments"

    def key(self, author: bytes) -> Key:
        return (self.todo, self.comment, author)

    def subject(self) -> str:
        return f"a comment on the todo {self.todo}"

    def describe(self) -> str:
        return f"commented on the todo {self.todo}: {self.text[:80]}"


class TodoRanked(TodoEvent, tag="todo.ranked"):
    priority: Annotated[int, Meta(ge=0, le=99)]
    """The lowest is taken first."""

    table = "todo priorities"

    def key(self, author: bytes) -> Key:
        return (self.todo,)

    def subject(self) -> str:
        return f"the priority of the todo {self.todo}"

    def describe(self) -> str:
        return f"set {self.subject()} to {self.priority}"


class TodoBlocked(TodoEvent, tag="todo.blocked"):
    by: Name
    on: bool

    table = "todo blockers"

    def key(self, author: bytes) -> Key:
        return (self.todo, self.by)

    def precedence(self) -> int:
        return self.on

    def subject(self) -> str:
        return f"whether the todo {self.todo} waits for {self.by}"

    def describe(self) -> str:
        return f"made the todo {self.todo} {'wait' if self.on else 'no longer wait'} for {self.by}"


class Holder(Struct, frozen=True, omit_defaults=True):
    """Who on a device has a claim. With no field, it is that device's owner."""

    agent: str = ""
    session: str = ""
    name: str = ""


class ClaimEvent(TodoEvent):
    """Each device has a register for its claim on a todo, so claims made apart are all kept until one is released."""

    holder: Holder

    table = "todo claims"

    def subject(self) -> str:
        return f"a claim on the todo {self.todo}"


class TodoClaimed(ClaimEvent, tag="todo.claimed"):
    tentative: bool = False
    """Its author is still finding out whether anyone else has claimed it, and has not begun."""

    def key(self, author: bytes) -> Key:
        return (self.todo, author)

    def precedence(self) -> int:
        return 1  # a release that had not seen this claim is about an older one

    def describe(self) -> str:
        return f"{'asked for' if self.tentative else 'claimed'} the todo {self.todo}" + (
            f" for {self.holder.name}" if self.holder.name else ""
        )


class TodoReleased(ClaimEvent, tag="todo.released"):
    device: bytes
    why: Ending
    to: bytes | None = None
    """The device that it was lost to, if that is not this event's author."""

    def key(self, author: bytes) -> Key:
        return (self.todo, self.device)

    def meaning(self) -> object:
        return self.kind

    def describe(self) -> str:
        return f"released {self.subject()} ({self.why})"


class TodoHanded(TodoEvent, tag="todo.handed"):
    """Work that was pushed for someone else to continue."""

    session: Name
    branch: Name
    commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
    base: str = ""
    """The branch that it is to land on. Empty for the remote's default."""
    note: str = ""

    table = "todo handoffs"

    def key(self, author: bytes) -> Key:
        return (self.todo,)

    def subject(self) -> str:
        return f"the handoff of the todo {self.todo}"

    def describe(self) -> str:
        return f"handed off the todo {self.todo}, with {self.commit[:10]} on {self.branch}"


class TodoStaged(TodoEvent, tag="todo.staged"):
    """How far the holder of a claim has come. The figures cover all of its attempts."""

    stage: HeldStage
    reason: str = ""
    """These are hive's own words, and never an agent's or a check's."""
    attempts: Count = 0
    duration_ms: Count = 0
    tokens: Count = 0
    microdollars: Count | None = None

    table = "todo stages"

    def key(self, author: bytes) -> Key:
        return (self.todo, author)

    def subject(self) -> str:
        return f"the stage of the todo {self.todo}"

    def describe(self) -> str:
        return f"moved the todo {self.todo} to {self.stage}" + (f": {self.reason}" if self.reason else "")


class TodoLanded(TodoEvent, tag="todo.landed"):
    commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
    checks: tuple[CheckResult, ...] = ()

    table = "todo landings"

    def key(self, author: bytes) -> Key:
        return (self.todo, self.commit)

    def subject(self) -> str:
        return f"the landing of the todo {self.todo}"

    def describe(self) -> str:
        return f"landed the todo {self.todo} as {self.commit[:10]}"


KINDS: tuple[type[TodoEvent], ...] = (
    TodoCreated,
    TodoUpdated,
    TodoCompleted,
    TodoArchived,
    TodoCommented,
    TodoRanked,
    TodoBlocked,
    TodoClaimed,
    TodoReleased,
    TodoHanded,
    TodoStaged,
    TodoLanded,
)
