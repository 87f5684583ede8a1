"""Council runs."""

from typing import Annotated, Literal, NotRequired, TypedDict

from hived.api.command import Command, Constraint, Who

CouncilRole = Literal["queen", "scout", "architect", "forger", "sentinel", "scribe"]
Preset = Literal["quick", "standard", "deep", "audit"]
Verdict = Literal["pass", "pass_with_limitations", "fail", "blocked"]
GuardedStep = Literal["commit", "push", "destroy"]
Text = Annotated[str, Constraint(pattern=r"\S")]
Criteria = Annotated[tuple[Text, ...], Constraint(min_length=1, max_length=30)]


class CitedFinding(TypedDict):
    claim: Text
    confidence: Literal["high", "medium", "low"]
    evidence: NotRequired[tuple[str, ...]]
    criterion: NotRequired[int | None]


class CouncilTurn(TypedDict, total=False):
    """What an agent is told of a run: the current role's brief, or the review."""

    run_id: str
    preset: str | None
    role: str | None
    status: str
    fix_cycles: int
    brief: str
    review: str
    note: str


class RunStep(TypedDict):
    role: str
    summary: str
    verdict: str | None
    objection: str
    findings: list[CitedFinding]


class RunCheck(TypedDict):
    id: str
    command: str
    exit: int
    tree: str


class CheckOutput(RunCheck):
    output: str


class RunReport(TypedDict):
    run_id: str
    preset: str | None
    role: str | None
    status: Literal["running", "complete", "partial", "blocked", "failed"]
    fix_cycles: int
    goal: str
    criteria: list[str]
    constraints: list[str]
    checks: list[str]
    owner: str
    session: str | None
    steps: list[RunStep]
    evidence: list[RunCheck]
    review: str | None
    notes: list[str]


class StartRun(Command[RunReport], name="council.start"):
    goal: str = ""
    criteria: Annotated[tuple[Text, ...], Constraint(max_length=30)] = ()
    checks: tuple[Text, ...] = ()
    constraints: tuple[str, ...] = ()
    preset: Preset | None = None
    allow: tuple[GuardedStep, ...] = ()
    timeout_s: Annotated[int, Constraint(ge=1)] | None = None
    with_agents: bool = False
    todo: str | None = None
    """Its session holds this todo, whose text is the goal if none is given."""


class BeginOwnRun(Command[CouncilTurn], name="council.begin", who=Who.WRITERS, tool="council_start"):
    """Start a council run, in which you play each role in turn. Returns the first brief."""

    goal: Text
    criteria: Criteria
    constraints: tuple[str, ...] = ()
    preset: Preset | None = None


class GetTurn(Command[CouncilTurn], name="council.turn", who=Who.ANYONE, tool="council_status", only_reads=True):
    """The current role's brief, or the review of a run that has ended."""

    run_id: str


class RunChecks(Command[list[CheckOutput]], name="council.check", who=Who.ANYONE, tool="council_check"):
    """Have hive run the contract's checks. Cite their ids as evidence."""

    run_id: str


class HandOff(Command[CouncilTurn], name="council.handoff", who=Who.ANYONE, tool="council_handoff"):
    """End your role's turn. Its brief says which parts to give."""

    run_id: str
    role: CouncilRole
    summary: Text
    next_action: Text
    findings: Annotated[tuple[CitedFinding, ...], Constraint(description="evidence: check:N or PATH:FIRST-LAST.")] = ()
    files: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    blocker: Annotated[str, Constraint(description="Stops the run.")] = ""
    preset: Preset | None = None
    skip: tuple[CouncilRole, ...] = ()
    scope: tuple[str, ...] = ()
    verdict: Verdict | None = None
    limitations: tuple[str, ...] = ()
    scenarios: tuple[str, ...] = ()


class ListRuns(Command[list[RunReport]], name="council.list", who=Who.ANYONE):
    pass


class ShowRun(Command[RunReport], name="council.status", who=Who.ANYONE, typed=("council status", "council review")):
    run_id: str


class CancelRun(Command[RunReport], name="council.cancel"):
    run_id: str


class ResumeRun(Command[RunReport], name="council.resume"):
    run_id: str
    note: Annotated[str, Constraint(max_length=4000)] = ""
    timeout_s: Annotated[int, Constraint(ge=1)] | None = None
