"""`hive trust`."""

import click

from hived.api.policy import Level, SetTrust, TrustReport
from hived.cli.options import complete_server, json_option, reporting, session_option, workspace
from hived.cli.output import emit, note, say, table


@click.group()
def trust() -> None:
    """Allow, hold or deny calls to tools."""


def _setter(level: Level | None, summary: str) -> None:
    @trust.command(level or "unset", help=f"{summary} SERVER and TOOL may be globs, such as 'git_*'.")
    @click.argument("server", shell_complete=complete_server)
    @click.argument("tools", nargs=-1, required=True, metavar="TOOL...")
    @session_option
    @click.option("--lock", is_flag=True, help="As an admin: a floor that no member can lift.")
    @json_option
    def command(server: str, tools: tuple[str, ...], session: str | None, lock: bool, as_json: bool) -> None:
        outcome = workspace().do(
            SetTrust(server=server, tool=tools[0], more_tools=tools[1:], level=level, session=session, lock=lock)
        )
        if as_json:
            emit(outcome)
            return
        state = (f"locked at {level}" if level else "unlocked") if lock else level or "unset"
        state = state if level or outcome["changed"] else f"it had no {'lock' if lock else 'setting'} by that name"
        say(f"{server} {', '.join(tools)}{f' in session {session}' if session else ''}: {state}")
        note(outcome["notes"])


_setter("allow", "Let calls through.")
_setter("ask", "Hold each call for approval.")
_setter("deny", "Hide a tool, and refuse calls to it.")
_setter(None, "Take a setting away.")


def _source(rule: TrustReport) -> str:
    words = {"policy": f"policy {rule['policy']}, rule {rule['rule']}", "device": "this device", "session": ""}
    session = f"session {rule['session']}" if rule["session"] else ""
    return " in ".join(filter(None, [words.get(rule["source"], rule["source"]), session]))


def show_trust(rules: list[TrustReport]) -> None:
    rows = ((r["server"], r["tool"], r["level"], _source(r), r["author"], r["only"]) for r in rules)
    table(
        ["server", "tool", "level", "source", "set by", "only"], rows, "There are no rules, so every tool is allowed."
    )


@trust.command("list")
@reporting(show_trust)
def list_trust() -> list[TrustReport]:
    """List every rule about tools, with its source."""
    return workspace().trust_list()
