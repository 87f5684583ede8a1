"""`hive council`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict, Unpack

import click

from hived.api.council import CancelRun, GuardedStep, ListRuns, Preset, ResumeRun, RunReport, ShowRun, StartRun
from hived.api.status import WaitForChange
from hived.cli.options import completing, json_option, reporting, workspace
from hived.cli.output import emit, note, say, say_block, table
from hived.client import DaemonGoneError, HiveError
from hived.client.front import CommandClient

_run = click.argument("run_id", metavar="RUN", shell_complete=completing(ListRuns(), lambda run: run["run_id"]))


@click.group()
def council() -> None:
    """Put a task through six roles, with measured evidence."""


class _Contract(TypedDict):
    goal: str
    criteria: tuple[str, ...]
    checks: tuple[str, ...]
    constraints: tuple[str, ...]
    preset: Preset | None
    allow: tuple[GuardedStep, ...]


def _contract(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--allow", multiple=True, type=click.Choice(["commit", "push", "destroy"]), help="Permit this step."
        ),
        click.option("--preset", type=click.Choice(["quick", "standard", "deep", "audit"], case_sensitive=False)),
        click.option("--constraint", "constraints", multiple=True, metavar="TEXT", help="What must stay true."),
        click.option("--check", "checks", multiple=True, metavar="CMD", help="Must pass. Default: the project's."),
        click.option("--criterion", "criteria", multiple=True, metavar="C", help="What success means."),
        click.argument("goal", default=""),
    ):
        command = option(command)
    return command


def _started(run: RunReport, verb: str = "Started") -> None:
    say(f"{verb} the run {run['run_id']}. Tell an agent that has the gateway:")
    say(f"  Play the council run {run['run_id']} to its end, starting with council_status.")
    note(run["notes"])


@council.command()
@_contract
@reporting(_started)
def start(**contract: Unpack[_Contract]) -> RunReport:
    """Start a run in which one agent plays every role."""
    return workspace().do(StartRun(**contract))


@council.command()
@_contract
@click.option("--timeout", "timeout_s", type=int, metavar="S", help="The time limit. Default: an hour.")
@click.option("--todo", metavar="ID", help="Take the goal from this todo, which landing the session completes.")
@click.option("--detach", is_flag=True, help="Return at once.")
@json_option
def run(timeout_s: int | None, todo: str | None, detach: bool, as_json: bool, **contract: Unpack[_Contract]) -> None:
    """Give each role its own agent, in a fresh session. Exits 1 unless the run is complete."""
    hive = workspace()
    _watch(hive, hive.do(StartRun(with_agents=True, timeout_s=timeout_s, todo=todo, **contract)), detach, as_json)


@council.command()
@_run
@click.option("--note", "text", default="", metavar="TEXT", help="What to tell the role that goes on.")
@click.option("--timeout", "timeout_s", type=int, metavar="S", help="The new time limit. Default: an hour.")
@click.option("--detach", is_flag=True, help="Return at once.")
@json_option
def resume(run_id: str, text: str, timeout_s: int | None, detach: bool, as_json: bool) -> None:
    """Go on with a blocked run, from the role that was stopped."""
    hive = workspace()
    now = hive.do(ResumeRun(run_id=run_id, note=text, timeout_s=timeout_s))
    if now["notes"]:  # a client plays its roles
        emit(now) if as_json else _started(now | {"notes": []}, "Resumed")
    else:
        _watch(hive, now, detach, as_json)


def _watch(hive: CommandClient, now: RunReport, detach: bool, as_json: bool) -> None:
    say(f"Run {now['run_id']}, in the session {now['session']}. It goes on if you stop watching.", err=True)
    for text in now["notes"]:
        say(f"note: {text}", err=True)
    now = now if detach else _follow(hive, now)
    if as_json:
        emit(now)
    elif now["review"]:
        say_block(now["review"].rstrip())
    where = f"`hive session diff {now['session']}` shows its work, and `hive session land` lands it"
    if now["status"] not in ("running", "complete"):
        raise HiveError(
            f"the run ended {now['status']}",
            where + (f"; `hive council resume {now['run_id']}` goes on" if now["status"] == "blocked" else ""),
        )
    say(f"note: {where}", err=True)


def _follow(hive: CommandClient, now: RunReport) -> RunReport:
    shown, version = set[str](), None
    while True:
        for line in _progress(now):
            if line not in shown:
                say(line, err=True)
                shown.add(line)
        if now["status"] != "running":
            return now
        with suppress(DaemonGoneError):
            version = hive.do(WaitForChange(after=version))
            now = hive.do(ShowRun(run_id=now["run_id"]))


def _progress(run: RunReport) -> list[str]:
    return [
        *(f"{check['id']} `{check['command']}` exited {check['exit']}" for check in run["evidence"]),
        *(
            f"{n}. {' '.join(filter(None, [step['role'], step['verdict']]))}: {step['objection'] or step['summary']}"
            for n, step in enumerate(run["steps"], 1)
        ),
        *([f"{len(run['steps']) + 1}. {run['role']} has the turn"] if run["role"] else []),
    ]


def _show_all(runs: list[RunReport]) -> None:
    rows = ((r["run_id"], r["status"], r["role"], r["preset"], r["owner"], r["goal"][:60]) for r in runs)
    table(["run", "status", "role", "preset", "owner", "goal"], rows, "No runs: see `hive council start --help`.")


@council.command("list")
@reporting(_show_all)
def list_runs() -> list[RunReport]:
    """List the team's runs."""
    return workspace().runs()


def _show(run: RunReport) -> None:
    say(f"{run['run_id']}: {run['status']}, preset {run['preset'] or 'not chosen'}, repairs {run['fix_cycles']}")
    say(f"Goal: {run['goal']}")
    for line in [*(f"Criterion: {text}" for text in run["criteria"]), *_progress(run)]:
        say(line)


@council.command()
@_run
@reporting(_show)
def status(run_id: str) -> RunReport:
    """Show a run's contract, checks and steps."""
    return workspace().do(ShowRun(run_id=run_id))


@council.command()
@_run
@reporting[RunReport](lambda run: say_block((run["review"] or "").rstrip()))
def review(run_id: str) -> RunReport:
    """Print a run's review, in Markdown."""
    found = workspace().do(ShowRun(run_id=run_id))
    if found["review"] is None:
        raise HiveError(f"the run {run_id} has not ended", f"see `hive council status {run_id}`")
    return found


@council.command()
@_run
@reporting(_show)
def cancel(run_id: str) -> RunReport:
    """Stop a run. It ends as blocked."""
    return workspace().do(CancelRun(run_id=run_id))
