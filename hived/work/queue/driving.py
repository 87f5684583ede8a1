"""Taking one todo through its steps until it rests, and clearing up after it."""

import functools
import logging
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hived.api.caller import Caller
from hived.api.errors import HiveError, sole_error
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.work import ParkedCalls
from hived.team.peers import Peers
from hived.work.agents.feature import AgentsFeature
from hived.work.landing.finishing import Finisher
from hived.work.queue.choosing import TodoChoice
from hived.work.queue.confining import Confiner
from hived.work.queue.steps import Steps
from hived.work.queue.store import LastRun, QueuedTask, QueueStore, Runner
from hived.work.queue.wording import is_outage
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.claims import MAILBOX_S
from hived.work.todos.feature import TodosFeature

logger = logging.getLogger(__name__)

FALSE_STARTS = 3
OUTAGE_S = (2.0, 300.0)
TICK_S = 15.0
CUTS = 10
"""A turn that is cut off this often in a row, with the daemon running, is taken to be stopped on purpose."""
RUNS_KEPT = 1000


class TaskDriver:
    def __init__(
        self,
        core: Core,
        peers: Peers,
        store: QueueStore,
        steps: Steps,
        choice: TodoChoice,
        agents: AgentsFeature,
        todos: TodosFeature,
        sessions: SessionsFeature,
        finisher: Finisher,
        confiner: Confiner,
        parked_calls: ParkedCalls,
    ) -> None:
        self.driving: dict[str, trio.CancelScope] = {}
        self._writer = core.writer
        self._changes = core.changes
        self._jobs = core.tasks
        self._peers = peers
        self._store = store
        self._steps = steps
        self._choice = choice
        self._hurried = trio.Event()
        self._agents = agents
        self._todos = todos
        self._sessions = sessions
        self._finisher = finisher
        self._confiner = confiner
        self._parked_calls = parked_calls

    def holds(self, task: QueuedTask) -> bool:
        """Whether the todo is still this task's to do."""
        todo = self._todos.board().todos.get(task.todo)
        if todo is None or todo.is_finished or not todo.claims or todo.claims[0].author != self._writer.key:
            return False
        return not task.session or todo.claims[0].event.holder.session == task.session

    def start(self, id: str) -> None:
        self.driving[id] = trio.CancelScope()
        self._jobs.start_job(f"work on the todo {id}", functools.partial(self._drive, id))

    def hurry(self) -> None:
        """End each wait for an outage to pass."""
        self._hurried.set()
        self._hurried = trio.Event()

    async def save(self, task: QueuedTask) -> None:
        await self._store.tasks.put({task.todo: task})
        await self.tell_team(task)

    async def tell_team(self, task: QueuedTask) -> None:
        if not self.holds(task):
            return
        said = self._todos.todos.get(task.todo).staged
        told = (said.event.stage, said.event.reason, said.event.attempts) if said else None
        if told != (task.stage, task.reason, task.attempts):
            await self._writer.append(lambda draft: self._todos.claims.stage(draft, task.staged()))

    async def _drive(self, id: str) -> None:
        try:
            with self.driving[id]:
                await self.tell_team(self._store.tasks[id])
                cuts = 0
                while self.holds(task := self._store.tasks[id]) and not task.is_resting:
                    after = await self._step(task)
                    cuts = (
                        cuts + 1 if (after.step, after.attempts, after.outages) == (task.step, task.attempts, 0) else 0
                    )
                    after = after.parked("stopped") if cuts >= CUTS else after
                    if (
                        self.holds(after)
                        and after.step != "merge"
                        and after.cause in (None, "review")
                        and not after.outages
                    ):
                        after = self._choice.with_news(after)
                    if after.is_resting and after.session:
                        await self._sessions.windows.end(after.session)
                    await self.save(after)
                    await self._count(task, after)
                    if after.outages:
                        with trio.move_on_after(min(OUTAGE_S[0] * 2 ** min(after.outages - 1, 16), OUTAGE_S[1])):
                            await self._hurried.wait()
            if not self.holds(task := self._store.tasks[id]):
                await self._clear(task)
        except Exception:
            await trio.sleep(OUTAGE_S[0])  # The runner starts it again.
            raise
        finally:
            del self.driving[id]
            self._changes.fire(Topic.QUEUE)

    async def _step(self, task: QueuedTask) -> QueuedTask:
        async def keep_time() -> None:
            """A restart must not give a long turn its time anew."""
            while True:
                await trio.sleep(TICK_S)
                await self._store.tasks.put(
                    {task.todo: replace(task, worked_s=task.worked_s + trio.current_time() - began_s)}
                )

        began_s = trio.current_time()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_time)
                after = await self._steps.by_name[task.step](task)
                nursery.cancel_scope.cancel()
        except Exception as group:
            if not isinstance(error := sole_error(group), HiveError):
                logger.exception("the todo %s failed", task.todo)
                error = HiveError(repr(error)[:300], "please report this bug")
            if is_outage(error.message):
                return replace(task, outages=task.outages + 1, detail=error.message)
            return replace(task, turn=task.turn + 1).parked(
                "start" if task.step in ("start", "work") else "landing", error.sentence()
            )
        return after if after.outages else replace(after, worked_s=after.worked_s + trio.current_time() - began_s)

    async def _count(self, before: QueuedTask, after: QueuedTask) -> None:
        """Pause a runner whose todos keep failing before any work."""

        def counted(runner: Runner) -> Runner:
            if after.cause != "start":
                return replace(runner, false_starts=0)
            if runner.false_starts + 1 < FALSE_STARTS or runner.state != "on":
                return replace(runner, false_starts=runner.false_starts + 1)
            problem = f"{FALSE_STARTS} todos in a row failed before any work: {after.detail[-500:]}"
            return replace(runner, state="paused", problem=problem)

        runner = self._store.runners[after.project]
        if after.cause == "start" or (runner.false_starts and before.step == "work" != after.step):
            await self._store.runners.update(after.project, counted)

    async def _clear(self, task: QueuedTask) -> None:
        """The session is recycled, unless it holds work that has not landed."""
        notes = list[str]()
        if (own := self._sessions.store.own(task.session)) and own.state == "active":
            await self._sessions.windows.end(task.session)
            await self._agents.store.close(self._sessions.windows.agents(task.session))
            with suppress(HiveError):
                notes = await self._finisher.recycle(Caller(Path(task.project)), task.session)
        kept = "; ".join(notes) if task.session in self._sessions.store.active_ids() else ""
        await self._parked_calls.forget(task.session)
        await self._confiner.forget(task)
        old = dict.fromkeys(list(self._store.last_runs)[: 1 - RUNS_KEPT])
        await self._store.last_runs.put(old | {task.todo: LastRun(task.session, task.reply, kept)})
        todo = self._todos.board().todos.get(task.todo)
        if todo and todo.is_finished and todo.landings and todo.landings[-1].author == self._writer.key:
            await self._store.runners.update(
                task.project, lambda now: replace(now, landed=(*dict.fromkeys((*now.landed, task.todo)),)[-RUNS_KEPT:])
            )
            if self._todos.board().dependents(task.todo):
                await self._peers.use_mailbox(MAILBOX_S, pushes=True)
        await self._store.tasks.put({task.todo: None})
