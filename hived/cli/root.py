"""The top of the command tree, and the one place where errors become messages."""

import importlib
import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from hived import __version__
from hived.api.errors import HiveError, from_os
from hived.cli.examples import epilog
from hived.cli.options import STARTED_IN
from hived.cli.output import complain

# A command's module is imported when the command is asked for, which keeps start-up short.
_HELD_BY = {
    "workspace": ("init", "status", "up", "down", "link"),
    "team": ("invite", "join", "members", "peers", "sync"),
    "setup": ("setup", "unlink", "leave"),
    "approvals": ("approvals", "approve", "reject"),
    "asking": ("request", "freeze", "thaw"),
    "history": ("log", "why", "conflicts", "undo", "verify", "backup", "restore"),
    "queue": ("work", "review"),
    "inbox": ("inbox", "next"),
    "crew": ("agent", "lead", "resume", "spawn"),
    "gateway": ("connect", "disconnect"),
    "doctor": ("doctor", "completion"),
    "servers": ("mcp",),
    "secrets": ("secret",),
    "todos": ("todo",),
    "sessions": ("session",),
    **{name: (name,) for name in ("ui", "policy", "trust", "council", "audit", "forward")},
}
_MODULES = {name: module for module, names in _HELD_BY.items() for name in names}
EVERYDAY = {
    "Guard a team": (
        "init",
        "invite",
        "join",
        "policy",
        "mcp",
        "approve",
        "request",
        "audit",
        "freeze",
    ),
    "Work a queue": ("todo", "work", "inbox", "review"),
    "Watch both": ("status", "ui"),
}
_OTHERS = {
    "More on guarding": (
        "members",
        "thaw",
        "trust",
        "why",
        "secret",
        "approvals",
        "reject",
        "connect",
        "disconnect",
        "forward",
    ),
    "More on working": ("session", "next", "agent", "lead", "resume", "spawn", "council"),
    "The log, and syncing it": ("log", "conflicts", "undo", "peers", "sync", "verify", "backup", "restore"),
    "This device": ("setup", "doctor", "up", "down", "link", "unlink", "leave", "completion"),
}


def _finished(command: click.Command, *path: str) -> click.Command:
    command.epilog = epilog(*path)
    command.short_help = command.get_short_help_str(limit=sys.maxsize)  # a list wraps it, and does not cut it short
    for name, child in command.commands.items() if isinstance(command, click.Group) else ():
        _finished(child, *path, name)
    return command


def _load(name: str) -> click.Command:
    return _finished(getattr(importlib.import_module(f"hived.cli.{_MODULES[name]}"), name), name)


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_commands(formatter, EVERYDAY)
        formatter.write_paragraph()
        formatter.write_text("`hive --help-all` lists the other commands.")


def _write_commands(formatter: click.HelpFormatter, sections: Mapping[str, Sequence[str]]) -> None:
    width = max(len(name) for names in sections.values() for name in names)
    for title, names in sections.items():
        with formatter.section(title):
            formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str()) for name in names])


def _list_all(context: click.Context, parameter: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        _write_commands(formatter := context.make_formatter(), EVERYDAY | _OTHERS)
        click.echo(formatter.getvalue(), nl=False)
        context.exit()


@click.group(
    cls=_Root, epilog=epilog(), context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Run as if started in DIR.",
)
@click.option(
    "--help-all", is_flag=True, is_eager=True, expose_value=False, callback=_list_all, help="List every command."
)
@click.version_option(__version__, prog_name="hive")
@click.pass_context
def hive(context: click.Context, folder: Path | None) -> None:
    """Guard a team's coding agents, and put them to work, on one signed log."""
    try:
        context.meta[STARTED_IN] = Path.cwd()
    except FileNotFoundError:
        raise HiveError("the current folder has been deleted", "go back to your checkout") from None
    if folder:
        os.chdir(folder)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a terminal that is not UTF-8
    try:
        code = hive.main(prog_name="hive", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        code = 2
    except click.UsageError as error:
        complain(error.format_message(), f"see `{error.ctx.command_path if error.ctx else 'hive'} --help`")
        code = 2
    except HiveError as error:
        complain(error.message, error.hint)
        code = 1
    except click.Abort:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except OSError as error:
        complain((failure := from_os(error)).message, failure.hint)
        code = 1
    sys.exit(code or 0)
