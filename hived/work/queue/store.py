"""What this device's runners were told to do, and how far each of their todos has come."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hive_protocol.projections.sessions import CheckResult
from hive_protocol.projections.todos import HeldStage, TodoStaged
from hived.api.queue import LandMode, RunnerState
from hived.base.durations import as_duration
from hived.core.device.private import PrivateStore
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic

TaskStep = Literal["start", "work", "check", "review", "land", "merge", "parked"]
Cause = Literal[
    "review",
    "question",
    "no-change",
    "ask",
    "attempts",
    "budget",
    "timeout",
    "stopped",
    "start",
    "landing",
    "edited",
    "blocked",
]

_STAGES: dict[TaskStep, HeldStage] = {
    "start": "working",
    "work": "working",
    "check": "checking",
    "review": "reviewing",
    "land": "checking",
    "merge": "reviewing",
    "parked": "needs-you",
}
_REASONS: dict[Cause, str] = {
    "review": "its work is ready for review",
    "question": "its agent asks a question",
    "no-change": "its agent changed nothing",
    "ask": "a call of its agent's waits for an answer",
    "attempts": "it has used up its attempts",
    "budget": "it has used up its budget",
    "timeout": "it has used up its time",
    "stopped": "its agent was stopped",
    "start": "it failed before any work",
    "landing": "its landing failed",
    "edited": "someone else has rewritten it since it was taken",
    "blocked": "it now waits for another todo",
}


class Orders(Struct, frozen=True):
    """These are the flags of `hive work`. A todo keeps those under which it was taken."""

    jobs: int
    harness: str
    retries: int
    review: str | None
    land: LandMode
    budget: float | None
    timeout_s: float
    authors: tuple[str, ...]
    """These are keys of devices, or else `anyone`."""
    author_names: tuple[str, ...]
    is_unconfined: bool

    def as_flags(self) -> str:
        flags = [f"--jobs {self.jobs} --harness {self.harness} --retries {self.retries} --land {self.land}"]
        flags += [f"--timeout {as_duration(round(self.timeout_s * 1000))}"]
        flags += [f"--review {self.review}"] if self.review else []
        flags += [f"--budget {self.budget:g}"] if self.budget else []
        flags += [f"--from {name}" for name in self.author_names]
        return " ".join(flags + (["--unconfined"] if self.is_unconfined else []))


class Runner(Struct, frozen=True):
    orders: Orders
    state: RunnerState = "on"
    problem: str = ""
    false_starts: int = 0
    """This many todos in a row have failed before any work."""
    landed: tuple[str, ...] = ()


class UsedBefore(Struct, frozen=True):
    """What a todo had used when a person last sent it back. Its limits count from there."""

    attempts: int = 0
    worked_s: float = 0
    usd: float = 0


class QueuedTask(Struct, frozen=True):
    todo: str
    project: str
    orders: Orders
    brief: str
    title: str
    details: str
    heard: tuple[str, ...]
    """These are the hashes of the todo's texts that its agent has been given."""
    step: TaskStep = "start"
    session: str = ""
    turn: int = 1
    """This is the number of the agent's or the reviewer's next turn, or of the one that is under way."""
    message: str = ""
    """The agent's next turn begins with this."""
    attempts: int = 1
    worked_s: float = 0
    tokens: int = 0
    usd: float | None = None
    since: UsedBefore = UsedBefore()
    outages: int = 0
    """The current step has been put off this many times in a row."""
    cause: Cause | None = None
    detail: str = ""
    parked_ms: int = 0
    reply: str = ""
    checks: tuple[CheckResult, ...] = ()
    seen: str = ""
    """This is the commit of which a person last asked for changes."""
    shown: str = ""
    """This is the hash of the work as a person last read it."""
    pull_request: str = ""

    @property
    def is_resting(self) -> bool:
        return self.step in ("parked", "merge")

    @property
    def is_stuck(self) -> bool:
        return self.step == "parked" and self.cause not in ("review", "blocked")

    @property
    def stage(self) -> HeldStage:
        return _STAGES[self.step]

    @property
    def reason(self) -> str:
        if self.step == "merge":
            return f"{self.pull_request} waits to be merged" if self.pull_request else "its branch needs a pull request"
        if self.step == "parked" and self.cause:
            return _REASONS[self.cause]
        return "it waits out an outage" if self.outages else ""

    @property
    def seconds_left(self) -> float:
        return self.orders.timeout_s + self.since.worked_s - self.worked_s

    def is_over_budget(self, usd: float | None) -> bool:
        return self.orders.budget is not None and (usd or 0) - self.since.usd >= self.orders.budget

    def staged(self) -> TodoStaged:
        cost = None if self.usd is None else round(self.usd * 1e6)
        return TodoStaged(
            self.todo, self.stage, self.reason, self.attempts, round(self.worked_s * 1000), self.tokens, cost
        )

    def then(self, step: TaskStep) -> "QueuedTask":
        return replace(self, step=step, outages=0, cause=None)

    def parked(self, cause: Cause, detail: str = "") -> "QueuedTask":
        return replace(self.then("parked"), cause=cause, detail=detail, parked_ms=now_ms())

    def told(self, message: str) -> "QueuedTask":
        """Give the agent another turn in the same attempt."""
        return replace(self.then("work" if self.session else "start"), message=message, checks=(), shown="")

    def sent_back(self, fault: str, advice: str = "") -> "QueuedTask":
        """Give the agent another attempt, if it has one left."""
        if self.attempts - self.since.attempts > self.orders.retries:
            return self.parked("attempts", fault)
        return replace(self.told(advice or fault), attempts=self.attempts + 1, detail=fault)

    def renewed(self, message: str) -> "QueuedTask":
        """A person has sent it back, so its attempts, time and budget begin anew."""
        since = UsedBefore(self.attempts, self.worked_s, self.usd or 0)
        return replace(self.told(message), attempts=self.attempts + 1, since=since, detail="")


class LastRun(Struct, frozen=True):
    session: str
    reply: str
    kept: str = ""
    """If its session is still active, this says what that holds."""


class QueueStore:
    def __init__(self, private: PrivateStore) -> None:
        self.runners = private.table("runners", Runner, Topic.QUEUE)
        """These are by project."""
        self.tasks = private.table("queued tasks", QueuedTask, Topic.QUEUE)
        self.answers = private.table("answers about todos", tuple[str, bool], Topic.QUEUE)
        """For a todo that others wrote: the hash of the text that the person was shown, and whether they said yes."""
        self.last_runs = private.table("last runs", LastRun)

    def of(self, project: object) -> list[QueuedTask]:
        return [task for task in self.tasks.values() if task.project == str(project)]
