"""init, link, up, down and status."""

import os
import sys
from contextlib import suppress

import click

from hived import client
from hived.api.clients import MendHooks
from hived.api.errors import VersionError
from hived.api.policy import TakeNotices
from hived.api.status import PastState, Status
from hived.api.team import Founded
from hived.base.paths import hive_words
from hived.base.phrases import overlap_phrase, route_of, runner_state
from hived.base.wording import age, counted, local_time, short
from hived.cli.options import json_option, reporting, workspace
from hived.cli.output import emit, say


def _founded(founded: Founded) -> None:
    say(f"Started the workspace {founded['workspace_name']}, with this device as {founded['device_name']}.")
    say(f"Its recovery key is {founded['recovery_key']}")
    say("Move that file somewhere safe, off this machine: it outranks every admin.")


@click.command()
@click.option("--name", metavar="WORKSPACE", help="The workspace's name. Default: this folder's.")
@click.option("--as", "device_name", metavar="NAME", help="This device's name. Default: user@host.")
@click.option("--hub", is_flag=True, help="Use no checkout: this device only stores and relays.")
@click.option("--yes", "-y", is_flag=True, help="Also set up the mailbox, the starter policy and your agents.")
@json_option
def init(name: str | None, device_name: str | None, hub: bool, yes: bool, as_json: bool) -> None:
    """Start a workspace in this folder."""
    from hived.cli import setup

    founded = client.init(name=name, device_name=device_name, hub=hub)
    if not hub:
        workspace().status()  # its daemon writes the live files
    (emit if as_json else _founded)(founded)
    if not hub and (yes or (sys.stdin.isatty() and not as_json)):
        with setup.talking(aside=as_json):
            setup.set_up_device(hive := workspace(), yes=yes, steps=setup.set_up_team(hive, yes=yes))
    elif not as_json:
        say("Next: `hive setup`, then `hive peers mailbox` and `hive invite` for a teammate.")


@click.command()
@click.argument("name", metavar="[WORKSPACE]", required=False)
@reporting[Status](lambda status: say(f"This folder is a project of {status['workspace_name']}."))
def link(name: str | None) -> Status:
    """Add this checkout to a workspace that this device is in."""
    return client.link(workspace=name)


@click.command()
@reporting[Status](lambda status: say(f"The daemon of {status['workspace_name']} is running as pid {status['pid']}."))
def up() -> Status:
    """Start the daemon, or after an upgrade replace it."""
    hive = workspace()
    is_current = False
    with suppress(VersionError):
        is_current = not (running := hive.status())["outdated"] and _is_ours(running)
    if not is_current:
        hive.down()
    hive.do(MendHooks())
    for notice in hive.do(TakeNotices()):
        say(f"note: {notice}", err=True)
    return hive.status()


@click.command()
@reporting[dict[str, bool]](
    lambda result: say("The daemon has stopped." if result["stopped"] else "The daemon was not running.")
)
def down() -> dict[str, bool]:
    """Stop the daemon."""
    return {"stopped": workspace().down()}


@click.command()
@click.option("--at", metavar="EVENT", help="Show the state as the author of this event saw it.")
@json_option
def status(at: str | None, as_json: bool) -> None:
    """Show this device, its peers, conflicts and warnings."""
    if at is not None:
        (emit if as_json else _show_past)(workspace().status_at(at))
    else:
        (emit if as_json else _show_status)(workspace().status())


def _is_ours(status: Status) -> bool:
    return os.path.realpath(status["program"]) == os.path.realpath(hive_words()[0])


def _show_status(status: Status) -> None:
    mcp, peers = status["mcp"], status["peers"]
    say(f"workspace  {status['workspace_name'] or 'not fetched yet'} ({status['workspace'][:12]})")
    say(f"device     {status['device_name'] or status['device'][:12]} ({status['role'] or 'no role'})")
    say(
        f"daemon     pid {status['pid']}, "
        + (f"listening at {status['listen']}" if status["listen"] else "not listening")
    )
    say(f"log        {counted(status['events'], 'event')}, digest {status['digest'][:12]}")
    names = ", ".join(peer["name"] + ("" if peer["connected"] else f" ({route_of(peer)})") for peer in peers)
    say(f"peers      {names or 'none'}")
    if mailbox := status["mailbox"]:
        fetched = f"fetched {age(mailbox['fetched'])} ago" if mailbox["fetched"] else "not fetched yet"
        say(
            f"mailbox    {mailbox['url']}, {fetched}"
            + (f", {counted(mailbox['unsent'], 'commit')} to push" if mailbox["unsent"] else "")
        )
    for forward in status["forwards"]:
        lag = f"{counted(forward['lag'], 'event')} behind" if forward["lag"] else "up to date"
        say(f"forward    {forward['name']} to {forward['to']}, {lag}")
    say(f"servers    {mcp['servers']} installed, {mcp['enabled']} enabled, health {mcp['health']}")
    for id, reason in mcp["problems"].items():
        say(f"           {id}: {reason}")
    if status["approvals"]:
        say(f"approvals  {status['approvals']} waiting; run `hive approve`")
    hints = {
        "prompt": "at a prompt: {}; run `hive next`",
        "finished": "finished: {}; run `hive next`",
        "down": "down: {}; run `hive resume`",
    }
    for kind, agents in status["agents"].items():
        if isinstance(agents, list) and agents:
            say(f"agents     {len(agents)} {hints[kind].format(', '.join(agents))}")
    if status["inbox"]:
        say(f"inbox      {status['inbox']} waiting; run `hive inbox`")
    if (runner := status["runner"]) and (runner["state"] != "off" or runner["todos"]):
        say(f"runner     {'; '.join(filter(None, [runner_state(runner), runner['problem']]))}")
    for name, overlaps in status["overlaps"].items():
        for overlap in overlaps:
            say(f"overlap    {name}: {overlap_phrase(overlap)}", colour="yellow")
    if status["conflicts"]:
        from hived.cli import history  # here, so that the usual status starts sooner

        say()
        history.show_conflicts(status["conflicts"])
    other = (
        [] if _is_ours(status) else ["another installation of hive started this daemon; run `hive up` to replace it"]
    )
    for warning in status["warnings"] + other:
        say(f"warning: {warning}", colour="yellow")


def _show_past(past: PastState) -> None:
    from hived.cli import history, policy, servers, team, trust

    at = past["at"]
    say(f"At {short(at['id'])} ({local_time(at['time'])}), when {at['author']} {at['summary']}:")
    say()
    team.show_members(past["members"])
    say()
    servers.show_servers(past["servers"])
    say()
    trust.show_trust(past["trust"])
    if past["policies"]:
        say()
        policy.show_policies(past["policies"])
    if past["conflicts"]:
        say()
        history.show_conflicts(past["conflicts"])
