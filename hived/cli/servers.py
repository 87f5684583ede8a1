"""`hive mcp`: the catalog."""

import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from hived.api.clients import DiscoverServers, Discovery, ImportServers
from hived.api.command import Outcome
from hived.api.servers import Installation, OverrideServer, ServerReport
from hived.base.wording import abridged
from hived.cli import gateway, upgrades
from hived.cli.options import (
    ask_for_values,
    complete_server,
    confirmed,
    json_option,
    pairs,
    reporting,
    session_option,
    workspace,
    yes_option,
)
from hived.cli.output import emit, note, say, table, warn
from hived.client import HiveError
from hived.client.blocking import Hive
from hived.client.front import CommandClient

_keep_local = click.option(
    "--keep-local", multiple=True, metavar="NAME", help="Keep this variable, header or flag out of the log."
)
_local = click.option("--local", is_flag=True, help="On this device only.")
_project = click.option("--project", is_flag=True, help="For the team, in this repository only.")
env_option = click.option("--env", multiple=True, metavar="K=V", callback=pairs, help="Set a variable.")


_USING = (gateway.serve, gateway.tools, gateway.call, gateway.logs, gateway.login, gateway.logout)
_CHANGING = (upgrades.pin, upgrades.outdated, upgrades.upgrade, upgrades.sandbox)


@click.group(commands=[*_USING, *_CHANGING])
def mcp() -> None:
    """Install, enable and use MCP servers."""


def show_installation(installation: Installation, *, hints: bool = True) -> None:
    if not installation["servers"]:
        say("There is nothing new to install.")
    for result in installation["servers"]:
        server, id = result["server"], result["server"]["id"]
        if result["outcome"] == "unchanged":
            say(f"{id} is installed already.")
        else:
            whose = "On this device only" if server["local"] else "Shared with the team"
            say(f"{result['outcome'].capitalize()} {id}{(', disabled' if hints else '')}. {whose}:")
            _show_definition(server)
        for kept in result["kept_local"]:
            say(f"  Kept on this device: {kept['name']} (from {kept['where']})")
        if hints and not server["enabled"]:
            say(
                f"  `hive mcp enable {id}` turns it on."
                if "admin" not in (server["reason"] or "")
                else f"  It is a proposal: {server['reason']}."
            )
    warn(installation["warnings"])


def _show_definition(server: ServerReport) -> None:
    say(f"  {server['transport']}: {server['target']}")
    for name, value in server["env"].items():
        say(f"  env: {name}={value}")
    for name, value in server["headers"].items():
        say(f"  header: {name}: {value}")
    extras = {
        "cwd": server["cwd"],
        "bearer token": server["auth_token_env"] and f"${{{server['auth_token_env']}}}",
        "autoload": server["autoload"] and "yes",
        "runtimes": ", ".join(server["allowed_in_runtimes"]),
    }
    for label, extra in extras.items():
        if extra:
            say(f"  {label}: {extra}")
    if server["sandbox"]:
        upgrades.show_sandbox(server["sandbox"])


@mcp.command()
@click.argument("source", metavar="FILE|URL|OWNER/REPO/PATH|linear")
@click.option("--id", help="Rename a manifest's only server, or pick one of several.")
@_keep_local
@_local
@yes_option
@reporting(show_installation)
def install(source: str, id: str | None, keep_local: tuple[str, ...], local: bool, yes: bool) -> Installation:
    """Add a manifest's servers, disabled. Nothing is run."""
    hive = workspace()
    return confirmed(lambda yes: hive.install(source, id=id, keep_local=keep_local, local=local, yes=yes), yes)


@mcp.command()
@click.argument("id")
@click.argument("command", nargs=-1, metavar="[-- COMMAND [ARG]...]")
@env_option
@click.option("--url", help="The address of a remote server.")
@click.option("--header", "headers", multiple=True, metavar="K=V", callback=pairs, help="Send a header.")
@click.option("--transport", type=click.Choice(["stdio", "http", "sse"], case_sensitive=False))
@click.option("--auth-token-env", metavar="NAME", help="Send this secret as a bearer token.")
@click.option("--autoload", is_flag=True, help="Start it with the daemon, not on first use.")
@click.option("--runtime", "allowed_in_runtimes", multiple=True, metavar="R", help="Allow it only in these.")
@click.option("--timeout", "timeout_s", type=int, metavar="S", help="How long a call may take.")
@_keep_local
@_local
@yes_option
@reporting(show_installation)
def add(
    id: str, command: tuple[str, ...], keep_local: tuple[str, ...], local: bool, yes: bool, **entry: object
) -> Installation:
    """Add a server by its command or URL, disabled."""
    if bool(command) == bool(entry["url"]):
        raise click.UsageError("give either `-- COMMAND [ARG]...` or --url")
    hive, entry = workspace(), entry | {"command": list(command) or None}
    return confirmed(lambda yes: hive.add_server(id, entry, keep_local=keep_local, local=local, yes=yes), yes)


def _show_discovery(discovery: Discovery) -> None:
    rows = (
        (
            s["id"],
            s["client"],
            "installed" if s["installed"] else ("local paths" if s["local_paths"] else ""),
            s["target"],
        )
        for s in discovery["servers"]
    )
    table(["id", "client", "note", "runs or dials"], rows, "No client on this device has a server.")
    warn(discovery["warnings"])


