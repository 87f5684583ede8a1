"""`hive policy`."""

import json
from pathlib import Path
from typing import Any

import click

from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.policy import (
    AppliedPolicy,
    ApplyPolicy,
    ComparePolicy,
    ExplainAction,
    ListPolicies,
    ListTrials,
    PolicyDifference,
    PolicyReport,
    RemovePolicy,
    RulingReport,
    Trial,
    TrialReport,
)
from hived.base.wording import counted, local_time, plain, short
from hived.cli.options import (
    complete_server,
    confirmed,
    json_object,
    json_option,
    reporting,
    session_option,
    workspace,
    yes_option,
)
from hived.cli.output import emit, note, say, say_block, table, warn
from hived.client import policy_file
from hived.client.sources import read_file

_SHOWN_CALLS = 15
_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default=policy_file.find_policy)


@click.group()
def policy() -> None:
    """Say in one file what the team's agents may do."""


@policy.command()
@reporting[dict[str, str]](lambda made: say(f"Wrote {made['path']}. Read it, commit it, and run `hive policy apply`."))
def init() -> dict[str, str]:
    """Write a commented start, which most teams can apply as it is."""
    return {"path": str(policy_file.write_starter())}


@policy.command()
@_file
@json_option
def check(file: Path, as_json: bool) -> None:
    """Validate a file and run its tests. This needs no workspace."""
    result = policy_file.check_file(file)
    if as_json:
        emit(result)
    warn(f"{file}, {warning}" for warning in result["warnings"])
    for failure in result["failures"]:
        say(f"{file}, {failure}", err=True)
    if not result["ok"]:
        raise HiveError(
            f"{len(result['failures'])} of {counted(result['tests'], 'test')} failed", "correct the rules or the tests"
        )
    if not as_json:
        rules, tests = counted(result["rules"], "rule"), counted(result["tests"], "test")
        say(f"The policy {result['name']} is valid: {rules}, and {tests} passed.")


@policy.command()
@_file
@reporting[PolicyDifference](lambda difference: say_block(difference["preview"], is_diff=True))
def diff(file: Path) -> PolicyDifference:
    """Show what applying a file would change."""
    return workspace().do(ComparePolicy(content=policy_file.read_policy(file), source=str(file)))


def _applied(outcome: AppliedPolicy) -> None:
    if outcome["diff"] and click.get_current_context().params["yes"]:
        say_block(outcome["diff"], is_diff=True)
    say("Applied for the whole team." if outcome["changed"] else "It is in force already.")
    warn(outcome["notes"])


@policy.command()
@_file
@click.option("--reason", default="", metavar="TEXT", help="Why, for the log.")
@yes_option
@reporting(_applied)
def apply(file: Path, reason: str, yes: bool) -> AppliedPolicy:
    """As an admin: check a file, show what changes, and put it in force."""
    hive, content = workspace(), policy_file.read_policy(file)
    return confirmed(lambda yes: hive.do(ApplyPolicy(content=content, source=str(file), reason=reason, yes=yes)), yes)


def show_policies(policies: list[PolicyReport]) -> None:
    if not policies:
        say("No policy is in force. `hive policy init` writes a start.")
    for one in policies:
        say(
            f"# {short(one['event'])}: applied by {one['author']} at {local_time(one['time'])}"
            + (f": {one['reason']}" if one["reason"] else "")
        )
        # In TOML's own escapes, so that what is printed means the same when it is read back.
        say_block("".join(c if c == "\n" or plain(c) == c else f"\\U{ord(c):08x}" for c in one["text"]))
        for grant in one.get("grants", ()):
            until = f"until {local_time(grant['until'])}" + (
                ", in one conversation" if grant["is_for_one_conversation"] else ""
            )
            say(
                f"# grant {short(grant['event'])}: {grant['by']} lets {grant['to']} past rule {grant['rule']} "
                f"for {grant['scope']}, {until}"
            )
    if len(policies) > 1:
        say("note: these are several files; `hive policy show NAME` prints one policy's", err=True)


@policy.command()
@click.argument("name", required=False)
@reporting(show_policies)
def show(name: str | None) -> list[PolicyReport]:
    """Print what is in force, as a file that applies unchanged."""
    return workspace().do(ListPolicies(name=name))


