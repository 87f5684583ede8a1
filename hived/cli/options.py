"""What commands share: `--json`, `--yes`, and their way to the daemon."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from hived.cli.output import emit, say_block
from hived.client import ConfirmationError, HiveError
from hived.client.front import CommandClient
from hived.core.wording import plain

T = TypeVar("T")

STARTED_IN = "hive.started_in"
"""The key in click's `meta` of the folder that was current before `-C`."""


def completing(command: str, key: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """For `shell_complete`: one key of what a command lists. Pressing Tab starts no daemon."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        with suppress(HiveError), CommandClient() as hive:
            return [plain(row[key]) for row in hive.poll(command) if row[key].startswith(typed)]
        return []

    return complete


complete_server, complete_session = completing("mcp.list", "id"), completing("session.list", "name")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
session_option = click.option("--session", metavar="S", shell_complete=complete_session, help="In this session only.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def workspace() -> CommandClient:
    return click.get_current_context().with_resource(CommandClient())


def reporting(show: Callable[[Any], object]) -> Callable[[Callable[..., object]], Callable[..., None]]:
    """Give a command `--json`. Without it, `show` prints what the command returns."""

    def decorate(run: Callable[..., object]) -> Callable[..., None]:
        @json_option
        @functools.wraps(run)
        def command(as_json: bool, **options: Any) -> None:
            (emit if as_json else show)(run(**options))

        return command

    return decorate


def confirmed(attempt: Callable[[bool], T], yes: bool) -> T:
    """Try, and if the daemon wants confirmation, show its preview, ask, and try again."""
    try:
        return attempt(yes)
    except ConfirmationError as error:
        say_block(error.preview, err=True, is_diff=True)
        if not sys.stdin.isatty():
            raise
    if not click.confirm("Go ahead?", err=True):
        raise HiveError("nothing was changed")
    return attempt(True)


def pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Read repeated K=V options. A header may also be written `K: V`."""
    table = {}
    for text in values:
        colon = parameter.name == "headers" and ":" in text.partition("=")[0]
        key, separator, value = text.partition(":" if colon else "=")
        if not key or not separator:
            raise click.BadParameter("write NAME=VALUE")
        table[key] = value.strip() if colon else value
    return table
