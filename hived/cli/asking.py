"""`hive request`, `freeze` and `thaw`."""

import click

from hived.api.asking import FreezeReport, Requested
from hived.api.command import Outcome
from hived.base.wording import counted, listed
from hived.cli.options import complete_server, confirmed, reporting, workspace, yes_option
from hived.cli.output import note, say

_server = click.option("--server", metavar="ID", shell_complete=complete_server, help="Only this server.")
_member = click.option("--member", metavar="NAME", help="Only this person's agents.")


def _requested(made: Requested) -> None:
    say(f"The call: {made['call'][:200]}")
    if made["granted"]:
        say(f"That is yours to allow, so {made['scope']} now passes without a question.")
    else:
        say(
            f"Asked {listed(made['approvers'])} for {made['scope']}, as {made['item']}. The answer comes to your inbox."
        )


@click.command()
@click.option("--for", "duration", default="1h", show_default=True, metavar="TIME", help="Such as 2h, or session.")
@click.option("--reason", default="", metavar="TEXT", help="Only the approvers can read it.")
@reporting(_requested)
def request(duration: str, reason: str) -> Requested:
    """Ask for an exception for the last call that was stopped."""
    return workspace().request(duration=duration, reason=reason)


def _frozen(report: FreezeReport) -> None:
    say(f"Frozen: {'; '.join(report['frozen'])}.")
    late = f"; waiting for {listed(report['waiting_for'])}. `hive status` follows that" if report["waiting_for"] else ""
    devices = counted(len(report["stopped"]) + len(report["waiting_for"]), "device")
    say(f"{len(report['stopped'])} of {devices} stopped{late}.")


@click.command()
@_server
@_member
@click.option("--reason", default="", metavar="TEXT", help="What the agents are told.")
@click.option("--timeout", type=click.FloatRange(0, 3600), default=5, metavar="S", help="How long to wait for devices.")
@yes_option
@reporting(_frozen)
def freeze(server: str | None, member: str | None, reason: str, timeout: float, yes: bool) -> FreezeReport:
    """As an admin: stop every call of every agent."""
    hive = workspace()
    return confirmed(
        lambda yes: hive.freeze(server=server, member=member, reason=reason, timeout=timeout, yes=yes), yes
    )


def _thawed(outcome: Outcome) -> None:
    say("Thawed.")
    note(outcome["notes"])


@click.command()
@_server
@_member
@yes_option
@reporting(_thawed)
def thaw(server: str | None, member: str | None, yes: bool) -> Outcome:
    """As an admin: end a freeze, or all of them."""
    hive = workspace()
    return confirmed(lambda yes: hive.thaw(server=server, member=member, yes=yes), yes)
