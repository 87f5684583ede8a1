"""Todos. Each field and each comment is a register of its own, so edits made apart all survive."""

from hive_protocol.events import Key, Name, Setting
from hive_protocol.registers import View, Write

FIELDS = ("title", "body", "status", "assignee", "archived")


class TodoCreated(Setting, tag="todo.created"):
    todo: Name
    title: str
    project: str = ""
    """The repository's remote, or else its first commit. Empty for a todo of every project."""

    table = "todos"

    def key(self, author: bytes) -> Key:
        return (self.todo,)

    def subject(self) -> str:
        return f"the todo {self.todo}"

    def describe(self) -> str:
        return f"added the todo {self.todo}: {self.title}"


class TodoField(Setting):
    todo: Name
    field: Name
    value: str | bool

    table = "todo fields"

    def key(self, author: bytes) -> Key:
        return (self.todo, self.field)

    def subject(self) -> str:
        return f"the {self.field} of the todo {self.todo}"

    def describe(self) -> str:
        return f"{self.kind.partition('.')[2]} the todo {self.todo}"


class TodoUpdated(TodoField, tag="todo.updated"):
    def describe(self) -> str:
        return f"set {self.subject()} to {str(self.value)[:80] or 'nothing'}"


class TodoCompleted(TodoField, tag="todo.completed"):
    pass


class TodoArchived(TodoField, tag="todo.archived"):
    pass


class TodoCommented(Setting, tag="todo.commented"):
    todo: Name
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


def creation(view: View, todo: str) -> Write[TodoCreated] | None:
    return next(iter(view.live(TodoCreated.table, (todo,))), None)


def fields(view: View, todo: str) -> dict[str, str | bool]:
    """Those that were written since its creation."""
    return {name: write.event.value for name in FIELDS for write in view.live(TodoField.table, (todo, name))[:1]}


def comments(view: View) -> dict[str, list[Write[TodoCommented]]]:
    """For each todo, in causal order."""
    found: dict[str, list[Write[TodoCommented]]] = {}
    writes = (write for key in view.registers(TodoCommented.table) for write in view.live(TodoCommented.table, key))
    for write in sorted(writes, key=lambda write: (write.depth, write.id)):
        found.setdefault(write.event.todo, []).append(write)
    return found
