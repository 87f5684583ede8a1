"""Agents, and what their harnesses report."""

from typing import Annotated, TypedDict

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


class Attachment(TypedDict):
    tmux: list[str]
    target: str
    name: str


class ReportHook(Command[None], name="agent.hook", who=Who.ANYONE):
    event: str
    thread: Annotated[str, Constraint(pattern="^\\w[\\w-]{0,63}\\Z")] | None = None


class ListAgents(Command[list[AgentReport]], name="agent.list", who=Who.ANYONE, tool="agent_list", only_reads=True):
    """List the agents and their states."""
