"""`hive inbox`."""

import builtins
import sys

import click

from hived.api.crew import AttachAgent
from hived.api.inbox import InboxItem, MarkRead, ReadInbox, SetInboxAlerts
from hived.base.wording import local_time
from hived.cli.approvals import approve
from hived.cli.options import json_option, workspace
from hived.cli.output import emit, label_quotes, note, say
from hived.cli.queue import review
from hived.cli.sessions import enter


@click.command()
@click.option("--all", "everything", is_flag=True, help="What you have read, too.")
@click.option(
    "--wake-agents/--no-wake-agents",
    "on",
    default=None,
    help="Only set whether a waiting agent on this device is told that it has mail.",
)
@json_option
def inbox(everything: bool, on: bool | None, as_json: bool) -> None:
    """List what needs you: prompts, held calls, requests, work to review, stuck todos, and mail."""
    if on is None:
        label_quotes()
        (emit if as_json else _show)(workspace().do(ReadInbox(everything=everything)))
    else:
        outcome = workspace().do(SetInboxAlerts(on=on))
        emit(outcome) if as_json else note(outcome["notes"])


def _show(items: list[InboxItem]) -> None:
    if not items:
        say("Nothing needs you. `hive inbox --all` shows the mail that you have read.")
    for item in items:
        say(" ".join(filter(None, [item["time"] and local_time(item["time"]), item["author"], item["summary"]])))
        for line in item["text"].splitlines():
            say(f"  > {line}")
        if command := item.get("command"):
            say(f"  {command}", colour="cyan")


@click.command("next")
@json_option
@click.pass_context
def next(context: click.Context, as_json: bool) -> None:
    """Open the first thing in the inbox."""
    hive = workspace()
    first = builtins.next(iter(hive.inbox()), None)
    kind, _, id = first["id"].partition(":") if first else ("", "", "")
    if kind in ("prompt", "finished"):
        (emit if as_json else enter)(hive.do(AttachAgent(agent=id)))
    elif as_json:
        emit(first)
    elif first is None:
        say("Nothing needs you.")
    elif kind in ("review", "stuck"):
        context.invoke(review, todo=id)
    elif kind == "approval" and sys.stdin.isatty():
        context.invoke(approve, item=id)
    else:
        label_quotes()
        _show([first])
        hive.do(MarkRead(ids=(first["id"],)))
