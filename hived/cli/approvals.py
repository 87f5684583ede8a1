"""`hive approvals`, `approve` and `reject`."""

import sys
from collections.abc import Iterator

import click

from hived.api.approvals import Approval, ListApprovals, ShowApproval
from hived.api.command import Outcome
from hived.cli.options import ask_for_values, completing, reporting, workspace, yes_option
from hived.cli.output import note, say, say_block, table
from hived.client import ConfirmationError, HiveError
from hived.client.blocking import Hive

_complete_item = completing(ListApprovals(), lambda approval: approval["item"])


@click.command()
@reporting[list[Approval]](
    lambda rows: table(["item", "what"], ((r["item"], r["summary"]) for r in rows), "Nothing waits for approval.")
)
def approvals() -> list[Approval]:
    """List what waits for approval on this device."""
    return workspace().approvals()


def _show(outcomes: dict[str, Outcome]) -> None:
    if not outcomes:
        say("Nothing was approved.")
    for item, outcome in outcomes.items():
        say(f"Approved {item}.")
        note(outcome["notes"])


@click.command()
@click.argument("item", shell_complete=_complete_item, required=False)
@click.option("--for", "duration", metavar="TIME", help="For a call or a request: such as 1h, or session.")
@yes_option
@reporting(_show)
def approve(item: str | None, duration: str | None, yes: bool) -> dict[str, Outcome]:
    """Show what waits, and approve it. Without ITEM, go through everything."""
    hive, outcomes = workspace(), {}
    for waiting in [hive.do(ShowApproval(item=item))] if item else each_waiting(hive):
        if outcome := approve_one(hive, waiting, yes=yes, duration=duration):
            outcomes[waiting["item"]] = outcome
        elif item:
            raise HiveError("nothing was changed", f"`hive reject {item}` stops the asking")
    return outcomes


def each_waiting(hive: Hive) -> Iterator[Approval]:
    """What waits now, each as it stands when its turn comes: approving a secret changes what a server receives."""
    for item in dict.fromkeys(one["item"] for one in hive.approvals()):
        yield from (one for one in hive.approvals() if one["item"] == item)


def approve_one(hive: Hive, waiting: Approval, *, yes: bool, duration: str | None = None) -> Outcome | None:
    """None if the person says no."""
    say_block(waiting["detail"], err=True, is_diff=True)
    if not yes and not sys.stdin.isatty():
        raise ConfirmationError(f"approving {waiting['item']} needs confirmation")
    if not yes and not click.confirm(f"Approve {waiting['item']}?", err=True):
        return None
    outcome = hive.approve(waiting["item"], token=waiting["token"], duration=duration)
    if not yes and ask_for_values(hive, waiting["item"].partition(":")[2], waiting["missing_secrets"]):
        outcome["notes"] = []
    return outcome


def _rejected(outcome: Outcome) -> None:
    say("Rejected.")
    note(outcome["notes"])


@click.command()
@click.argument("item", shell_complete=_complete_item)
@reporting(_rejected)
def reject(item: str) -> Outcome:
    """Refuse something that waits."""
    return workspace().reject(item)
