"""`hive secret`."""

import sys

import click

from hived.api.command import Outcome
from hived.api.servers import RefreshSecret, Secret, SetSecret, SetSecretCommand, UnsetSecret
from hived.cli.options import confirmed, reporting, workspace, yes_option
from hived.cli.output import say, table, warn

_SECRET_CHARACTERS = 1 << 17  # past the daemon's limit, which it names

_server = click.option("--server", metavar="ID", help="For this server only.")


@click.group()
def secret() -> None:
    """Give ${NAME} its value: stored on this device, or read from a vault."""


def _set(secret: Secret) -> None:
    if secret.get("team"):
        say(f"The team reads {secret['name']} with that command, each device once it has approved it.")
    else:
        say(f"{secret['name']} is set, on this device only.")


@secret.command("set")
@click.argument("name")
@click.option("--command", help="Take the value from what this prints when a server starts, and store none.")
@click.option("--team", is_flag=True, help="Share the command, and never the value.")
@_server
@yes_option
@reporting(_set)
def set_secret(name: str, command: str | None, team: bool, server: str | None, yes: bool) -> Secret:
    """Set a secret. Without --command, its value comes from stdin or a prompt."""
    if team and command is None:
        raise click.UsageError("--team shares a --command; a value never leaves this device")
    hive = workspace()
    if command is not None:
        outcome = confirmed(
            lambda yes: hive.do(SetSecretCommand(name=name, command=command, server=server, team=team, yes=yes)), yes
        )
        warn(outcome["notes"])
        return Secret(name=name, server=server, command=command, team=team)
    if sys.stdin.isatty():
        value = click.prompt(name, hide_input=True, err=True)
    else:
        value = sys.stdin.buffer.read(_SECRET_CHARACTERS).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    warn(hive.do(SetSecret(name=name, value=value, server=server))["notes"])
    return Secret(name=name, server=server)


@secret.command()
@click.argument("name")
@reporting[Outcome](lambda outcome: say(f"Done: {outcome['notes'][0]}, and restarts the servers that use it."))
def refresh(name: str) -> Outcome:
    """Read a secret from its vault again. For one of the team's, every device does."""
    return workspace().do(RefreshSecret(name=name))


@secret.command()
@click.argument("name")
@click.option("--team", is_flag=True, help="Withdraw the team's command.")
@_server
@reporting[Secret](lambda secret: say(f"{secret['name']} is unset."))
def unset(name: str, team: bool, server: str | None) -> Secret:
    """Delete a secret."""
    workspace().do(UnsetSecret(name=name, server=server, team=team))
    return Secret(name=name, server=server)


def _show_secrets(secrets: list[Secret]) -> None:
    rows = (
        (s["name"], s["server"] or "all", s.get("command", "stored here") + (" (the team's)" if s["team"] else ""))
        for s in secrets
    )
    table(["name", "server", "from"], rows, "No secrets.")


@secret.command("list")
@reporting(_show_secrets)
def list_secrets() -> list[Secret]:
    """List the secrets' names, and where each comes from."""
    return workspace().secrets()
