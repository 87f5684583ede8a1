"""Council runs. A run is a numbered series of events that only its device can write, and `Run` is their sum."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hive_protocol.events import Key, Name, Setting
from hive_protocol.registers import View

Role = Literal["queen", "scout", "architect", "forger", "sentinel", "scribe"]
Preset = Literal["quick", "standard", "deep", "audit"]
Verdict = Literal["pass", "pass_with_limitations", "fail", "blocked"]
RunStatus = Literal["running", "complete", "partial", "blocked", "failed"]
GuardedStep = Literal["commit", "push", "destroy"]
Text = Annotated[str, Meta(pattern=r"\S")]


class Contract(Struct, frozen=True, omit_defaults=True):
    goal: str
    criteria: tuple[str, ...]
    checks: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    preset: Preset | None = None
    allowed: tuple[GuardedStep, ...] = ()
    """What a person has agreed to."""


class Finding(Struct, frozen=True, omit_defaults=True):
    claim: Text
    confidence: Literal["high", "medium", "low"]
    evidence: tuple[str, ...] = ()
    criterion: int | None = None
    """The criterion that it shows to be met, counting from 1."""


class Handoff(Struct, frozen=True, omit_defaults=True):
    role: Role
    summary: Text
    next_action: Text
    findings: tuple[Finding, ...] = ()
    files: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    blocker: str = ""
    preset: Preset | None = None
    skip: tuple[Role, ...] = ()
    scope: tuple[str, ...] = ()
    verdict: Verdict | None = None
    limitations: tuple[str, ...] = ()
    scenarios: tuple[str, ...] = ()


class RunEvent(Setting):
    run: Name
    number: int

    table = "runs"

    def key(self, author: bytes) -> Key:
        return (self.run, self.number, author)

    def subject(self) -> str:
        return f"step {self.number} of the run {self.run}"


class RunStarted(RunEvent, tag="council.started"):
    contract: Contract
    tree: str
    """The hash of the working tree."""
    session: Name | None = None

    def describe(self) -> str:
        return f"started the council run {self.run}: {self.contract.goal}"


class RunChecked(RunEvent, tag="council.checked"):
    """The daemon ran one of the contract's checks. Its output stays on that device."""

    command: str
    exit: int
    tree: str
    duration_ms: int

    def describe(self) -> str:
        return f"ran `{self.command}` for the run {self.run}: exit {self.exit}"


class RunAdvanced(RunEvent, tag="council.advanced"):
    handoff: Handoff
    tree: str
    next: Role | None
    fix_cycles: int
    objection: str = ""
    """What the daemon measured against this handoff."""

    def describe(self) -> str:
        verdict = f" ({self.handoff.verdict})" if self.handoff.verdict else ""
        return f"took {self.handoff.role}'s handoff in the run {self.run}{verdict}: {self.handoff.summary[:120]}"


class RunEnded(RunEvent, tag="council.ended"):
    status: Literal["complete", "partial", "blocked", "failed"]
    review: str

    def describe(self) -> str:
        return f"ended the run {self.run}: {self.status}"


class RunResumed(RunEvent, tag="council.resumed"):
    """A person has cleared what blocked the run. It is the only event that may follow an end."""

    role: Role
    tree: str
    note: str = ""

    def describe(self) -> str:
        return f"resumed the run {self.run}, with {self.role}"


@dataclass
class Run:
    id: str
    author: bytes
    start: RunStarted
    time_ms: int = 0
    checks: list[RunChecked] = field(default_factory=list)
    steps: list[RunAdvanced] = field(default_factory=list)
    end: RunEnded | None = None
    resumed: RunResumed | None = None
    """This is set until the next step."""
    length: int = 1

    def add(self, event: RunEvent) -> None:
        self.length += 1
        match event:
            case RunChecked():
                self.checks.append(event)
            case RunAdvanced():
                self.steps.append(event)
                self.resumed = None
            case RunResumed():
                self.end, self.resumed = None, event
            case RunEnded():
                self.end = event

    @property
    def contract(self) -> Contract:
        return self.start.contract

    @property
    def preset(self) -> Preset | None:
        return self.contract.preset or (queens.handoff.preset if (queens := self.last("queen")) else None)

    @property
    def role(self) -> Role | None:
        """Whose turn it is."""
        if self.end:
            return None
        return self.resumed.role if self.resumed else self.steps[-1].next if self.steps else "queen"

    @property
    def tree(self) -> str:
        """The files as the current turn found them."""
        return (self.resumed or (self.steps[-1] if self.steps else self.start)).tree

    @property
    def status(self) -> RunStatus:
        return self.end.status if self.end else "running"

    @property
    def fix_cycles(self) -> int:
        return self.steps[-1].fix_cycles if self.steps else 0

    def last(self, role: Role) -> RunAdvanced | None:
        return next((step for step in reversed(self.steps) if step.handoff.role == role), None)


def read(view: View, id: str, author: bytes) -> Run | None:
    first = view.live(RunEvent.table, (id, 0, author))
    if not first or not isinstance(first[0].event, RunStarted):
        return None
    run = Run(id, author, first[0].event, first[0].time_ms)
    for number in itertools.count(1):
        writes = view.live(RunEvent.table, (id, number, author))
        if not writes or (run.end and not isinstance(writes[0].event, RunResumed)):
            break
        run.add(writes[0].event)
    return run


def everyones(view: View) -> Iterable[Run]:
    started = (read(view, id, author) for id, number, author in view.registers(RunEvent.table) if number == 0)
    return sorted(filter(None, started), key=lambda run: (run.time_ms, run.id))
