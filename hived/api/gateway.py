"""Listing and calling tools, as an agent would."""

from typing import Any, TypedDict

from hived.api.command import Command, Who
from hived.api.policy import Level


class ToolReport(TypedDict):
    server: str
    tool: str
    name: str
    description: str
    level: Level
    held: bool
    withheld: bool
    """Whether the tool is hidden because its definition would upset a client, and has no plain repair."""
    note: str | None
    annotations: dict[str, Any]
    policy: str | None
    rule: int | None
    reason: str
    varies: bool
    """The arguments, or the branch, could change the level."""


class CallTool(Command[dict[str, Any]], name="mcp.call", who=Who.ANYONE):
    id: str
    tool: str
    arguments: dict[str, Any] = {}


class ListTools(Command[list[ToolReport]], name="mcp.tools", who=Who.ANYONE):
    id: str | None = None