@policy.command()
@click.argument("name")
@yes_option
@reporting[Outcome](lambda outcome: say("Removed for the whole team."))
def remove(name: str, yes: bool) -> Outcome:
    """As an admin: take a policy out of force."""
    hive = workspace()
    return confirmed(lambda yes: hive.do(RemovePolicy(name=name, yes=yes)), yes)


@policy.command()
@click.argument("server", required=False, shell_complete=complete_server)
@click.argument("tool", required=False)
@click.argument("arguments", metavar="[JSON]", required=False, callback=json_object)
@click.option("--run", metavar="LINE", help="A line of shell.")
@click.option("--read", metavar="PATH", help="From the checkout.")
@click.option("--write", metavar="PATH", help="From the checkout.")
@click.option("--fetch", metavar="URL")
@click.option("--as", "member", metavar="MEMBER", help="For this teammate.")
@session_option
@reporting[RulingReport](lambda ruling: say(ruling["answer"]))
def explain(**given: Any) -> RulingReport:
    """Say what would happen to a call, a command, a path or an address, and why."""
    kinds = [name for name in ("server", "run", "read", "write", "fetch") if given[name] is not None]
    if len(kinds) != 1 or bool(given["server"]) != bool(given["tool"]) or given["server"] == "":
        raise click.UsageError("give SERVER and TOOL, or one of --run, --read, --write and --fetch")
    return workspace().do(ExplainAction(**given))


def _show_trial(trial: Trial) -> None:
    for one in trial["stopped"][-_SHOWN_CALLS:]:
        say(f"{one['level']:<5} {one['line'][:100]}")
    if (more := len(trial["stopped"]) - _SHOWN_CALLS) > 0:
        say(f"      and {more:,} more, which --json lists")
    rows = (
        (one["rule"], one["level"], one["calls"], one["maybe"], one["members"], one["says"][:70])
        for one in trial["rules"]
    )
    table(["rule", "level", "calls", "maybe", "people", "matches"], rows, "It has no rules.")
    say(trial_phrase(trial))
    note(trial["notes"])


def trial_phrase(trial: Trial) -> str:
    strict = [one for one in trial["rules"] if one["level"] != "allow"]
    stopped, maybe = sum(one["calls"] for one in strict), sum(one["maybe"] for one in strict)
    doubt = f", and perhaps {maybe:,} more, depending on what was uncommitted" if maybe else ""
    return f"It would have stopped {stopped:,} of {counted(trial['calls'], 'call')}{doubt}."


def _lines_in(path: str) -> list[str]:
    lines = []
    for number, row in enumerate(read_file(path, 64 << 20).splitlines(), 1):
        try:
            lines += [json.loads(row)["line"].encode(errors="replace").decode()] if row.strip() else []
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise HiveError(
                f"{path}, line {number}: it is not an object with a line", 'write {"line": "git push"}'
            ) from error
    return lines


@policy.command("try")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option("--lines", metavar="PATH", help="Judge these JSON lines, as if each were typed here now.")
@click.option("--team", is_flag=True, help="As an admin: on everyone's record, for 14 days. Only counts come back.")
@reporting(_show_trial)
def try_policy(file: Path | None, lines: str | None, team: bool) -> Trial:
    """Show what a policy would have stopped of your agents' calls. It changes nothing."""
    if team and lines:
        raise click.UsageError("give either --team or --lines")
    file = file or (usual if (usual := policy_file.find_policy()).exists() else None)
    return workspace().try_policy(
        file,
        team=team,
        lines=None if lines is None else _lines_in(lines),
        progress=lambda done, total: say(f"Judged {done:,} of {total:,} calls.", err=True) if done < total else None,
    )


def _show_trials(trials: list[TrialReport]) -> None:
    if not trials:
        say("No admin has tried a policy on your record.")
    for one in trials:
        say(
            f"# Trial {one['trial']}, by {one['author']}, "
            f"from {local_time(one['time'])} until {local_time(one['until'])}."
        )
        say(f"# For each rule, this device has shared a count: {', '.join(map(str, one['shared'])) or 'none yet'}.")
        say_block(one["text"])


@policy.command()
@reporting(_show_trials)
def trials() -> list[TrialReport]:
    """List the policies that admins have tried on your record, and what you shared."""
    return workspace().do(ListTrials())
