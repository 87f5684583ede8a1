"""Trust in tools."""

from typing import Literal, TypedDict

from hived.api.command import Command, Outcome, Who

Level = Literal["allow", "ask", "deny"]


class TrustReport(TypedDict):
    server: str
    tool: str
    session: str | None
    level: Level
    locked: bool
    author: str


class SetTrust(Command[Outcome], name="trust.set", who=Who.WRITERS):
    server: str
    tool: str
    level: Level | None
    session: str | None = None
    lock: bool = False
    more_tools: tuple[str, ...] = ()
    """These are set with it, or none is."""


class GetTrust(Command[Level], name="trust.get", who=Who.ANYONE):
    server: str
    tool: str
    session: str | None = None


class ListTrust(Command[list[TrustReport]], name="trust.list", who=Who.ANYONE):
    pass
