"""`hive session`."""

import itertools
import os
import sys
from pathlib import Path

import click

from hived.api.agents import Attachment
from hived.api.command import Outcome
from hived.api.sessions import (
    AttachSession,
    DeleteSession,
    GetSessionProgress,
    ListSessions,
    PruneSessions,
    RecycleSession,
    RenameSession,
    RestoreSession,
    SessionReport,
)
from hived.cli.options import complete_session, confirmed, json_option, reporting, workspace, yes_option
from hived.cli.output import emit, note, say, table
from hived.cli.progress import progress
from hived.client.desktop import tmux_client

_force = click.option("--force", is_flag=True, help="Save a rescue copy of any work, and go ahead.")


@click.group()
def session() -> None:
    """Give each task a clone and a tmux session."""


def enter(attachment: Attachment) -> None:
    """Become a tmux client. Without a terminal, say how to."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        os.execvpe("tmux", *tmux_client(attachment))
    say(f"It is running. From a terminal: {' '.join(attachment['tmux'])} attach -t {attachment['name']}")


@session.command()
@click.argument("name")
@click.option("--remote", metavar="URL", help="Default: this checkout's remote, or else the checkout.")
@click.option("--base", metavar="BRANCH", help="Default: the remote's default branch.")
@click.option("--prompt", default="", metavar="TEXT", help="The first agent's assignment.")
@click.option("--here", is_flag=True, help="Only a scope for servers and trust, in this checkout.")
@json_option
def new(name: str, remote: str | None, base: str | None, prompt: str, here: bool, as_json: bool) -> None:
    """Start a session. On a terminal, attach to it."""
    hive = workspace()
    remote = str(Path(remote).resolve()) if remote and os.path.exists(remote) else remote  # noqa: PTH110
    with progress(lambda: hive.do(GetSessionProgress(name=name))):
        made = hive.new_session(name, remote=remote, base=base, prompt=prompt, here=here)
    if as_json:
        emit(made)
        return
    say(f"Started the session {made['name']} ({made['id']}) in {made['path']}")
    note(made["notes"])
    if not made["tmux_session"]:
        say(f"To use its scope: `hive session attach {made['id']}`, or start a client with HIVE_SESSION={made['id']}.")
    elif sys.stdin.isatty() and sys.stdout.isatty():
        enter(hive.do(AttachSession(session=made["id"])))


def _show(sessions: list[SessionReport]) -> None:
    if not sessions:
        say("No sessions: `hive session new NAME` starts one.")
    for remote, group in itertools.groupby(sessions, lambda one: one["remote"]):
        say(remote, colour="cyan")
        rows = (
            (
                s["id"],
                s["name"],
                s["state"]
                + (" (orphaned)" if s["orphaned"] else " (stale)" * s["stale"])
                + " (rescued)" * s["rescued"],
                s["owner"],
                s["branch"],
                ", ".join(f"{agent['name']}: {agent['state']}" for agent in s["agents"]),
            )
            for s in group
        )
        table(["id", "name", "state", "owner", "branch", "agents"], rows, "")


@session.command("list")
@click.option("--all", "deleted", is_flag=True, help="Deleted sessions too.")
@reporting(_show)
def list_sessions(deleted: bool) -> list[SessionReport]:
    """List the team's sessions, by remote."""
    return workspace().do(ListSessions(deleted=deleted))


@session.command()
@click.argument("name", metavar="S", shell_complete=complete_session)
@reporting(enter)
def attach(name: str) -> Attachment:
    """Attach to a session's tmux session, building it again if it has gone."""
    return workspace().do(AttachSession(session=name))


def _changed(one: SessionReport) -> None:
    say(f"The session {one['name']} ({one['id']}) is {one['state']}.")
    note(one["notes"])


@session.command()
@click.argument("old", metavar="S", shell_complete=complete_session)
@click.argument("name")
@reporting(_changed)
def rename(old: str, name: str) -> SessionReport:
    """Rename a session. Its folder and branch stay."""
    return workspace().do(RenameSession(session=old, name=name))


@session.command()
@click.argument("name", metavar="S", shell_complete=complete_session)
@_force
@reporting(_changed)
def recycle(name: str, force: bool) -> SessionReport:
    """End a session, and keep its clone for the next."""
    return workspace().do(RecycleSession(session=name, force=force))


@session.command()
@click.argument("name", metavar="S", shell_complete=complete_session)
@_force
@reporting(_changed)
def delete(name: str, force: bool) -> SessionReport:
    """End a session, and remove its clone."""
    return workspace().do(DeleteSession(session=name, force=force))


@session.command()
@click.argument("name", metavar="S", shell_complete=complete_session)
@reporting(_changed)
def restore(name: str) -> SessionReport:
    """Bring back a session from the rescue copy that --force made."""
    return workspace().do(RestoreSession(session=name))


@session.command()
@click.option("--rescues", is_flag=True, help="Delete the rescue copies too.")
@yes_option
@reporting[Outcome](lambda outcome: note(outcome["notes"]))
def prune(rescues: bool, yes: bool) -> Outcome:
    """Delete the recycled and corrupted sessions that hold no work."""
    hive = workspace()
    return confirmed(lambda yes: hive.do(PruneSessions(rescues=rescues, yes=yes)), yes)
