"""Todos."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Who

Title = Annotated[str, Constraint(pattern=r"\S", max_length=500)]
TodoStatus = Literal["open", "doing", "done"]
Stage = Literal["queued", "blocked", "working", "checking", "reviewing", "needs-you", "done"]
Priority = Annotated[int, Constraint(ge=0, le=99, description="0 goes first. Default: 2.")]
TodoIds = Annotated[tuple[str, ...], Constraint(max_length=100)]


class Comment(TypedDict):
    author: str
    time: str
    text: str


class HandedWork(TypedDict):
    author: str
    branch: str
    commit: str
    note: str


class PassedCheck(TypedDict):
    command: str
    exit: int
    duration_ms: int


class Todo(TypedDict):
    id: str
    title: str
    body: str
    status: str
    stage: Stage
    reason: str
    """This says why it needs its holder's person, or what it waits for."""
    commit: str | None
    """This and the next five are its receipt."""
    attempts: int
    checks: list[PassedCheck]
    duration_ms: int
    tokens: int
    usd: float | None
    assignee: str
    archived: bool
    project: str
    author: str
    own: bool
    """Whether this device's person wrote all of its text, and no teammate or agent any."""
    comments: list[Comment]
    priority: int
    ready: bool
    claimed_by: str | None
    blocked_by: list[str]
    waiting_for: list[str]
    """Those of its blockers that still hold it up."""
    cycle: list[str]
    handoff: HandedWork | None
    unblocked: list[str]
    """What the command that returns it has made ready."""
    notes: list[str]


class AddTodo(Command[Todo], name="todo.add", who=Who.ANYONE, tool="todo_create"):
    """Add a todo, which the whole team sees."""

    title: Title
    body: str = ""
    assignee: str = ""
    priority: Priority | None = None
    blocked_by: TodoIds = ()


class ImportedPlan(TypedDict):
    added: list[Todo]
    known: list[Todo]
    """These were imported before, and are left as they are."""
    notes: list[str]


class ImportPlan(Command[ImportedPlan], name="todo.import", who=Who.WRITERS):
    content: bytes
    source: str = "the plan"
    assignee: str = ""


class ListTodos(Command[list[Todo]], name="todo.list", who=Who.ANYONE, tool="todo_list", only_reads=True, quotes=True):
    """List this project's todos."""

    everything: Annotated[bool, Constraint(description="Done and archived too.")] = False
    ready: bool = False
    assignee: Annotated[str, Constraint(description="A name, me or nobody.")] | None = None
    offset: Annotated[int, Constraint(ge=0)] = 0


class ShowTodo(Command[Todo], name="todo.show", who=Who.ANYONE):
    id: str


class ClaimNextTodo(Command[Todo | None], name="todo.next", who=Who.WRITERS, tool="todo_next", quotes=True):
    """Claim the best ready todo, so that nobody else takes it. Null if there is none."""


class UpdateTodo(
    Command[Todo],
    name="todo.update",
    who=Who.ANYONE,
    typed=("todo update", "todo done"),
    tool="todo_update",
    quotes=True,
):
    """Edit, complete, comment on or archive a todo. The status open gives up a claim."""

    id: str
    title: Title | None = None
    body: str | None = None
    assignee: str | None = None
    status: TodoStatus | None = None
    comment: Annotated[str, Constraint(description="@name reaches an inbox.")] | None = None
    archived: bool | None = None
    priority: Priority | None = None
    blocked_by: TodoIds = ()
    not_blocked_by: TodoIds = ()
