"""Keeping each runner's places filled, and waking the todos whose wait is over."""

import math
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections.board import TodoState
from hive_protocol.projections.todos import Holder
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.core.work import ParkedCalls
from hived.team.peers import Peers
from hived.work.queue.choosing import TodoChoice
from hived.work.queue.delivering import Delivering
from hived.work.queue.driving import TaskDriver
from hived.work.queue.store import Orders, QueuedTask, QueueStore
from hived.work.queue.wording import ANSWERS
from hived.work.todos.claims import MAILBOX_S
from hived.work.todos.feature import TodosFeature
from hived.work.todos.reports import stage_of

HOLDER = Holder(name="the runner")
RETRY_S = 5.0
MERGE_LOOK_S = 60.0


class Scheduler:
    def __init__(
        self,
        core: Core,
        peers: Peers,
        store: QueueStore,
        todos: TodosFeature,
        choice: TodoChoice,
        driver: TaskDriver,
        delivering: Delivering,
        parked_calls: ParkedCalls,
    ) -> None:
        self.problems: dict[str, str] = {}
        """This says, for a project, why no todo can be taken just now."""
        self._writer = core.writer
        self._changes = core.changes
        self._repositories = core.repositories
        self._peers = peers
        self._store = store
        self._todos = todos
        self._choice = choice
        self._driver = driver
        self._delivering = delivering
        self._parked_calls = parked_calls
        self._claiming = trio.Lock()
        self._listened_s = -math.inf

    async def tend(self) -> None:
        """This never waits for the network, so a todo that was closed or lost stops at once."""
        for task in list(self._store.tasks.values()):
            if task.todo in self._driver.driving:
                if not self._driver.holds(task) and task.step not in ("start", "land"):
                    self._driver.driving[task.todo].cancel()
            elif not self._driver.holds(task):
                self._driver.start(task.todo)
            elif (answer := self._answer_for(task)) is not None:
                await self._parked_calls.hand_back(task.session)
                await self._driver.save(task.told(ANSWERS.get(answer, ANSWERS["approved"])))
            elif task.cause == "blocked" and not self._todos.board().waiting_for(self._todos.todos.get(task.todo)):
                await self._driver.save(task.then("land"))
            elif task.is_resting:
                await self._driver.tell_team(task)  # A crash may have come between storing that and saying it.
            elif self._busy(task.project) < self._store.runners[task.project].orders.jobs:
                self._driver.start(task.todo)

    async def take_todos(self) -> float | None:
        again_s = None
        async with self._claiming:
            await self._free_strays()
            for project in [project for project, runner in self._store.runners.items() if runner.state == "on"]:
                if await self.awaits_teammate(project):
                    again_s = RETRY_S
                    if trio.current_time() - self._listened_s >= RETRY_S:
                        await self._peers.use_mailbox(MAILBOX_S)
                        self._listened_s = trio.current_time()
                problem = ""
                try:
                    await self._fill(project)
                except HiveError as error:
                    problem, again_s = error.message, RETRY_S
                if self.problems.get(project, "") != problem:
                    self.problems[project] = problem
                    self._changes.fire(Topic.WARNINGS)
        return again_s

    async def look_for_merges(self) -> float | None:
        waiting = [
            task for task in self._store.tasks.values() if task.step in ("land", "merge") and task.orders.land == "pr"
        ]
        for task in (one for one in waiting if one.step == "merge"):
            with suppress(HiveError):
                await self._delivering.look_for_merge(task)
        return MERGE_LOOK_S if waiting else None

    async def is_idle(self, project: str) -> bool:
        """Whether nothing more can be done without a person."""
        is_on = self._store.runners[project].state == "on"
        if is_on and (
            await self._takeable(project) or await self.awaits_teammate(project) or await self._has_run_out(project)
        ):
            return False
        return not self._claiming.locked() and all(
            task.is_resting
            and task.todo not in self._driver.driving
            and self._driver.holds(task)
            and self._answer_for(task) is None
            for task in self._store.of(project)
        )

    async def awaits_teammate(self, project: str) -> bool:
        """Whether a todo that this runner may take waits for one that another device is at work on."""
        board, orders = self._todos.board(), self._store.runners[project].orders

        def is_under_way(todo: TodoState) -> bool:
            if not todo.claims or todo.claims[0].author == self._writer.key or stage_of(board, todo) == "needs-you":
                return False
            is_runners = todo.staged or todo.claims[0].event.holder == HOLDER or todo.claims[0].event.holder.session
            return bool(is_runners) and now_ms() - (todo.staged or todo.claims[0]).time_ms < orders.timeout_s * 1000

        own = [
            todo
            for todo in await self._choice.open_to(Path(project))
            if self._choice.standing(todo, orders) == "trusted"
        ]
        return any(todo.claims and todo.claims[0].event.tentative for todo in own if is_under_way(todo)) or any(
            is_under_way(board.todos[id]) for todo in own for id in board.waiting_for(todo)
        )

    def _answer_for(self, task: QueuedTask) -> str | None:
        """The answer for which a task was parked, if that has come."""
        if task.step != "parked" or task.cause != "ask":
            return None
        return None if (answer := self._parked_calls.answer_for(task.session)) == "waiting" else answer or ""

    def _busy(self, project: str) -> int:
        return sum(task.todo in self._driver.driving for task in self._store.of(project))

    def _has_room(self, project: str) -> bool:
        runner, driving = self._store.runners[project], self._driver.driving
        taken = sum(not task.is_resting or task.todo in driving for task in self._store.of(project))
        return runner.state == "on" and taken < runner.orders.jobs

    def _is_wanted(self, todo: TodoState, orders: Orders) -> bool:
        return todo.id not in self._store.tasks and self._choice.standing(todo, orders) == "trusted"

    async def _takeable(self, project: str) -> bool:
        names, orders = await self._repositories.shared_names(Path(project)), self._store.runners[project].orders
        ready = self._todos.board().ready(names, self._todos.assignees.served_by(Caller()))
        return any(self._is_wanted(todo, orders) for todo in ready)

    async def _fill(self, project: str) -> None:
        caller, names = Caller(Path(project)), await self._repositories.shared_names(Path(project))
        while self._has_room(project) and await self._takeable(project):
            orders, tasks = self._store.runners[project].orders, dict[str, QueuedTask]()

            def wanted(todo: TodoState, orders: Orders = orders, tasks: dict[str, QueuedTask] = tasks) -> bool:
                """The text is taken now, since someone may edit it while the claim is being confirmed."""
                if is_wanted := self._is_wanted(todo, orders):
                    tasks[todo.id] = self._choice.task_for(todo, project, orders)
                return is_wanted

            id, _ = await self._todos.claims.take_next(
                caller, names, self._todos.assignees.served_by(caller), HOLDER, wanted
            )
            if id is None:
                break
            await self._store.tasks.put({id: tasks[id]})
        runner = self._store.runners[project]
        if await self._has_run_out(project):
            await self._store.runners.update(project, lambda now: replace(now, state="off") if now == runner else now)

    async def _has_run_out(self, project: str) -> bool:
        """Whether no todo is left for a runner, which then turns itself off."""
        if self._store.of(project):
            return False
        orders = self._store.runners[project].orders
        return all(
            self._choice.standing(todo, orders) == "refused" for todo in await self._choice.open_to(Path(project))
        )

    async def _free_strays(self) -> None:
        """A crash may have come between a claim and its task."""
        held = self._todos.board().claimed_on(self._writer.key) if self._store.runners else []
        strays = [
            todo
            for todo in held
            if todo.id not in self._store.tasks and [one.event.holder for one in todo.claims] == [HOLDER]
        ]

        def free(draft: Draft) -> None:
            for todo in strays:
                self._todos.claims.free(draft, todo, HOLDER)

        if strays:
            await self._writer.append(free)
