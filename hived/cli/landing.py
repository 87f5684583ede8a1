"""`hive session diff`, `path`, `land` and `handoff`."""

import functools
import sys
from typing import Any

import click

from hived.api.errors import HiveError
from hived.api.sessions import DiffSession, GetLandingProgress, HandOffSession, Landing, LandSession, ShowSession
from hived.api.todos import Todo
from hived.cli.options import complete_session, confirmed, json_option, reporting, workspace, yes_option
from hived.cli.output import emit, note, page_diff, say
from hived.cli.progress import progress
from hived.cli.todos import show_todo

_session = click.argument("name", metavar="S", shell_complete=complete_session)


@click.command()
@_session
@click.option("--stat", is_flag=True, help="Only the files, with counts.")
@json_option
def diff(name: str, stat: bool, as_json: bool) -> None:
    """Show everything since a session's base, uncommitted and untracked files too."""
    patch = workspace().do(DiffSession(session=name, stat=stat))
    text = patch.decode(errors="replace")
    if as_json:
        emit({"diff": text})
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)  # as it is, for `git apply`
    else:
        page_diff(text)


@click.command()
@_session
@json_option
def path(name: str, as_json: bool) -> None:
    """Print a session's folder."""
    session = workspace().do(ShowSession(session=name))
    if as_json:
        emit({"path": session["path"]})
    elif session["path"] is None:
        raise HiveError(f"the session {session['name']} has no folder on this device", "see `hive session list`")
    else:
        say(session["path"])


def _landed(landing: Landing) -> None:
    for check in landing["checks"]:
        say(f"`{check['command']}` passed in {check['duration_ms'] / 1000:.1f} s.")
    session = landing["session"]
    say(f"Pushed {landing['commit'][:10]} to {landing['branch']}. The session {session['name']} is {session['state']}.")
    if landing["pull_request"]:
        say(landing["pull_request"])
    note(landing["notes"])


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="S...", shell_complete=complete_session)
@click.option("--message", "-m", default="", metavar="TEXT", help="For what is left, or a squash. Default: its todo.")
@click.option("--squash", is_flag=True, help="Land one commit.")
@click.option("--base", metavar="BRANCH", help="Land its own commits on this branch. Default: the one it started from.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="Must pass, besides the project's checks.")
@click.option("--pr", is_flag=True, help="Push its own branch instead, and open a pull request with gh.")
@click.option("--keep", is_flag=True, help="Keep the session, to go on working.")
@click.option("--fix", is_flag=True, help="Have its agent mend a conflict or a failed check, and land again.")
@yes_option
@json_option
def land(names: tuple[str, ...], yes: bool, as_json: bool, **options: Any) -> None:
    """Commit what is left, combine it with the base, run the checks, push, and recycle.

    Several sessions land in turn, until one fails. With --json, each prints a line.
    """
    hive = workspace()

    def attempt(name: str, yes: bool) -> Landing:
        with progress(lambda: hive.do(GetLandingProgress(session=name))):
            return hive.do(LandSession(session=name, yes=yes, **options))

    for name in names if names[1:] else ():
        hive.do(ShowSession(session=name))  # A slip in the last name is found before the first one lands.
    for number, name in enumerate(names, 1):
        try:
            (emit if as_json else _landed)(confirmed(functools.partial(attempt, name), yes))
        except HiveError as error:
            untried = f". Not tried: {', '.join(names[number:])}" if names[number:] else ""
            raise HiveError(f"{name}: {error.message}" if names[1:] else error.message, error.hint + untried) from error


@click.command()
@_session
@click.option("--to", required=True, metavar="MEMBER", help="Who is to continue.")
@click.option("--note", "text", default="", metavar="TEXT", help="What they, and their agent, should know.")
@yes_option
@reporting(show_todo)
def handoff(name: str, to: str, text: str, yes: bool) -> Todo:
    """Push a session's work, uncommitted files too, and give a teammate a todo to continue it."""
    hive = workspace()
    return confirmed(lambda yes: hive.do(HandOffSession(session=name, to=to, note=text, yes=yes)), yes)
