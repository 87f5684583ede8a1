"""`hive lead`, `agent` and `spawn`."""

import json
import os
import sys
import typing
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, Unpack

import click

from hived.api.agents import AgentReport, Attachment, ListAgents, ReportHook
from hived.api.crew import (
    CloseAgent,
    Converse,
    Delivery,
    GetAgentStatus,
    Layout,
    Merged,
    MergeWorker,
    OpenLead,
    Placement,
    ReadAgentOutput,
    Receipt,
    ResumeAgent,
    ResumeAll,
    SendToAgent,
    SpawnPolicy,
    SpawnWorker,
    Turn,
    WaitForAgents,
)
from hived.base.paths import Home
from hived.base.wording import counted
from hived.cli.options import completing, json_option, reporting, session_option, workspace
from hived.cli.output import emit, note, say, say_block, table, warn
from hived.cli.sessions import enter, state_of
from hived.client import HiveError
from hived.client.sources import read_file

_harness = click.option("--harness", metavar="H", help="claude, codex or a profile.")
_prompt = click.option("--prompt", default="", metavar="TEXT", help="Its first assignment.")
_agent = click.argument("agent", metavar="A", shell_complete=completing(ListAgents(), lambda agent: agent["address"]))


@click.command()
@_harness
@_prompt
@reporting(enter)
def lead(harness: str | None, prompt: str) -> Attachment:
    """Open this project's lead agent, in the workspace's tmux session."""
    return workspace().do(OpenLead(harness=harness, prompt=prompt))


@click.command("resume")
@json_option
def resume(as_json: bool) -> None:
    """Start every agent that is down, as after a reboot, with its conversation."""
    result = workspace().do(ResumeAll())
    if as_json:
        emit(result)
    elif result["resumed"] or not result["failed"]:
        say(f"Resumed {', '.join(result['resumed'])}." if result["resumed"] else "No agent is down.")
    warn(f"{address}: {cause}" for address, cause in result["failed"].items())
    if result["failed"]:
        raise HiveError(f"{', '.join(result['failed'])} could not be resumed", "`hive agent close` gives one up")


@click.group()
def agent() -> None:
    """Spawn, watch and talk to agents in tmux. Name one as NAME, SESSION or SESSION/NAME."""


def _receipt(receipt: Receipt) -> None:
    _state(receipt)
    note(receipt[key] for key in ("note", "instructions") if key in receipt)
    if "tail" in receipt:
        say_block(receipt["tail"])
    warn([*receipt.get("config_warnings", ()), *receipt.get("warnings", ())])


def _state(one: AgentReport) -> None:
    say(f"{one['address']} ({one['agent_id']}{', read-only' if one['read_only'] else ''}) is {one['state']}.")


class _WorkerOptions(TypedDict):
    extra_args: tuple[str, ...]
    name: str | None
    harness: str | None
    command: str | None
    prompt: str
    model: str | None
    read_only: bool
    placement: Placement | None
    layout: Layout | None
    todo_id: str | None
    project_id: str | None
    session: str | None
    own_session: bool


@agent.command("spawn")
@click.argument("extra_args", nargs=-1, metavar="[-- EXTRA_ARG...]")
@click.option("--name", metavar="N", help="Default: worker-N.")
@_harness
@click.option("--command", metavar="C", help="A raw command. It overrides --harness.")
@_prompt
@click.option("--model", metavar="M", help="Passed on as --model.")
@click.option("--read-only", is_flag=True, help="Block writes and mutating shell commands.")
@click.option("--cwd", type=click.Path(path_type=Path), help="Default: the project's or the session's folder.")
@click.option("--placement", type=click.Choice(["split", "window"], case_sensitive=False))
@click.option("--layout", type=click.Choice(typing.get_args(Layout), case_sensitive=False))
@click.option("--todo", "todo_id", metavar="ID", help="The todo that it is on, and claims.")
@click.option("--own-session", is_flag=True, help="Give it a clone of your branch, for `hive agent merge`.")
@click.option("--project", "project_id", metavar="P", help="Another linked checkout, by its name or path.")
@session_option
@reporting(_receipt)
def spawn_worker(cwd: Path | None, **options: Unpack[_WorkerOptions]) -> Receipt:
    """Start a briefed worker."""
    return workspace().do(SpawnWorker(cwd=str(cwd.resolve()) if cwd else None, **options))


def _show_agents(agents: list[AgentReport]) -> None:
    rows = (
        (
            a["address"],
            state_of(a) + (" (stale)" if a["stale"] else ""),
            a["role"],
            a["program"] + (" (read-only)" if a["read_only"] else ""),
            a["owner"],
        )
        for a in agents
    )
    table(["agent", "state", "role", "runs", "owner"], rows, "No agents: `hive lead` starts one.")


@agent.command("list")
@reporting(_show_agents)
def list_agents() -> list[AgentReport]:
    """List the team's agents."""
    return workspace().agents()


