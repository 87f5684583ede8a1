"""The steps of a todo: start, work, check, review and land. Each gives the task as it is afterwards."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
from msgspec.structs import replace

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.sessions import NewSession
from hived.base.wording import plain
from hived.core.device.ids import id_for, new_id
from hived.core.work import ParkedCalls, SessionUsage
from hived.work.agents.launching import CARRY_ON
from hived.work.agents.store import LocalAgent
from hived.work.council.commands import CouncilCommands
from hived.work.queue import wording
from hived.work.queue.delivering import Delivering
from hived.work.queue.store import Cause, QueuedTask, TaskStep
from hived.work.queue.turns import TurnEnd, UnattendedTurns
from hived.work.sessions.changes import difference, uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.preparing import Beginning
from hived.work.sessions.starting import continuing
from hived.work.sessions.store import slug_of
from hived.work.sessions.unsaved import Unsaved
from hived.work.todos.todos import Todos

WATCH_S = 1.0
BUDGET_LOOKS = 5
"""The cost so far is looked up once in this many looks."""


class Steps:
    def __init__(
        self,
        todos: Todos,
        sessions: SessionsFeature,
        turns: UnattendedTurns,
        delivering: Delivering,
        council: CouncilCommands,
        usage: SessionUsage,
        parked_calls: ParkedCalls,
    ) -> None:
        self._todos = todos
        self._sessions = sessions
        self._turns = turns
        self._council = council
        self._usage = usage
        self._parked_calls = parked_calls
        self.by_name: dict[TaskStep, Callable[[QueuedTask], Awaitable[QueuedTask]]] = {
            "start": self._start,
            "work": self._work,
            "check": delivering.check,
            "review": self._review,
            "land": delivering.land,
        }

    async def _start(self, task: QueuedTask) -> QueuedTask:
        todo, store = self._todos.get(task.todo), self._sessions.store
        if not (id := todo.claims[0].event.holder.session if todo.claims else ""):
            name = f"{todo.id}-{slug_of(plain(todo.title))[:30].rstrip('-')}"
            is_taken = any(own.session.name == name for own in store.all("active", "corrupted"))
            request = NewSession(name=f"{name}-{new_id()}" if is_taken else name, todo=todo.id)
            beginning = continuing(todo, request) or Beginning(None)
            id = (
                await self._sessions.starter.create(Caller(Path(task.project)), request, beginning, has_windows=False)
            )["id"]
        return replace(task.then("work"), session=id)

    async def _work(self, task: QueuedTask) -> QueuedTask:
        record = await self._turns.agent(task)
        task, end = await self._turn(task, record, wording.for_agent(task, remembers=record.thread is not None))
        if isinstance(end, QueuedTask):
            return end
        if end.how == "cut":
            return replace(task, message=f"{CARRY_ON} {task.message.removeprefix(CARRY_ON).strip()}".strip())
        task, has_work = replace(task, reply=end.text), await self._has_work(task)
        if end.how == "failed":
            fault = f"{record.name} failed: {end.text[-2000:]}"
            after = task.sent_back(fault, f"Your last turn failed. Its output ends:\n{end.text[-2000:]}")
            return after.parked("start", fault) if after.step == "parked" and not has_work else after
        if wording.asks_question(end.text):
            return task.parked("question")
        if not has_work:
            own = self._sessions.store.with_clone(task.session)
            aside = (await self._sessions.remover.work(Caller(), own, earlier=Unsaved([], [], []))).phrases()
            return task.parked("no-change", f"Besides its branch, it has {'; '.join(aside)}." if aside else "")
        return task.then("land" if task.orders.land != "ask" and not task.orders.review else "check")

    async def _review(self, task: QueuedTask) -> QueuedTask:
        before = await self._diff(task)
        if task.orders.review == "council":
            task, has_passed, said = await self._ask_council(task)
        else:
            record = replace(await self._turns.agent(task, reviews=True), thread=None)
            task, end = await self._turn(task, record, wording.for_reviewer(task, before))
            if isinstance(end, QueuedTask):
                return end
            if end.how == "cut":
                return task
            is_refusal = end.how == "failed" and record.program.harness is None
            has_passed, said = wording.verdict_in(end.text) if end.how == "finished" else None, end.text
            has_passed = False if is_refusal else has_passed
        if await self._diff(task) != before:
            return replace(task, checks=()).parked("review", "Its reviewer changed the work, so you must judge it.")
        if has_passed is None:
            return task.parked("review", f"Its reviewer gave no verdict: {said}")
        if not has_passed:
            return task.sent_back(f"A reviewer asks for changes:\n{said}")
        return task.parked("review", f"Its reviewer says: {said}") if task.orders.land == "ask" else task.then("land")

    async def _ask_council(self, task: QueuedTask) -> tuple[QueuedTask, bool | None, str]:
        store = self._sessions.store
        caller = Caller(Path(task.project), task.session, store.folder(store.by_id[task.session]))
        goal, id = (
            f"Judge the commits of this branch. Their author was told:\n{task.brief}",
            id_for(f"{task.session}{task.turn}"),
        )
        run = await self._council.audit(
            caller, id, goal, "The work does what was asked, and is right", task.seconds_left
        )
        verdicts = [step["verdict"] for step in run["steps"] if step["verdict"]]
        has_passed = True if run["status"] == "complete" else False if "fail" in verdicts else None
        return replace(task, turn=task.turn + 1), has_passed, run["review"] or ""

    async def _turn(self, task: QueuedTask, record: LocalAgent, prompt: str) -> tuple[QueuedTask, TurnEnd | QueuedTask]:
        """Take a turn within the task's limits. In place of its end, this may give the task as it is parked."""
        end, cause = TurnEnd("cut"), await self._obstacle(task, 0, with_cost=True)

        async def watch(scope: trio.CancelScope) -> None:
            nonlocal cause
            began_s, looks = trio.current_time(), 0
            while not cause:
                await trio.sleep(WATCH_S)
                looks += 1
                cause = await self._obstacle(task, trio.current_time() - began_s, with_cost=not looks % BUDGET_LOOKS)
            scope.cancel()

        refusal: HiveError | None = None
        if not cause:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(watch, nursery.cancel_scope)
                try:
                    end = await self._turns.take(task, record, prompt)
                except HiveError as error:
                    refusal = error
                nursery.cancel_scope.cancel()
        if refusal:
            raise refusal
        if cause:
            await self._turns.stop(task, record)
        if record.program.harness or task.orders.budget:
            tokens, usd = await self._usage.spent_in(task.session)
            task = replace(task, tokens=tokens, usd=usd)
        task = replace(task, turn=task.turn + 1)
        cause = "ask" if self._parked_calls.answer_for(task.session) else "stopped" if end.how == "stopped" else cause
        if cause:
            return task, task.parked(cause)
        if end.how == "outage":
            return task, replace(task, outages=task.outages + 1, detail=end.text[-500:])
        return replace(task, outages=0), end

    async def _obstacle(self, task: QueuedTask, worked_s: float, *, with_cost: bool) -> Cause | None:
        if self._parked_calls.answer_for(task.session):
            return "ask"
        if with_cost and task.orders.budget and task.is_over_budget((await self._usage.spent_in(task.session))[1]):
            return "budget"
        return "timeout" if worked_s >= task.seconds_left else None

    async def _has_work(self, task: QueuedTask) -> bool:
        """A repository that the agent made inside its own is in no diff."""
        if await self._diff(task, "--name-only"):
            return True
        place = self._sessions.store.by_id[task.session]
        return bool((await uncommitted(place, self._sessions.store.clone(place))).untracked)

    async def _diff(self, task: QueuedTask, *flags: str) -> str:
        place = self._sessions.store.by_id[task.session]
        return await difference(place, self._sessions.store.clone(place), *flags)
