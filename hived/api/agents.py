"""Agents, and what their harnesses report."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Who


class AgentReport(TypedDict):
    name: str
    agent_id: str
    actor_id: str
    tmux_target: str | None
    state: str
    read_only: bool
    brief_path: str | None
    role: str
    program: str
    depth: int
    parent: str | None
    session: str | None
    todo_id: str | None
    owner: str
    mine: bool
    stale: bool
    address: str
    """`SESSION/NAME`, or its name if it has no session."""
    attention: Literal["prompt", "finished", "interrupted"] | None
    """Why it waits for this device's owner."""
    since: str | None
    """When it took on its state, if it runs here."""


class Attention(TypedDict):
    """This device's agents, by address. Those that have waited longest come first."""

    prompt: list[str]
    finished: list[str]
    down: list[str]


class Attachment(TypedDict):
    tmux: list[str]
    target: str
    name: str


class ReportHook(Command[None], name="agent.hook", who=Who.ANYONE):
    event: str
    thread: Annotated[str, Constraint(pattern="^\\w[\\w-]{0,63}\\Z")] | None = None


class ListAgents(Command[list[AgentReport]], name="agent.list", who=Who.ANYONE, tool="agent_list", only_reads=True):
    """List the agents and their states."""
