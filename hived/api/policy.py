"""Trust in tools, and the team's policies."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

Level = Literal["allow", "ask", "deny"]


class TrustReport(TypedDict):
    """One rule about tools. Its server and its tool may be globs."""

    server: str
    tool: str
    session: str | None
    level: Level
    locked: bool
    """Whether only an admin can lift it."""
    author: str
    source: Literal["policy", "lock", "team", "session", "device"]
    policy: str | None
    rule: int | None
    """The rule's number in that policy."""
    only: str
    """The further conditions of a policy's rule, in words."""


class SetTrust(Command[Outcome], name="trust.set", who=Who.WRITERS, typed=("trust deny",), reserved=("--lock",)):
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


OWN_SERVER = "hive"
"""The name under which hive's own tools are ruled."""


class PolicyCheck(TypedDict):
    name: str
    ok: bool
    rules: int
    tests: int
    failures: list[str]
    warnings: list[str]


class PolicyReport(TypedDict):
    """One version that is in force."""

    name: str
    event: str
    author: str
    time: str
    reason: str
    rules: int
    text: str
    """This is the policy, written as a file."""
    grants: NotRequired[list["GrantReport"]]


class GrantReport(TypedDict):
    grant: str
    event: str
    to: str
    by: str
    rule: int
    scope: str
    until: str
    is_for_one_conversation: bool


class MovedTool(TypedDict):
    server: str
    tool: str
    before: str
    after: str


class PolicyDifference(TypedDict):
    name: str
    changed: bool
    diff: str
    tools: list[MovedTool]
    """These are the tools whose level would change on this device, in this project."""
    warnings: list[str]
    preview: str
    """All of that, for a person."""


class RulingReport(TypedDict):
    level: Level
    policy: str | None
    rule: int | None
    reason: str
    varies: bool
    """The arguments, or the branch, could change the level."""
    answer: str


class AppliedPolicy(Outcome):
    diff: str


class ApplyPolicy(Command[AppliedPolicy], name="policy.apply"):
    content: bytes
    source: str
    reason: Annotated[str, Constraint(max_length=1024)] = ""
    yes: bool = False


class ComparePolicy(Command[PolicyDifference], name="policy.diff", who=Who.ANYONE):
    content: bytes
    source: str


class ListPolicies(Command[list[PolicyReport]], name="policy.show", who=Who.ANYONE):
    name: str | None = None


class RemovePolicy(Command[Outcome], name="policy.remove"):
    name: str
    yes: bool = False


class ExplainAction(Command[RulingReport], name="policy.explain", who=Who.ANYONE):
    """Explain a call to a server's tool, or else one of `run`, `read`, `write` and `fetch`."""

    server: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    run: str | None = None
    read: str | None = None
    write: str | None = None
    fetch: str | None = None
    member: str | None = None
    session: str | None = None


class TriedRule(TypedDict):
    policy: str
    rule: int
    level: Level
    calls: int
    maybe: int
    """These further calls might have matched, depending on a state of the checkout that nobody recorded."""
    members: int
    says: str


class StoppedCall(TypedDict):
    line: str
    level: Level
    rule: int
    why: str


class Trial(TypedDict):
    calls: int
    rules: list[TriedRule]
    stopped: list[StoppedCall]
    """Only this device's own calls are ever listed."""
    notes: list[str]


class TrialPage(TypedDict):
    trial: Trial
    next: int | None
    total: int


class TryPolicy(Command[TrialPage], name="policy.try", who=Who.ANYONE, reserved=("--team",)):
    """Judge some lines, or else one page of the record. With no content, the policies in force are tried."""

    content: bytes | None = None
    source: str = ""
    lines: tuple[str, ...] | None = None
    after: int = 0


class TryOnTeam(Command[Trial], name="policy.try.team"):
    """Have every device try a policy, or if that has begun, add up what has come back."""

    content: bytes
    source: str


class TrialReport(TypedDict):
    trial: str
    author: str
    time: str
    until: str
    text: str
    shared: list[int]
    """This is what this device has told the team: how many calls each rule matched."""


class ListTrials(Command[list[TrialReport]], name="policy.trials", who=Who.ANYONE):
    pass


class TakeNotices(Command[list[str]], name="notices", who=Who.ANYONE):
    """Give what a person is to be told only once."""
