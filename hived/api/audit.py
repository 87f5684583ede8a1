"""Questions about calls and about devices."""

from typing import Annotated, Literal, NotRequired, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who
from hived.api.team import MemberReport

Grouping = Literal["server", "tool", "member", "project", "day", "program", "rule", "agent", "session"]
CostGrouping = Literal["member", "project", "model", "todo", "day", "agent", "session"]
Millis = Annotated[int, Constraint(ge=0, le=2**53)]


class CallFilter(TypedDict):
    """Names may be globs. `until_ms` is the first moment that is left out."""

    since_ms: Millis
    until_ms: Millis
    server: str | None
    tool: str | None
    member: str | None
    project: str | None
    decision: str | None
    run: NotRequired[str | None]


EVERY_CALL = CallFilter(since_ms=0, until_ms=2**53, server=None, tool=None, member=None, project=None, decision=None)


class Tally(TypedDict):
    keys: list[str]
    calls: int
    refused: int
    failed: int
    median_ms: int | None
    p95_ms: int | None


class Usage(TypedDict):
    total: Tally
    rows: list[Tally]
    notes: list[str]
    """Why the figures may be too low."""


class CallReport(TypedDict):
    time: str
    member: str
    project: str
    agent: str
    client: str
    server: str
    tool: str
    decision: str
    failed: bool
    duration_ms: int
    rule: str
    """The policy and the number of the rule that refused or held it, as `default:4`."""
    program: str
    session: str
    count: int
    """Calls of an agent's own tools that no rule matched are listed together."""


class OwnCall(TypedDict):
    time: str
    client: str
    decision: str
    rule: str
    folder: str
    text: str
    project: str
    agent: str
    session: str
    conversation: str
    server: str
    tool: str
    program: str


class OwnCallPage(TypedDict):
    calls: list[OwnCall]
    next: list[int] | None


class Cost(TypedDict):
    key: str
    tokens: int
    usd: float | None
    """This is an estimate for the tokens that have a known price, or None if none has."""
    unpriced_tokens: int


class CallPage(TypedDict):
    calls: list[CallReport]
    next: list[int] | None


class Unused(TypedDict):
    server: str
    tool: str | None
    """None if the whole server was."""


class UnusedReport(TypedDict):
    unused: list[Unused]
    notes: list[str]


class DeviceStatus(MemberReport):
    """The fields from `version` on are the device's own word, and None where it has given none."""

    person: str
    ci: bool
    heard: str | None
    version: str | None
    policy: Literal["current", "differs"] | None
    audit: str | None
    clients: dict[str, str]
    agents: dict[str, dict[str, str]]
    """For each, any `cause` of its being unguarded, and the days of `hook_called` and `last_ran`."""
    exceptions: int
    approvals: list[str]
    missing_secrets: list[str]
    shortfalls: list[str]


class CountCalls(Command[Usage], name="audit", who=Who.ANYONE, reserved=("--local", "--keep", "--erase")):
    where: CallFilter
    by: tuple[Grouping, ...] = ()


class ListCalls(Command[CallPage], name="audit.calls", who=Who.ANYONE):
    where: CallFilter
    after: tuple[Millis, Millis] = (0, 0)


class ListOwnCalls(Command[OwnCallPage], name="audit.local"):
    where: CallFilter
    after: tuple[Millis, Millis] = (0, 0)
    last: Annotated[int, Constraint(ge=0, le=1000)] = 0


class KeepRecord(Command[Outcome], name="audit.keep"):
    days: Annotated[int, Constraint(ge=0, le=365)] | None = None
    erase: bool = False


class SumCosts(Command[list[Cost]], name="audit.cost", who=Who.ANYONE):
    where: CallFilter
    by: CostGrouping = "member"


class ListUnused(Command[UnusedReport], name="audit.unused", who=Who.ANYONE):
    where: CallFilter


class ListMembers(
    Command[list[DeviceStatus]], name="members.list", who=Who.ANYONE, typed=("members list", "members check")
):
    pass
