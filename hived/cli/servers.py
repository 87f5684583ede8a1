"""`hive mcp`: the catalog."""

import click

from hived import reports
from hived.cli.options import confirmed, pairs, reporting, session_option, workspace, yes_option
from hived.cli.output import note, say, table, warn

_keep_local = click.option(
    "--keep-local", multiple=True, metavar="NAME", help="Keep this variable, header or flag out of the log."
)
env_option = click.option("--env", multiple=True, metavar="K=V", callback=pairs, help="Set a variable.")


@click.group()
def mcp() -> None:
    """Install, enable and use MCP servers."""


def show_installation(installation: reports.Installation) -> None:
    for result in installation["servers"]:
        server, id = result["server"], result["server"]["id"]
        if result["outcome"] == "unchanged":
            say(f"{id} is installed already.")
        else:
            say(f"{result['outcome'].capitalize()} {id}, disabled. Shared with the team:")
            _show_definition(server)
        for kept in result["kept_local"]:
            say(f"  Kept on this device: {kept['name']} (from {kept['where']})")
        if not server["enabled"]:
            say(f"  `hive mcp enable {id}` turns it on.")
    warn(installation["warnings"])


def _show_definition(server: reports.Server) -> None:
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


@mcp.command()
@click.argument("source", metavar="FILE")
@click.option("--id", help="Rename a manifest's only server, or pick one of several.")
@_keep_local
@yes_option
@reporting(show_installation)
def install(source: str, id: str | None, keep_local: tuple[str, ...], yes: bool) -> reports.Installation:
    """Add a manifest's servers, disabled. Nothing is run."""
    hive = workspace()
    return confirmed(lambda yes: hive.install(source, id=id, keep_local=keep_local, yes=yes), yes)


@mcp.command()
@click.argument("id")
@click.argument("command", nargs=-1, metavar="[-- COMMAND [ARG]...]")
@env_option
@click.option("--url", help="The address of a remote server.")
@click.option("--header", "headers", multiple=True, metavar="K=V", callback=pairs, help="Send a header.")
@click.option("--transport", type=click.Choice(["stdio", "http", "sse"], case_sensitive=False))
@click.option("--auth-token-env", metavar="NAME", help="Send this secret as a bearer token.")
@click.option("--autoload", is_flag=True, help="Start it with the daemon, not on first use.")
@_keep_local
@yes_option
@reporting(show_installation)
def add(
    id: str, command: tuple[str, ...], keep_local: tuple[str, ...], yes: bool, **entry: object
) -> reports.Installation:
    """Add a server by its command or URL, disabled."""
    if bool(command) == bool(entry["url"]):
        raise click.UsageError("give either `-- COMMAND [ARG]...` or --url")
    hive, entry = workspace(), entry | {"command": list(command) or None}
    return confirmed(lambda yes: hive.add_server(id, entry, keep_local=keep_local, yes=yes), yes)


def show_servers(servers: list[reports.Server]) -> None:
    rows = ((s["id"], s["status"], s["transport"], s["target"]) for s in servers)
    table(
        ["id", "status", "transport", "runs or dials"], rows, "No servers: `hive mcp install FILE` adds one."
    )


@mcp.command("list")
@reporting(show_servers)
def list_servers() -> list[reports.Server]:
    """List the servers."""
    return workspace().servers()


def _show_server(server: reports.Server) -> None:
    say(f"{server['id']}: {server['status']}, installed by {server['installed_by']}")
    _show_definition(server)


@mcp.command()
@click.argument("id")
@reporting(_show_server)
def show(id: str) -> reports.Server:
    """Show one server's definition."""
    return workspace().server(id)


def _done(verb: str, outcome: reports.Outcome) -> None:
    say(f"{verb.capitalize()}." if outcome["changed"] else f"It was {verb} already.")
    note(outcome["notes"])


@mcp.command()
@click.argument("id")
@session_option
@yes_option
@reporting(lambda outcome: _done("enabled", outcome))
def enable(id: str, session: str | None, yes: bool) -> reports.Outcome:
    """Turn a server on for the team."""
    hive = workspace()
    return confirmed(lambda yes: hive.enable(id, session=session, yes=yes), yes)


@mcp.command()
@click.argument("id")
@session_option
@reporting(lambda outcome: _done("disabled", outcome))
def disable(id: str, session: str | None) -> reports.Outcome:
    """Turn a server off for the team."""
    return workspace().disable(id, session=session)


@mcp.command()
@click.argument("id")
@yes_option
@reporting(lambda outcome: _done("removed", outcome))
def remove(id: str, yes: bool) -> reports.Outcome:
    """Take a server out of the catalog."""
    hive = workspace()
    return confirmed(lambda yes: hive.remove_server(id, yes=yes), yes)
