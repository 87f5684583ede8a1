"""log, why, conflicts, undo, verify, backup and restore."""

import re
import sys

import click

from hived import client
from hived.api.command import Outcome
from hived.api.history import Backup, Conflict, Explanation, GetVerifyProgress, ReadEvents, Restored
from hived.base.wording import counted, local_time, short
from hived.cli.options import complete_server, confirmed, json_option, reporting, session_option, workspace, yes_option
from hived.cli.output import emit, note, say, table, warn
from hived.cli.progress import progress
from hived.cli.when import moment_ms
from hived.client import HiveError


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on with live events.")
@click.option("--since", metavar="CURSOR|WHEN", help="Start after this cursor, or at a time such as 7d or 2026-12-01.")
@click.option("--kind", "kinds", multiple=True, metavar="GLOB", help="Only these kinds, such as 'trust.*'.")
@click.option("--author", metavar="NAME", help="Only this member's events.")
@click.option("-n", "last", type=click.IntRange(0, 2**53), metavar="N", help="Only the last N.")
@click.option("--all", "activity", is_flag=True, help="Include activity, such as tool calls.")
@json_option
def log(
    follow: bool,
    since: str | None,
    kinds: tuple[str, ...],
    author: str | None,
    last: int | None,
    activity: bool,
    as_json: bool,
) -> None:
    """Show who did what, oldest first."""
    query = ReadEvents(kinds=kinds, since=since, last=last, author=author, activity=activity)
    if since and not re.fullmatch(r"[0-9a-f]{8}-\d+-[0-9a-f]+", since):
        query.since, query.from_ms = None, moment_ms(since)
    for event in workspace().stream(query, follow=follow):
        if as_json:
            emit(vars(event))
        else:
            when = f"{short(event.id):<11} {local_time(event.time)}"
            line = f"{when}  {event.kind:<17} {event.author} {event.summary}"
            say(line + (" [void]" if event.void else ""), colour="bright_black" if event.void else None)


def _explained(explanation: Explanation) -> None:
    say(explanation["answer"])
    rows = [
        (
            short(s["id"]),
            local_time(s["time"]),
            s["state"],
            f"{s['author']} {s['summary']}",
            " ".join(map(short, s["replaces"])),
        )
        for s in explanation["history"]
    ]
    if rows:
        say()
        table(["event", "time", "now", "change", "overrode"], rows, "")


@click.command()
@click.argument("server", shell_complete=complete_server)
@click.argument("tool", required=False)
@session_option
@reporting(_explained)
def why(server: str, tool: str | None, session: str | None) -> Explanation:
    """Show who set a server or a tool, when, and what that overrode."""
    return workspace().why(server, tool, session=session)


def show_conflicts(conflicts: list[Conflict]) -> None:
    for conflict in conflicts:
        say(f"conflict: {conflict['subject']}", colour="yellow")
        first, other = ("holds", "holds") if conflict["all_hold"] else ("wins ", "loses")
        for label, change in [(first, conflict["winner"]), *((other, loser) for loser in conflict["losers"])]:
            say(f"  {label}  {short(change['id'])}  {change['author']} {change['summary']}")
    say("To settle a conflict, set the value again." if conflicts else "No conflicts.")


@click.command()
@reporting(show_conflicts)
def conflicts() -> list[Conflict]:
    """Show the settings that teammates changed while apart."""
    return workspace().conflicts()


def _undone(outcome: Outcome) -> None:
    say(f"Undone by a new event: {outcome['notes'][0]}.")
    note(outcome["notes"][1:])


@click.command()
@click.argument("event")
@reporting(_undone)
def undo(event: str) -> Outcome:
    """Put back what an event replaced. Nothing is rewritten."""
    return workspace().undo(event)


@click.command()
@click.option("--repair", is_flag=True, help="If anything is wrong: salvage the log, and refetch the rest.")
@json_option
def verify(repair: bool, as_json: bool) -> None:
    """Check every hash and signature, and the state against a replay."""
    hive = workspace()

    def how_far() -> str:
        percent = hive.poll(GetVerifyProgress())
        return "" if percent is None else f"Verified {percent if sys.stderr.isatty() else percent // 10 * 10}%"

    with progress(how_far):
        result = hive.verify(repair=repair)
    if as_json:
        emit(result)
    elif result["ok"]:
        say(f"Verified {counted(result['commits'], 'commit')} and {counted(result['events'], 'event')}.")
    if result["problems"] and not repair:
        raise HiveError(f"the log is damaged: {'; '.join(result['problems'])}", "run `hive verify --repair`")
    warn(f"{problem}; the log is being salvaged, and `hive status` says more" for problem in result["problems"][:1])


@click.command()
@click.argument("file")
@yes_option
@reporting[Backup](
    lambda result: say(f"Wrote {counted(result['commits'], 'commit')} to {result['path']}, without keys or secrets.")
)
def backup(file: str, yes: bool) -> Backup:
    """Write the whole log to a file."""
    hive = workspace()
    return confirmed(lambda yes: hive.backup(file, yes=yes), yes)


def _restored(result: Restored) -> None:
    say(f"Merged {counted(result['commits'], 'commit')}, of which {result['added']} were new.")
    warn(result["warnings"])


@click.command()
@click.argument("file")
@click.option("--recovery-key", metavar="FILE", help="On a device that is no member: become an admin.")
@click.option("--as", "device_name", metavar="NAME", help="That device's name.")
@reporting(_restored)
def restore(file: str, recovery_key: str | None, device_name: str | None) -> Restored:
    """Merge a backup into the log. Nothing is overwritten."""
    return client.restore(file, recovery_key=recovery_key, device_name=device_name)
