"""`hive mcp pin`, `outdated`, `upgrade` and `sandbox`."""

from pathlib import Path

import click

from hived.api.servers import (
    ListOutdated,
    OutdatedServer,
    PinServer,
    SandboxReport,
    SandboxServer,
    ServerChange,
    UpgradeServer,
)
from hived.cli.options import complete_server, confirmed, reporting, workspace, yes_option
from hived.cli.output import note, say, say_block, table
from hived.client.front import CommandClient


def show_sandbox(sandbox: SandboxReport) -> None:
    writes = ", ".join(["its caller's folder", "its cache", *sandbox["write"]])
    reads = f"; reads {', '.join(sandbox['read'])}" if sandbox["read"] else ""
    say(f"  sandbox: writes {writes}{reads}; reaches {', '.join(sandbox['hosts']) or 'no host'}")


def show_change(change: ServerChange) -> None:
    server = change["server"]
    say(f"{server['id']} {'now runs' if change['changed'] else 'already runs'}: {server['target']}")
    if server["sandbox"]:
        show_sandbox(server["sandbox"])
    if change["tools"] and click.get_current_context().params["yes"]:  # otherwise it has been shown, and agreed to
        say_block(change["tools"], is_diff=True)
    note(change["notes"])


def pin_one(hive: CommandClient, id: str, *, yes: bool) -> ServerChange:
    return confirmed(lambda yes: hive.do(PinServer(id=id, yes=yes)), yes)


@click.command()
@click.argument("id", shell_complete=complete_server)
@yes_option
@reporting(show_change)
def pin(id: str, yes: bool) -> ServerChange:
    """Fix a server's package and its dependencies at today's versions."""
    return pin_one(workspace(), id, yes=yes)


def _show_outdated(servers: list[OutdatedServer]) -> None:
    rows = ((s["id"], s["package"], s["current"] or "not pinned", s["latest"] or "unknown") for s in servers)
    table(["id", "package", "runs", "latest"], rows, "Every package is at its latest version.")
    note(f"{server['id']}: {server['problem']}" for server in servers if server["problem"])


@click.command()
@reporting(_show_outdated)
def outdated() -> list[OutdatedServer]:
    """List the servers that have a newer version, or none fixed."""
    return workspace().do(ListOutdated())


@click.command()
@click.argument("id", shell_complete=complete_server)
@click.argument("version", required=False)
@yes_option
@reporting(show_change)
def upgrade(id: str, version: str | None, yes: bool) -> ServerChange:
    """Start another version here, show how its tools differ, and move the team to it."""
    hive = workspace()
    return confirmed(lambda yes: hive.do(UpgradeServer(id=id, version=version, yes=yes)), yes)


def _paths(context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(path if path.startswith(("~", "${")) or not path else str(Path(path).absolute()) for path in paths)


@click.command()
@click.argument("id", shell_complete=complete_server)
@click.option("--write", multiple=True, metavar="PATH", callback=_paths, help="It may also write here.")
@click.option("--read", multiple=True, metavar="PATH", callback=_paths, help="It may read this, in the home folder.")
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="It may reach this host, or *.domain.")
@click.option("--off", is_flag=True, help="Run it unconfined.")
@yes_option
@reporting(show_change)
def sandbox(
    id: str, write: tuple[str, ...], read: tuple[str, ...], hosts: tuple[str, ...], off: bool, yes: bool
) -> ServerChange:
    """Confine a server to its caller's folder, a cache, and exactly what is given here."""
    if off and (write or read or hosts):
        raise click.UsageError("--off takes no other option")
    hive = workspace()
    return confirmed(
        lambda yes: hive.do(SandboxServer(id=id, write=write, read=read, hosts=hosts, off=off, yes=yes)), yes
    )
