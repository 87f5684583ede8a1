"""`hive ui`."""

import sys

import click

from hived.cli.options import workspace
from hived.client import HiveError


@click.command()
def ui() -> None:
    """Show the team's workspace on one live screen."""
    from hived.tui.app import HiveApp

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise HiveError("hive ui needs a terminal", "use `hive status` or `hive log --follow`")
    hive = workspace()
    hive.status()
    HiveApp(hive).run()
