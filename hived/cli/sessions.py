"""`hive session`."""

import itertools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from hived.api.agents import AgentReport, Attachment
from hived.api.command import Command, Outcome
from hived.api.errors import HiveError
from hived.api.sessions import (
    AttachSession,
    DeleteSession,
    GetSessionProgress,
    ListMergedSessions,
    ListSessions,
    NewSession,
    PruneSessions,
    RecycleSession,
    RenameSession,
    RestoreSession,
    SessionReport,
)
from hived.base.phrases import overlap_phrase
from hived.base.wording import age
from hived.cli import landing
from hived.cli.options import complete_session, confirmed, json_option, reporting, workspace, yes_option
from hived.cli.output import complain, emit, note, say, table
from hived.cli.progress import progress
from hived.cli.todos import complete_todo
from hived.client.desktop import tmux_client

_force = click.option(
    "--force", is_flag=True, help="Stop a working agent, save a rescue copy of any work, and go ahead."
)


@click.group(commands=[landing.diff, landing.path, landing.land, landing.handoff])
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
@click.option("--base", metavar="BRANCH", help="The remote's or the checkout's. Default: the remote's default branch.")
@click.option("--branch", metavar="BRANCH", help="Continue this branch, and make no new one.")
@click.option("--harness", metavar="H", help="claude, codex or a profile, in place of the first window's agent.")
@click.option("--prompt", default="", metavar="TEXT", help="The first agent's assignment.")
@click.option(
    "--todo", metavar="ID", shell_complete=complete_todo, help="Claim it and brief the agent. Landing completes it."
)
@click.option("--here", is_flag=True, help="Only a scope for servers and trust, in this checkout.")
@json_option
def new(
    name: str,
    remote: str | None,
    base: str | None,
    branch: str | None,
    harness: str | None,
    prompt: str,
    todo: str | None,
    here: bool,
    as_json: bool,
) -> None:
    """Start a session. On a terminal, attach to it."""
    hive = workspace()
    remote = str(Path(remote).resolve()) if remote and os.path.exists(remote) else remote  # noqa: PTH110
    with progress(lambda: hive.do(GetSessionProgress(name=name))):
        folder = None if (Path.cwd() / ".hive").is_dir() else str(Path.cwd())
        made = hive.do(
            NewSession(
                name=name,
                remote=remote,
                base=base,
                branch=branch,
                harness=harness,
                prompt=prompt,
                todo=todo,
                here=here,
                folder=folder,
            )
        )
    if as_json:
        emit(made)
        return
    say(f"Started the session {made['name']} ({made['id']}) in {made['path']}")
    note(made["notes"])
    if not made["tmux_session"]:
        say(f"To use its scope: `hive session attach {made['id']}`, or start a client with HIVE_SESSION={made['id']}.")
    elif sys.stdin.isatty() and sys.stdout.isatty():
        enter(hive.do(AttachSession(session=made["id"])))


def state_of(agent: AgentReport) -> str:
    """An agent's state, with how long it has waited for a person, if it does."""
    word = "finished" if (agent["attention"], agent["state"]) == ("finished", "ready") else agent["state"]
    word = "interrupted" if agent["attention"] == "interrupted" else word
    return f"{word} {age(agent['since'])}" if agent["attention"] else word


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
                + (" (orphaned)" if s["orphaned"] else (" (stale)" if s["stale"] else ""))
                + (" (rescued)" if s["rescued"] else "")
                + (" (landing failed)" if s["landing_fault"] else ""),
                s["owner"],
                s["branch"],
                f"{s['ahead']}/{s['behind']}" if s["ahead"] is not None else "",
                f"+{s['added']} -{s['removed']}" if s["added"] is not None else "",
                age(s["started"]),
                ", ".join(f"{agent['name']}: {state_of(agent)}" for agent in s["agents"]),
            )
            for s in group
        )
        table(["id", "name", "state", "owner", "branch", "ahead/behind", "lines", "age", "agents"], rows, "")
    mine = {one["id"] for one in sessions if one["mine"]}
    for one in sessions:
        for overlap in one["overlaps"]:
            if (one["mine"], one["id"]) > (overlap["session"] in mine, overlap["session"]):  # each pair once
                say(f"overlap: {one['name']}: {overlap_phrase(overlap)}", colour="yellow")


@session.command("list")
@click.option("--all", "deleted", is_flag=True, help="Deleted sessions too, and those of removed members.")
@json_option
def list_sessions(deleted: bool, as_json: bool) -> None:
    """List the team's sessions, by remote."""
    sessions = workspace().do(ListSessions(deleted=deleted))
    if as_json:
        emit(sessions)
    else:
        _show([one for one in sessions if deleted or one["mine"] or not one["orphaned"]])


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


def _ending(command: Callable[..., None]) -> click.Command:
    names = click.argument("names", nargs=-1, metavar="[S]...", shell_complete=complete_session)
    merged = click.option(
        "--merged", is_flag=True, help="Every session of this project whose commits have reached its base."
    )
    return session.command()(names(merged(_force(json_option(command)))))


@_ending
def recycle(names: tuple[str, ...], merged: bool, force: bool, as_json: bool) -> None:
    """End sessions, and keep their clones for the next."""
    _end(lambda name: RecycleSession(session=name, force=force), names, merged, as_json)


@_ending
def delete(names: tuple[str, ...], merged: bool, force: bool, as_json: bool) -> None:
    """End sessions, and remove their clones."""
    _end(lambda name: DeleteSession(session=name, force=force), names, merged, as_json)


def _end(command: Callable[[str], Command[SessionReport]], names: Sequence[str], merged: bool, as_json: bool) -> None:
    """One that is refused does not keep the others."""
    if bool(names) == merged:
        raise click.UsageError("name some sessions, or give --merged")
    hive, ended, refusals = workspace(), [], []
    for name in dict.fromkeys(names or hive.do(ListMergedSessions())):
        try:
            ended.append(hive.do(command(name)))
        except HiveError as error:
            refusals.append(error)
        else:
            if not as_json:
                _changed(ended[-1])
    if as_json and (ended or len(names) != 1):
        emit(ended[0] if len(names) == 1 else ended)
    elif not ended and not refusals:
        say("No session is merged.")
    for refusal in refusals[:-1]:
        complain(refusal.message, refusal.hint)
    if refusals:
        raise refusals[-1]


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