@mcp.command("import")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--list", "list_only", is_flag=True, help="Only show what there is.")
@_local
@yes_option
@json_option
def import_servers(ids: tuple[str, ...], list_only: bool, local: bool, yes: bool, as_json: bool) -> None:
    """Install the servers that your clients already have, disabled."""
    hive, home = workspace(), str(Path.home())
    if list_only:
        (emit if as_json else _show_discovery)(hive.do(DiscoverServers(home=home)))
        return
    if not ids and not yes and sys.stdin.isatty():
        _show_discovery(discovery := hive.do(DiscoverServers(home=home)))
        new = [server["id"] for server in discovery["servers"] if not server["installed"]]
        ids, yes = tuple(id for id in new if click.confirm(f"Import {id}?", err=True)), True
        if not ids:
            return
    installation = confirmed(lambda yes: hive.do(ImportServers(home=home, ids=ids, local=local, yes=yes)), yes)
    (emit if as_json else show_installation)(installation)


def show_servers(servers: list[ServerReport]) -> None:
    rows = (
        (s["id"], s["status"] + (" (local)" if s["local"] else ""), s["transport"], abridged(s["target"]))
        for s in servers
    )
    table(["id", "status", "transport", "runs or dials"], rows, "No servers: `hive mcp import` or `install` adds some.")
    note(f"{server['id']}: {server['reason']}" for server in servers if server["reason"])


@mcp.command("list")
@reporting(show_servers)
def list_servers() -> list[ServerReport]:
    """List the servers."""
    return workspace().servers()


def _show_server(server: ServerReport) -> None:
    say(f"{server['id']}: {server['status']}, installed by {server['installed_by']}")
    _show_definition(server)
    if override := server["override"]:
        words = [*(["--unmasked"] if not server["masks_secrets"] else []), *map("=".join, override["env"].items())]
        say(f"  override: {shlex.join([*words, *override['command']])}")
    for name, source in server["variables"].items():
        say(f"  ${{{name}}}: {f'from {source}' if source else 'not set'}")
    note(filter(None, [server["reason"]]))


@mcp.command()
@click.argument("id", shell_complete=complete_server)
@reporting(_show_server)
def show(id: str) -> ServerReport:
    """Show one server's definition."""
    return workspace().server(id)


def _done(what: str, outcome: Outcome) -> None:
    say(f"{what}." if outcome["changed"] else f"{what} already.")
    note(outcome["notes"])


def _scope(session: str | None, project: bool, local: bool) -> str:
    return (
        f" in the session {session}"
        if session
        else " in this project"
        if project
        else (" on this device" if local else "")
    )


@mcp.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=complete_server)
@session_option
@_project
@_local
@yes_option
@json_option
def enable(ids: tuple[str, ...], session: str | None, project: bool, local: bool, yes: bool, as_json: bool) -> None:
    """Turn servers on for the team, and start them here."""
    hive = workspace()

    def turn_on(id: str) -> Outcome:
        if not (yes or as_json) and sys.stdin.isatty() and hive.server(id)["pinned"] is False:
            _offer_pin(hive, id)
        outcome = confirmed(lambda yes: hive.enable(id, session=session, project=project, local=local, yes=yes), yes)
        missing = [name for name, source in hive.server(id)["variables"].items() if source is None]
        if not yes and sys.stdin.isatty() and ask_for_values(hive, id, missing):
            outcome["notes"] = hive.enable(id, session=session, project=project, local=local)["notes"]
        return outcome

    _for_each(hive, ids, f"enabled{_scope(session, project, local)}", turn_on, as_json)


@mcp.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=complete_server)
@session_option
@_project
@_local
@json_option
def disable(ids: tuple[str, ...], session: str | None, project: bool, local: bool, as_json: bool) -> None:
    """Turn servers off for the team."""
    hive = workspace()
    _for_each(
        hive,
        ids,
        f"disabled{_scope(session, project, local)}",
        lambda id: hive.disable(id, session=session, project=project, local=local),
        as_json,
    )


def _offer_pin(hive: CommandClient, id: str) -> None:
    if click.confirm(f"{id} would run whichever version is published. Pin it to today's?", True, err=True):
        try:
            upgrades.show_change(upgrades.pin_one(hive, id, yes=False))
        except HiveError as error:
            warn([error.sentence()])


def _for_each(hive: Hive, ids: Sequence[str], state: str, change: Callable[[str], Outcome], as_json: bool) -> None:
    """A name that is mistyped changes nothing."""
    total, ids = Outcome(changed=False, notes=[]), list(dict.fromkeys(ids))
    for id in ids[1:]:
        hive.server(id)
    for id in ids:
        outcome = change(id)
        total = Outcome(changed=total["changed"] or outcome["changed"], notes=total["notes"] + outcome["notes"])
        if not as_json:
            _done(f"{id} is {state}", outcome)
    if as_json:
        emit(total)


@mcp.command()
@click.argument("id", shell_complete=complete_server)
@yes_option
@reporting[Outcome](lambda outcome: _done("removed", outcome))
def remove(id: str, yes: bool) -> Outcome:
    """Take a server out of the catalog."""
    hive = workspace()
    return confirmed(lambda yes: hive.remove_server(id, yes=yes), yes)


@mcp.command()
@click.argument("id", shell_complete=complete_server)
@click.argument("command", nargs=-1, metavar="[-- COMMAND [ARG]...]")
@env_option
@click.option("--unmasked", is_flag=True, help="Let secrets in its results through to the model.")
@click.option("--clear", is_flag=True, help="Go back to the team's definition.")
@reporting[Outcome](lambda outcome: _done("This device runs it that way", outcome))
def override(id: str, command: tuple[str, ...], env: dict[str, str], unmasked: bool, clear: bool) -> Outcome:
    """Change a server's command or variables on this device only."""
    if clear == bool(command or env or unmasked):
        raise click.UsageError("give --env, --unmasked or `-- COMMAND [ARG]...`, or else --clear")
    return workspace().do(OverrideServer(id=id, words=command, env=env, unmasked=unmasked))
