"""`hive todo`."""

import click

from hived.api.todos import AddTodo, ListTodos, ShowTodo, Todo, TodoStatus, UpdateTodo
from hived.cli.options import reporting, workspace
from hived.cli.output import say, say_block, table
from hived.core.wording import local_time


@click.group()
def todo() -> None:
    """Share todos with teammates and agents."""


def _show(one: Todo) -> None:
    marks = ", ".join(filter(None, [one["status"], one["assignee"], "archived" * one["archived"]]))
    say(f"{one['id']}  {one['title']} ({marks})")
    if one["body"]:
        say_block(one["body"])
    for comment in one["comments"]:
        say(f"  {local_time(comment['time'])} {comment['author']}: {comment['text']}")


@todo.command()
@click.argument("title")
@click.option("--body", default="", help="The details.")
@click.option("--assignee", default="", metavar="NAME", help="A member or an agent.")
@reporting(_show)
def add(title: str, body: str, assignee: str) -> Todo:
    """Add a todo."""
    return workspace().do(AddTodo(title=title, body=body, assignee=assignee))


def _show_all(todos: list[Todo]) -> None:
    rows = ((t["id"], "archived" if t["archived"] else t["status"], t["assignee"], t["title"]) for t in todos)
    table(["id", "status", "assignee", "title"], rows, "No todos: `hive todo add TITLE` adds one.")


@todo.command("list")
@click.option("--all", "everything", is_flag=True, help="Done and archived ones too.")
@reporting(_show_all)
def list_todos(everything: bool) -> list[Todo]:
    """List this project's todos."""
    return workspace().do(ListTodos(everything=everything))


@todo.command()
@click.argument("id")
@reporting(_show)
def show(id: str) -> Todo:
    """Show a todo with its comments."""
    return workspace().do(ShowTodo(id=id))


@todo.command()
@click.argument("id")
@click.option("--title", help="A new title.")
@click.option("--body", help="New details.")
@click.option("--assignee", metavar="NAME", help="A member or an agent.")
@click.option("--status", type=click.Choice(["open", "doing", "done"], case_sensitive=False))
@click.option("--comment", metavar="TEXT", help="Add a comment.")
@click.option("--archive/--unarchive", "archived", default=None, help="Hide it, or show it again.")
@reporting(_show)
def update(
    id: str,
    title: str | None,
    body: str | None,
    assignee: str | None,
    status: TodoStatus | None,
    comment: str | None,
    archived: bool | None,
) -> Todo:
    """Edit, comment on or archive a todo."""
    return workspace().do(
        UpdateTodo(id=id, title=title, body=body, assignee=assignee, status=status, comment=comment, archived=archived)
    )


@todo.command()
@click.argument("id")
@reporting(_show)
def done(id: str) -> Todo:
    """Complete a todo."""
    return workspace().do(UpdateTodo(id=id, status="done"))
