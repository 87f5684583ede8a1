"""`hive review`: a person reads what the runner has finished or parked, and lands it or sends it back."""

import hashlib
import os

from msgspec.structs import replace

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.queue import LandReviewed, OwnReceipt, RequestChanges, ShowOwnReceipt, ShowReview, WorkReview
from hived.api.todos import PassedCheck, ShowTodo, Todo
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.work import ParkedCalls, SessionUsage
from hived.work.queue.choosing import TodoChoice
from hived.work.queue.driving import TaskDriver
from hived.work.queue.store import QueuedTask, QueueStore, UsedBefore
from hived.work.sessions.changes import DIFF_BYTES, difference, fork_of
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.todos import Todos


class Reviews:
    def __init__(
        self,
        core: Core,
        store: QueueStore,
        todos: Todos,
        sessions: SessionsFeature,
        driver: TaskDriver,
        choice: TodoChoice,
        usage: SessionUsage,
        parked_calls: ParkedCalls,
    ) -> None:
        self._changes = core.changes
        self._store = store
        self._todos = todos
        self._sessions = sessions.store
        self._remover = sessions.remover
        self._driver = driver
        self._choice = choice
        self._usage = usage
        self._parked_calls = parked_calls

    @ShowReview.handler
    async def show(self, caller: Caller, request: ShowReview) -> WorkReview | None:
        parked = [task for task in self._store.of(caller.project) if task.step == "parked" and self._driver.holds(task)]
        first = min(parked, key=lambda task: (task.is_stuck, task.parked_ms), default=None)
        if (task := await self._resting(request.todo) if request.todo else first) is None:
            return None
        diff, is_only_new = await self._diff(task, whole=request.whole) if task.session else ("", False)
        if shown := task.session and await self._hash(task):
            await self._store.tasks.update(task.todo, lambda now: replace(now, shown=shown) if now.is_resting else now)
        return WorkReview(
            todo=task.todo,
            title=self._todos.get(task.todo).title,
            reason=task.reason,
            detail="`hive approve` shows the call." if task.cause == "ask" else task.detail,
            reply=task.reply,
            session=task.session or None,
            attempts=task.attempts,
            checks=[
                PassedCheck(command=one.command, exit=one.exit, duration_ms=one.duration_ms) for one in task.checks
            ],
            diff=diff.encode(errors="replace").decode(),
            only_new=is_only_new,
        )

    @LandReviewed.handler
    async def land(self, caller: Caller, request: LandReviewed) -> Todo:
        """The step is stored first, so a landing that a person has asked for is finished after a crash."""
        task = await self._resting(request.todo)
        if not task.session:
            raise HiveError(f"the todo {task.todo} has no work to land", "`hive work` tries it again")
        await self._remover.require_at_rest(task.session)
        if task.shown and task.shown != await self._hash(task):
            raise HiveError(f"the work on {task.todo} has changed since you read it", f"run `hive review {task.todo}`")
        since = UsedBefore(
            task.attempts, task.worked_s, task.usd or 0
        )  # A conflict goes to the agent with fresh limits.
        await self._driver.save(replace((await self._marked_seen(task)).then("land"), since=since))
        if task.todo not in self._driver.driving:
            self._driver.start(task.todo)
        while (
            (now := self._store.tasks.get(task.todo))
            and (now.step == "land" or not self._driver.holds(now))
            and not now.outages
        ):
            await self._changes.after(self._changes.version([Topic.QUEUE]), [Topic.QUEUE])
        if now and now.step != "merge":
            hints = {"work": "its agent has been told, and it will come back to you", "land": "hive keeps trying"}
            hint = hints.get(now.step, f"see `hive review {task.todo}`")
            raise HiveError(f"the todo {task.todo} has not landed: {now.detail or now.reason}", hint)
        return await self._todos.show(caller, ShowTodo(id=task.todo))

    @RequestChanges.handler
    async def request_changes(self, caller: Caller, request: RequestChanges) -> Todo:
        task = await self._resting(request.todo)
        if task.session:
            await self._remover.require_at_rest(task.session)
            await self._parked_calls.forget(task.session)
        task = (await self._marked_seen(task)).renewed(f"The user says:\n{request.text}")
        await self._driver.save(self._choice.with_news(task))
        return await self._todos.show(caller, ShowTodo(id=task.todo))

    @ShowOwnReceipt.handler
    async def own_receipt(self, caller: Caller, request: ShowOwnReceipt) -> OwnReceipt:
        id = self._todos.get(request.todo).id
        if caller.agent or not (run := self._store.tasks.get(id) or self._store.last_runs.get(id)) or not run.session:
            return OwnReceipt(reply="", commands=[])
        return OwnReceipt(reply=run.reply, commands=await self._usage.commands_in(run.session))

    async def _resting(self, id: str) -> QueuedTask:
        todo = self._todos.get(id)
        if (task := self._store.tasks.get(todo.id)) is None or not self._driver.holds(task):
            raise HiveError(f"this device's runner does not hold the todo {todo.id}", f"see `hive todo show {todo.id}`")
        if not task.is_resting:
            raise HiveError(
                f"the todo {todo.id} is still {task.stage}", f"`hive session attach {task.session}` shows it"
            )
        while todo.id in self._driver.driving and self._store.tasks.get(todo.id) == task:
            await self._changes.after(self._changes.version([Topic.QUEUE]), [Topic.QUEUE])
        return task

    async def _hash(self, task: QueuedTask) -> str:
        place = self._sessions.by_id[task.session]
        return hashlib.sha256(
            os.fsencode(await difference(place, self._sessions.clone(place), "--raw", "--no-abbrev"))
        ).hexdigest()

    async def _marked_seen(self, task: QueuedTask) -> QueuedTask:
        if not task.session:
            return task
        return replace(
            task, seen=await self._sessions.clone(self._sessions.by_id[task.session]).commit_of("HEAD") or ""
        )

    async def _diff(self, task: QueuedTask, *, whole: bool) -> tuple[str, bool]:
        """What was seen is first put on the work's present base, so that others' commits do not look new."""
        clone, before = self._sessions.clone(place := self._sessions.by_id[task.session]), None
        if task.seen and not whole:
            before = await clone.attempt("merge-tree", "--write-tree", await fork_of(place, clone), task.seen)
        diff = await difference(place, clone, since=before)
        if len(diff) > DIFF_BYTES:
            diff = await difference(place, clone, "--stat=100", since=before)
        return diff, before is not None
