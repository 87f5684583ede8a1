"""`hive inbox`."""

import click

from hived.api.inbox import InboxItem, ReadInbox, SetInboxAlerts
from hived.base.wording import local_time
from hived.cli.options import json_option, workspace
from hived.cli.output import emit, label_quotes, note, say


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
    """Read what is new for you: assignments, comments, lost claims, overlaps and handoffs."""
    if on is None:
        label_quotes()
        (emit if as_json else _show)(workspace().do(ReadInbox(everything=everything)))
    else:
        outcome = workspace().do(SetInboxAlerts(on=on))
        emit(outcome) if as_json else note(outcome["notes"])


def _show(items: list[InboxItem]) -> None:
    if not items:
        say("Nothing is new. `hive inbox --all` shows what you have read.")
    for item in items:
        say(" ".join(filter(None, [item["time"] and local_time(item["time"]), item["author"], item["summary"]])))
        for line in item["text"].splitlines():
            say(f"  > {line}")
