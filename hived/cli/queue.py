"""`hive work` and `hive review`."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from hived.api.errors import DaemonGoneError, HiveError
from hived.api.queue import RunnerReport, ShowRunner, StartRunner, WorkReview
from hived.api.status import WaitForChange
from hived.api.todos import ShowTodo
from hived.base.phrases import runner_state
from hived.base.wording import counted
from hived.cli.options import json_option, workspace
from hived.cli.output import emit, note, page_diff, say, say_block, warn
from hived.cli.todos import complete_todo, show_todo
from hived.client.front import CommandClient


@click.command()
@click.option("--jobs", type=click.IntRange(1, 64), default=2, show_default=True, metavar="N", help="Todos at once.")
@click.option("--harness", metavar="H", help="A harness or a profile. Default: the project's agent.")
@click.option(
    "--retries", type=click.IntRange(0, 100), default=2, show_default=True, metavar="N", help="Further attempts."
)
@click.option(
    "--review", metavar="PROFILE", help="A read-only agent, or council, that passes the work or sends it back."
)
@click.option(
    "--land", type=click.Choice(["ask", "auto", "pr"], case_sensitive=False), default="ask", show_default=True
)
@click.option("--budget", type=click.FloatRange(0, 1e6, min_open=True), metavar="USD", help="For one todo.")
@click.option("--timeout", default="1h", show_default=True, metavar="TIME", help="For one todo.")
@click.option("--from", "authors", multiple=True, metavar="NAME", help="Trust this member's text too, or anyone's.")
@click.option("--unconfined", is_flag=True, help="Run agents and checks outside any sandbox.")
@click.option("--wait", is_flag=True, help="Stay until nothing more can be done. Exits 1 if a todo is stuck.")
@click.option("--stop", is_flag=True, help="Let running todos finish, and take no more.")
@json_option
def work(wait: bool, stop: bool, as_json: bool, **orders: Any) -> None:
    """Have agents work through the ready todos, until none is left."""
    hive = workspace()
    is_bare = all(click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT for name in orders)
    report = hive.stop_work() if stop else hive.do(StartRunner(keeps_flags=is_bare, **orders))
    if report and not stop:
        say(f"Working with {report['flags']}", err=True)
    for text in report["notes"] if report else ():
        say(f"note: {text}", err=True)
    if report and wait:
        report = _follow(hive, report) | {"notes": report["notes"]}
    if as_json:
        emit(report)
    elif report is None:
        say("No runner is on in this project.")
    else:
        say(f"The runner is {runner_state(report)}.")
        if report["to_approve"] or any(one["stage"] == "needs-you" for one in report["todos"]) or not report["idle"]:
            say("`hive inbox` lists what needs you.")
    if report and wait and report["state"] == "paused":
        raise HiveError(f"the runner is paused, as {report['problem']}", "put that right, and run `hive work` again")
    if report and wait and (stuck := [one["todo"] for one in report["todos"] if one["parked"]]):
        raise HiveError(f"{counted(len(stuck), 'todo')} cannot go on without you", f"see `hive review {stuck[0]}`")


def _follow(hive: CommandClient, report: RunnerReport) -> RunnerReport:
    said, version, problem = dict[str, str](), None, ""
    while True:
        lines = {id: said[id] for id in report["landed"] if said.get(id, "").startswith("done")}
        for one in report["todos"]:
            notes = [f"attempt {one['attempts']}" if one["attempts"] > 1 else "", one["reason"]]
            lines[one["todo"]] = f"{one['stage']:<9}  {'; '.join(filter(None, [one['title'], *notes]))}"
        for todo in (hive.do(ShowTodo(id=id)) for id in report["landed"] if id not in lines):
            lines[todo["id"]] = f"{'done':<9}  {todo['title']}; landed as {(todo['commit'] or '')[:10]}"
        for id, line in lines.items():
            if said.get(id) != line:
                say(f"{id}  {line}", err=True)
        warn([report["problem"]] if report["problem"] not in ("", problem) and not report["idle"] else [])
        said, problem = said | lines, report["problem"]
        if report["idle"]:
            return report
        try:
            version = hive.do(WaitForChange(after=version, wait=1))
            report = hive.do(ShowRunner()) or report
        except DaemonGoneError:  # The next call starts it again.
            version = None


def _show_review(one: WorkReview) -> None:
    say(f"{one['todo']}  {one['title']}: {one['reason']}, after {counted(one['attempts'], 'attempt')}")
    for check in one["checks"]:
        say(f"`{check['command']}` passed in {check['duration_ms'] / 1000:.1f} s.")
    for text in filter(None, (one["detail"], one["reply"])):
        say_block("\n".join(f"  > {line}" for line in text.splitlines()))
    note(["this is only what is new since you last saw it; --whole shows all"] if one["only_new"] else [])
    page_diff(f"{one['diff']}\n" if one["diff"] else "")


@click.command()
@click.argument("todo", required=False, shell_complete=complete_todo)
@click.option("--land", is_flag=True, help="Land it.")
@click.option("--changes", metavar="TEXT", help="Send it back to its agent with this, or answer its question.")
@click.option("--whole", is_flag=True, help="Show all of the work, and not only what is new.")
@json_option
def review(todo: str | None, land: bool, changes: str | None, whole: bool, as_json: bool) -> None:
    """Read what the runner has finished or parked, and land it or send it back."""
    hive = workspace()
    if land and changes is not None:
        raise click.UsageError("give --land or --changes, not both")
    if not land and changes is None:
        found = hive.review(todo, whole=whole)
        if as_json or found is None:
            return emit(found) if as_json else say("No work waits for review.")
        _show_review(found)
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            return say(
                f"`hive review {found['todo']}` takes {'--land, or ' if found['diff'] else ''}--changes TEXT.", err=True
            )
        todo, choice = (
            found["todo"],
            click.prompt("Now", type=click.Choice(["land", "changes", "later"]), default="later"),
        )
        if choice == "later":
            return None
        changes = click.prompt("Tell its agent") if choice == "changes" else None
    if todo is None:
        raise click.UsageError("name the todo, which `hive inbox` lists")
    after = hive.land(todo) if changes is None else hive.request_changes(todo, changes)
    return emit(after) if as_json else show_todo(after)
