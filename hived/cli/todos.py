"""`hive todo`."""

import sys
from typing import TypedDict, Unpack

import click

from hived.api.queue import ShowOwnReceipt
from hived.api.todos import (
    AddTodo,
    ClaimNextTodo,
    ImportedPlan,
    ImportPlan,
    ListTodos,
    ShowTodo,
    Todo,
    TodoStatus,
    UpdateTodo,
)
from hived.base.phrases import todo_state
from hived.base.wording import abridged, counted, local_time
from hived.cli.options import completing, json_option, reporting, workspace
from hived.cli.output import emit, label_quotes, note, say, say_block, table

complete_todo = completing(ListTodos(), lambda one: one["id"])
_id = click.argument("id", shell_complete=complete_todo)
_priority = click.option("--priority", type=click.IntRange(0, 99), metavar="N", help="0 goes first. Default: 2.")


def _ids(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(id for value in values for id in value.replace(",", " ").split())


_blocked_by = click.option(
    "--blocked-by", multiple=True, metavar="ID", callback=_ids, shell_complete=complete_todo, help="Wait for this one."
)


@click.group()
def todo() -> None:
    """Share a queue of work with teammates and agents."""
    label_quotes()


def _receipt(one: Todo) -> str:
    parts = [
        f"Landed as {one['commit'][:10]}" if one["commit"] else "",
        counted(one["attempts"], "attempt"),
        f"{one['duration_ms'] / 1000:,.0f} s" if one["duration_ms"] else "",
        counted(one["tokens"], "token") if one["tokens"] else "",
        "" if one["usd"] is None else f"about ${one['usd']:,.2f}",
    ]
    return f"{', '.join(filter(None, parts))}."


def show_todo(one: Todo) -> None:
    marks = [todo_state(one), f"priority {one.get('priority', 2)}", one["assignee"] and f"for {one['assignee']}"]
    say(f"{one['id']}  {one['title']} ({', '.join(filter(None, marks))})")
    if one["reason"]:
        say(f"  {one['reason'][0].upper()}{one['reason'][1:]}.")
    if one["attempts"]:
        say(f"  {_receipt(one)}")
    for check in one["checks"]:
        say(f"  `{check['command']}` passed in {check['duration_ms'] / 1000:.1f} s.")
    if one["body"]:
        say_block(one["body"])
    if handoff := one["handoff"]:
        say_block(f"  {handoff['author']} handed it off on {handoff['branch']}. {handoff['note']}".rstrip())
    for comment in one["comments"]:
        say(f"  {local_time(comment['time'])} {comment['author']}: {comment['text']}")
    note(one["notes"])


@todo.command()
@click.argument("title")
@click.option("--body", default="", help="The details.")
@click.option("--assignee", default="", metavar="NAME", help="A member, an agent, or me.")
@_priority
@_blocked_by
@reporting(show_todo)
def add(title: str, body: str, assignee: str, priority: int | None, blocked_by: tuple[str, ...]) -> Todo:
    """Add a todo."""
    return workspace().do(AddTodo(title=title, body=body, assignee=assignee, priority=priority, blocked_by=blocked_by))


def _show_all(todos: list[Todo]) -> None:
    rows = ((t["id"], t["priority"], todo_state(t), t["assignee"], t["title"]) for t in todos)
    table(["id", "priority", "stage", "assignee", "title"], rows, "No such todos. `hive todo add TITLE` adds one.")


@todo.command("list")
@click.option("--all", "everything", is_flag=True, help="Done and archived ones too.")
@click.option("--ready", is_flag=True, help="Only those that are open, unclaimed and wait for nothing.")
@click.option("--assignee", metavar="NAME", help="Only those of a member, an agent, me or nobody.")
@reporting(_show_all)
def list_todos(everything: bool, ready: bool, assignee: str | None) -> list[Todo]:
    """List this project's todos, by priority."""
    return workspace().do(ListTodos(everything=everything, ready=ready, assignee=assignee))


@todo.command("next")
@reporting[Todo | None](lambda one: show_todo(one) if one else say("No todo is ready for you."))
def claim_next() -> Todo | None:
    """Claim the best ready todo that is yours or nobody's."""
    return workspace().do(ClaimNextTodo())


@todo.command()
@_id
@json_option
def show(id: str, as_json: bool) -> None:
    """Show a todo with its comments and its receipt."""
    hive = workspace()
    one, own = hive.do(ShowTodo(id=id)), hive.do(ShowOwnReceipt(todo=id))
    if as_json:
        return emit({**one, **own})
    show_todo(one)
    for command in own["commands"]:
        say(f"  $ {abridged(command)}")
    for line in own["reply"].splitlines():
        say(f"  > {line}")
    return None


def _imported(plan: ImportedPlan) -> None:
    if plan["added"]:
        _show_all(plan["added"])
    known = f"; {len(plan['known'])} had been imported before" if plan["known"] else ""
    say(f"Added {counted(len(plan['added']), 'todo')}{known}.")
    note(plan["notes"])


@todo.command("import")
@click.argument("file")
@click.option("--assignee", default="", metavar="NAME", help="A member, an agent, or me.")
@reporting(_imported)
def import_plan(file: str, assignee: str) -> ImportedPlan:
    """Add the items of a Markdown list, or with -, of stdin. A nested item blocks its parent."""
    if file == "-":
        return workspace().do(ImportPlan(content=sys.stdin.buffer.read(2 << 20), assignee=assignee))
    return workspace().import_plan(file, assignee=assignee)


class _Changes(TypedDict):
    title: str | None
    body: str | None
    assignee: str | None
    status: TodoStatus | None
    comment: str | None
    archived: bool | None
    priority: int | None
    blocked_by: tuple[str, ...]
    not_blocked_by: tuple[str, ...]


@todo.command()
@_id
@click.option("--title", help="A new title.")
@click.option("--body", help="New details.")
@click.option("--assignee", metavar="NAME", help="A member, an agent, me or nobody.")
@click.option(
    "--status",
    type=click.Choice(["open", "doing", "done"], case_sensitive=False),
    help="doing claims it, and open ends every claim.",
)
@click.option("--comment", metavar="TEXT", help="Add a comment. @NAME reaches that inbox.")
@click.option("--archive/--unarchive", "archived", default=None, help="Hide it, or show it again.")
@_priority
@_blocked_by
@click.option("--not-blocked-by", multiple=True, metavar="ID", callback=_ids, help="No longer wait for this one.")
@reporting(show_todo)
def update(id: str, **changes: Unpack[_Changes]) -> Todo:
    """Edit, comment on or archive a todo."""
    return workspace().do(UpdateTodo(id=id, **changes))


@todo.command()
@_id
@reporting(show_todo)
def done(id: str) -> Todo:
    """Complete a todo, and show what that unblocks."""
    return workspace().do(UpdateTodo(id=id, status="done"))
