"""The runner, which works through a project's todos, and the review of what it has done."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Who
from hived.api.todos import PassedCheck, Stage, Todo

LandMode = Literal["ask", "auto", "pr"]
RunnerState = Literal["on", "paused", "off"]


class HeldTodo(TypedDict):
    todo: str
    title: str
    stage: Stage
    reason: str
    attempts: int
    session: str | None
    parked: bool
    """Whether it is stuck, and not just waiting for review."""


class RunnerReport(TypedDict):
    state: RunnerState
    flags: str
    problem: str
    """This says why it is paused, or takes no todo just now."""
    idle: bool
    """Whether nothing more can be done without a person."""
    todos: list[HeldTodo]
    landed: list[str]
    """These are the todos that it has finished since it was started."""
    to_approve: list[str]
    queued: int
    notes: list[str]


class StartRunner(Command[RunnerReport], name="work"):
    jobs: Annotated[int, Constraint(ge=1, le=64)] = 2
    harness: str | None = None
    retries: Annotated[int, Constraint(ge=0, le=100)] = 2
    review: str | None = None
    land: LandMode = "ask"
    budget: Annotated[float, Constraint(gt=0, le=1e6)] | None = None
    timeout: str = "1h"
    authors: tuple[str, ...] = ()
    unconfined: bool = False
    keeps_flags: bool = False
    """Whether a runner that was started before goes on with those flags."""


class StopRunner(Command[RunnerReport | None], name="work.stop"):
    pass


class ShowRunner(Command[RunnerReport | None], name="work.show", who=Who.ANYONE):
    pass


class WorkReview(TypedDict):
    todo: str
    title: str
    reason: str
    detail: str
    """This is the last failure, or what the reviewer said."""
    reply: str
    session: str | None
    attempts: int
    checks: list[PassedCheck]
    diff: str
    only_new: bool
    """Whether the diff leaves out what was there when changes were last asked for."""


class ShowReview(Command[WorkReview | None], name="review"):
    """With no todo, the one that has waited longest."""

    todo: str | None = None
    whole: bool = False


class LandReviewed(Command[Todo], name="review.land"):
    todo: str


class RequestChanges(Command[Todo], name="review.changes"):
    todo: str
    text: Annotated[str, Constraint(pattern=r"\S", max_length=50_000)]


class OwnReceipt(TypedDict):
    """This part of a todo's receipt stays on the device that ran it."""

    reply: str
    commands: list[str]


class ShowOwnReceipt(Command[OwnReceipt], name="todo.receipt", who=Who.ANYONE):
    todo: str
