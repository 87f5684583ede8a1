"""Todos."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Who

Title = Annotated[str, Constraint(pattern=r"\S", max_length=500)]
TodoStatus = Literal["open", "doing", "done"]


class Comment(TypedDict):
    author: str
    time: str
    text: str


class Todo(TypedDict):
    id: str
    title: str
    body: str
    status: str
    assignee: str
    archived: bool
    project: str
    author: str
    comments: list[Comment]


class AddTodo(Command[Todo], name="todo.add", who=Who.ANYONE, tool="todo_create"):
    """Add a todo, which the whole team sees."""

    title: Title
    body: str = ""
    assignee: str = ""


class ListTodos(Command[list[Todo]], name="todo.list", who=Who.ANYONE, tool="todo_list", only_reads=True):
    """List this project's todos."""

    everything: Annotated[bool, Constraint(description="Done and archived too.")] = False


class ShowTodo(Command[Todo], name="todo.show", who=Who.ANYONE):
    id: str


class UpdateTodo(Command[Todo], name="todo.update", who=Who.ANYONE, tool="todo_update"):
    """Edit, complete, comment on or archive a todo."""

    id: str
    title: Title | None = None
    body: str | None = None
    assignee: str | None = None
    status: TodoStatus | None = None
    comment: str | None = None
    archived: bool | None = None
