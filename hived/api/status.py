"""The daemon itself: its state, its health, and stopping it."""

from typing import Annotated, Literal, TypedDict

from hived.api.agents import Attention
from hived.api.command import Command, Constraint, Who
from hived.api.forwarding import ForwardReport
from hived.api.history import Change, Conflict
from hived.api.policy import PolicyReport, TrustReport
from hived.api.queue import RunnerReport
from hived.api.servers import HealthReport, ServerReport
from hived.api.sessions import Overlap
from hived.api.team import MailboxReport, MemberReport, Peer, Role


class FileError(TypedDict):
    file: str
    line: int | None
    cause: str


class WarningReport(TypedDict):
    code: str
    message: str
    hint: str


class Status(TypedDict):
    workspace: str
    workspace_name: str
    device: str
    device_name: str | None
    role: Role | None
    pid: int
    version: str
    outdated: bool
    program: str
    """The `hive` command that the daemon came with."""
    socket: str
    listen: str | None
    events: int
    heads: list[str]
    digest: str
    peers: list[Peer]
    mailbox: MailboxReport | None
    forwards: list[ForwardReport]
    mcp: HealthReport
    approvals: int
    agents: Attention
    inbox: int
    """How many items need the person, or are unread."""
    runner: RunnerReport | None
    overlaps: dict[str, list[Overlap]]
    """These are the overlaps of this device's sessions, by the session's name."""
    errors: list[FileError]
    conflicts: list[Conflict]
    unknown_kinds: dict[str, int]
    warnings: list[str]
    """Each is the message and the hint of one of `warning_details`, as one sentence."""
    warning_details: list[WarningReport]


class PastState(TypedDict):
    at: Change
    events: int
    digest: str
    members: list[MemberReport]
    servers: list[ServerReport]
    trust: list[TrustReport]
    policies: list[PolicyReport]
    conflicts: list[Conflict]


class FindingReport(TypedDict):
    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fix: str


class GetStatus(Command[Status], name="status", who=Who.ANYONE, typed=("status", "up")):
    pass


class GetPastStatus(Command[PastState], name="status.at", who=Who.ANYONE):
    event: str


class WaitForChange(Command[int], name="changes", who=Who.ANYONE):
    """A number that differs from `after` once anything has changed, in the log or only here."""

    after: int | None = None
    wait: Annotated[float, Constraint(ge=0, le=60)] = 10


class StopDaemon(Command[None], name="down"):
    pass


class RunDoctor(Command[list[FindingReport]], name="doctor"):
    pass


def passed(check: str, detail: str) -> FindingReport:
    return FindingReport(check=check, level="ok", detail=detail, fix="")


def flagged(check: str, detail: str, fix: str, level: Literal["warning", "problem"] = "warning") -> FindingReport:
    fix = fix or "put that right, and run `hive doctor` again"
    return FindingReport(check=check, level=level, detail=detail, fix=fix)
