"""`hive doctor` and `hive completion`."""

import click
from click.shell_completion import get_completion_class

from hived.api.status import FindingReport, RunDoctor, flagged
from hived.base.wording import counted
from hived.cli.options import json_option, workspace
from hived.cli.output import emit, say, say_block
from hived.client import HiveError

_COLOURS = {"ok": None, "warning": "yellow", "problem": "red"}


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check this device, and say how to fix what is wrong."""
    hive = workspace()
    try:
        hive.status()
    except HiveError as error:
        from hived.base.device_checks import check_device

        findings = [flagged("daemon", error.message, error.hint, "problem"), *check_device(hive.folder)]
    else:
        findings = hive.do(RunDoctor())
    show_findings(findings, as_json=as_json)


def show_findings(findings: list[FindingReport], *, as_json: bool = False) -> None:
    """Raises if one is a problem."""
    if as_json:
        emit(findings)
    for finding in () if as_json else findings:
        say(f"{finding['level']:<8} {finding['check']:<12} {finding['detail']}", colour=_COLOURS[finding["level"]])
        if finding["fix"]:
            say(f"{'':<22}fix: {finding['fix']}")
    if problems := sum(finding["level"] == "problem" for finding in findings):
        raise HiveError(f"the doctor found {counted(problems, 'problem')}", "each is listed with its fix")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script for your shell's start-up file to evaluate."""
    completer = get_completion_class(shell)
    assert completer
    say_block(completer(context.find_root().command, {}, "hive", "_HIVE_COMPLETE").source())