@agent.command()
@_agent
@reporting(_state)
def status(agent: str) -> AgentReport:
    """Show one agent's state."""
    return workspace().do(GetAgentStatus(agent=agent))


@agent.command()
@_agent
@click.argument("text")
@reporting[Delivery](
    lambda sent: say("Delivered." if sent["delivered"] else "It is working, so the message is queued.")
)
def send(agent: str, text: str) -> Delivery:
    """Type a message into an agent, if that is safe."""
    return workspace().do(SendToAgent(agent=agent, text=text))


@agent.command()
@_agent
@click.option("-n", "lines", default=60, metavar="N", help="How many lines.")
@click.option("--reply", is_flag=True, help="Its last reply, whole, and not its screen.")
@click.option("--diff", is_flag=True, help="What its session has changed, and not its screen.")
@reporting[str](lambda text: say_block(text.expandtabs()))
def output(agent: str, lines: int, reply: bool, diff: bool) -> str:
    """Show the end of an agent's screen."""
    return workspace().do(ReadAgentOutput(agent=agent, lines=lines, reply=reply, diff=diff))


@agent.command()
@_agent
@reporting[Merged](lambda done: say(f"Merged {counted(len(done['files']), 'file')} into {done['branch']}."))
def merge(agent: str) -> Merged:
    """Commit the work in a worker's own session, and merge it into the branch that it started from."""
    return workspace().do(MergeWorker(agent=agent))


@agent.command()
@click.argument("agents", nargs=-1, metavar="[A]...")
@click.option("--timeout", "timeout_s", default=300.0, metavar="S", help="Give up after this long.")
@click.option("--wake", is_flag=True, help="As an agent: return now, and get a message then.")
@json_option
def wait(agents: tuple[str, ...], timeout_s: float, wake: bool, as_json: bool) -> None:
    """Wait until agents stop working. Default: all that you spawned."""
    waited = workspace().do(WaitForAgents(agents=agents, timeout_s=timeout_s, wake=wake))
    if as_json:
        emit(waited)
    for name, state in () if as_json else waited["states"].items():
        say(f"{name} is {state}.")
    if waited["timed_out"]:
        raise HiveError(f"still working after {timeout_s:g} s", "wait again, or give a longer --timeout")


@agent.command("resume")
@_agent
@reporting(_receipt)
def resume_one(agent: str) -> Receipt:
    """Start an exited or closed agent again, with its conversation and its limits."""
    return workspace().do(ResumeAgent(agent=agent))


@agent.command()
@_agent
@reporting(_receipt)
def close(agent: str) -> Receipt:
    """Stop an agent and remove its pane."""
    return workspace().do(CloseAgent(agent=agent))


@agent.command(hidden=True)
@click.option("--guard", metavar="HARNESS", help="Decide a tool call.")
def hook(guard: str | None) -> None:
    """The hook, for a file that can name no path. Otherwise it prints nothing, since that would reach the model."""
    if guard and (home := Home()).workspaces():
        from hived.client.hooking import become_hook

        become_hook(home, guard)
    with suppress(HiveError, ValueError, KeyError, OSError):
        if "HIVE_AGENT" in os.environ:
            event = json.load(sys.stdin)
            workspace().poll(ReportHook(event=event["hook_event_name"], thread=event.get("session_id")))


def _show_turn(result: Turn | SpawnPolicy) -> None:
    if "reply" in result:
        say_block(result["reply"].expandtabs())
        say(f"To go on: hive spawn --target {result['target']} --conversation {result['session']} MESSAGE", err=True)
        return
    say(f"You count as {result['agent']}, at depth {result['depth']}.")
    rows = ((t["name"], t["max_depth"], "yes" if t["allowed"] else "no") for t in result["targets"])
    table(["target", "max depth", "allowed"], rows, "No targets are configured: see [spawn] in .hive/config.toml.")


@click.command()
@click.argument("message", default="")
@click.option("--target", metavar="PROFILE", help="Whom to talk to.")
@click.option("--conversation", "session", metavar="KEY", help="Go on with an earlier conversation.")
@click.option("--message-file", metavar="F", help="Read the message from a file.")
@click.option("--info", is_flag=True, help="Only show your targets and depth.")
@reporting(_show_turn)
def spawn(
    message: str, target: str | None, session: str | None, message_file: str | None, info: bool
) -> Turn | SpawnPolicy:
    """Hold a headless conversation with a profile."""
    if message_file and message:
        raise click.UsageError("give MESSAGE or --message-file, not both")
    try:
        message = read_file(message_file).decode("utf-8-sig") if message_file else message
    except UnicodeDecodeError as error:
        raise HiveError(f"{message_file} is not UTF-8 text", "save it as UTF-8") from error
    return workspace().do(Converse(message=message.replace("\r\n", "\n"), target=target, session=session, info=info))
