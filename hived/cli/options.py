"""What commands share: `--json`, `--yes`, and their way to the daemon."""

import functools
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import click

from hived.api.command import Command
from hived.api.servers import ListServers
from hived.api.sessions import ListSessions
from hived.base.wording import plain
from hived.cli.output import emit, say_block
from hived.client import ConfirmationError, HiveError
from hived.client.blocking import Hive
from hived.client.front import CommandClient

T = TypeVar("T")

STARTED_IN = "hive.started_in"
"""The key in click's `meta` of the folder that was current before `-C`."""
_ANYWHERE = (
    *("up", "down", "doctor", "setup", "connect", "disconnect", "leave", "sync", "invite", "members"),
    *("approvals", "approve", "reject", "audit", "request", "freeze", "thaw", "policy", "undo", "inbox"),
)
"""These commands are about the device or the team, so they also work outside a project."""


def completing(
    command: Command[list[T]], word: Callable[[T], str]
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Make a `shell_complete` that offers one word for each row that a command lists. Pressing Tab starts no daemon."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        with suppress(HiveError), CommandClient.open() as hive:
            return [plain(found) for found in map(word, hive.poll(command)) if found.startswith(typed)]
        return []

    return complete


complete_server = completing(ListServers(), lambda server: server["id"])
complete_session = completing(ListSessions(fresh=False), lambda session: session["name"])
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
session_option = click.option("--session", metavar="S", shell_complete=complete_session, help="In this session only.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def workspace() -> CommandClient:
    context = click.get_current_context()
    is_devices = context.find_root().invoked_subcommand in _ANYWHERE
    return context.with_resource(CommandClient.open(anywhere=is_devices))


class reporting(Generic[T]):
    """Give a command `--json`. Without it, `show` prints what the command returns."""

    def __init__(self, show: Callable[[T], object]) -> None:
        self._show = show

    def __call__(self, run: Callable[..., T]) -> Callable[..., None]:
        @json_option
        @functools.wraps(run)
        def command(as_json: bool, **options: Any) -> None:
            (emit if as_json else self._show)(run(**options))

        return command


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


def ask_for_values(hive: Hive, server: str, names: Sequence[str]) -> bool:
    """Whether all that were missing have been given."""
    values = {
        name: click.prompt(
            f"{name} (kept on this device; empty to skip)", "", hide_input=True, show_default=False, err=True
        )
        for name in names
    }
    for name, value in values.items():
        if value:
            hive.set_secret(name, value, server=server)
    return bool(values) and all(values.values())


def json_object(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any] | None:
    try:
        parsed = None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="JSON") from error
    if text is not None and not isinstance(parsed, dict):
        raise click.BadParameter('give an object, such as {"path": "."}', param_hint="JSON")
    return parsed
