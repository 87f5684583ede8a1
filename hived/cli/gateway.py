"""Using servers: the gateway, its clients, tools and logins."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from hived.api.clients import CONNECTABLE_CLIENTS, ConnectClient, ConnectionReport, DisconnectClient
from hived.api.command import Outcome
from hived.api.gateway import ToolReport
from hived.api.policy import ExplainAction
from hived.api.servers import BeginLogin, FinishLogin, LogOut, ReadServerLog
from hived.base.checkout import in_clone
from hived.base.paths import Home
from hived.cli.options import (
    STARTED_IN,
    complete_server,
    json_object,
    json_option,
    reporting,
    session_option,
    workspace,
    yes_option,
)
from hived.cli.output import emit, note, say, say_block, table, warn
from hived.client import ConfirmationError, HiveError
from hived.client.desktop import browse
from hived.client.finding import find_workspace
from hived.client.front import CommandClient

_CLIENTS = click.Choice(CONNECTABLE_CLIENTS, case_sensitive=False)


@click.command()
@session_option
@click.option("--runtime", metavar="R", help="For allowed_in_runtimes. Default: going by the client's name.")
@click.option("--http", "address", metavar="HOST:PORT", help="Serve Streamable HTTP on loopback, not stdio.")
@click.option("--only", metavar="ID", multiple=True, help="Offer only these servers. One alone keeps its own names.")
@click.option("--anywhere", is_flag=True, help="Outside the team's projects, offer nothing and do not fail.")
@click.pass_context
def serve(
    context: click.Context,
    session: str | None,
    runtime: str | None,
    address: str | None,
    only: tuple[str, ...],
    anywhere: bool,
) -> None:
    """Be the MCP gateway for one client."""
    from hived.shim.dialing import Dialer

    # A session's clone may hold a copy of a client's file, whose -C names the project.
    try:
        location = in_clone(context.meta[STARTED_IN], Home()) or find_workspace(Path(), Home())
    except HiveError:
        if not anywhere:
            raise
        location = None
    if location is None or (anywhere and not location.project and "HIVE_AGENT" not in os.environ):
        from hived.shim.empty import serve_nothing

        serve_nothing()
        return
    dialer = Dialer(location, session, runtime, only)
    if address:
        from hived.shim.http import serve_http

        serve_http(dialer, address, lambda url, token: say_block(f"{url}\nAuthorization: Bearer {token}"))
    else:
        from hived.shim.stdio import Shim

        Shim(dialer).run()


def _show_tools(tools: list[ToolReport]) -> None:
    rows = (
        (
            t["server"],
            t["tool"],
            "withheld"
            if t["withheld"]
            else "held"
            if t["held"]
            else t["level"] + (" or by arguments" if t["varies"] else ""),
            f"{t['policy']} {t['rule']}" if t["rule"] else "",
            t["description"].strip().partition("\n")[0][:70],
        )
        for t in tools
    )
    table(["server", "tool", "trust", "rule", "description"], rows, "No tools: see `hive mcp list`.")
    note(f"{t['server']} {t['tool']} is {t['note']}" for t in tools if t["note"])


@click.command()
@click.argument("id", required=False)
@reporting(_show_tools)
def tools(id: str | None) -> list[ToolReport]:
    """List the tools of the enabled servers."""
    return workspace().tools(id)


@click.command()
@click.argument("id", shell_complete=complete_server)
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}", callback=json_object)
@json_option
def call(id: str, tool: str, arguments: dict[str, Any], as_json: bool) -> None:
    """Call a tool, under the same trust as an agent."""
    hive = workspace()
    if hive.do(ExplainAction(server=id, tool=tool, arguments=arguments))["level"] == "ask":
        say("This call waits for `hive approve`, in another terminal.", err=True)
    result = hive.call(id, tool, arguments)
    if as_json:
        emit(result)
    for part in () if as_json else result.get("content") or ():
        say_block(
            part["text"].expandtabs()
            if isinstance(part, dict) and isinstance(part.get("text"), str)
            else json.dumps(part)
        )
    if result.get("isError"):
        raise HiveError(f"{id} {tool} reported a failure", f"see `hive mcp tools {id}`")


@click.command()
@click.argument("id", shell_complete=complete_server)
@click.option("-n", "last", default=200, metavar="N", help="How many lines.")
@reporting[list[str]](lambda lines: say_block("\n".join(lines) or "It has said nothing yet."))
def logs(id: str, last: int) -> list[str]:
    """Show what a server wrote to stderr, and what became of it."""
    return workspace().do(ReadServerLog(id=id, last=last))


def _logged_in(outcome: Outcome) -> None:
    say("Logged in.")
    note(outcome["notes"])


@click.command()
@click.argument("id", shell_complete=complete_server)
@reporting(_logged_in)
def login(id: str) -> Outcome:
    """Log in to a remote server with OAuth."""
    hive = workspace()
    url = hive.do(BeginLogin(id=id))
    say(f"Log in at {url}", err=True)
    browse(url)
    return hive.do(FinishLogin(id=id))


@click.command()
@click.argument("id", shell_complete=complete_server)
@reporting[Outcome](lambda outcome: say("Logged out." if outcome["changed"] else "You were not logged in."))
def logout(id: str) -> Outcome:
    """Revoke and delete a server's tokens."""
    return workspace().do(LogOut(id=id))


def show_connection(connection: ConnectionReport) -> None:
    say(f"Registered the gateway in {connection['path']}.")
    if connection["hook"]:
        say(f"The hook that holds the policy for its own tools is in {connection['hook']}.")
    if connection["moved"]:
        say(f"Moved aside {', '.join(connection['moved'])}. The file as it was: {connection['backup']}")
    note(connection["notes"])
    warn(connection["warnings"])


@click.command()
@click.argument("client", type=_CLIENTS)
@click.option("--keep-direct", is_flag=True, help="Leave the entries that bypass the gateway.")
@yes_option
@reporting(show_connection)
def connect(client: str, keep_direct: bool, yes: bool) -> ConnectionReport:
    """Put the hook and the gateway into a client's user settings."""
    return connect_one(workspace(), client, keep_direct=keep_direct, yes=yes)


def connect_one(hive: CommandClient, client: str, *, keep_direct: bool = False, yes: bool) -> ConnectionReport:
    try:
        return hive.do(ConnectClient(client=client, keep_direct=keep_direct, yes=yes))
    except ConfirmationError as error:
        say_block(error.preview, err=True)
        if not sys.stdin.isatty():
            raise
    return hive.do(
        ConnectClient(client=client, keep_direct=not click.confirm("Move them aside?", True, err=True), yes=True)
    )


def _disconnected(connection: ConnectionReport) -> None:
    say(f"Took hive out of {' and '.join(dict.fromkeys(filter(None, [connection['path'], connection['hook']])))}.")
    if connection["moved"]:
        say(f"Put back {', '.join(connection['moved'])}.")
    warn(connection["warnings"])


@click.command()
@click.argument("client", type=_CLIENTS)
@reporting(_disconnected)
def disconnect(client: str) -> ConnectionReport:
    """Undo `hive connect`."""
    return workspace().do(DisconnectClient(client=client))
