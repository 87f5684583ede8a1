"""Checking and landing a task's work, on the path that every landing takes."""

from pathlib import Path

from msgspec.structs import replace

from hive_protocol.projections.sessions import CheckResult
from hived.api.caller import Caller
from hived.base.wording import plain, printable
from hived.core.core import Core
from hived.work.landing.feature import LandingFeature
from hived.work.landing.job import WorkError, since
from hived.work.landing.path import NothingNewError
from hived.work.landing.pull_requests import open_pull_request
from hived.work.landing.trailers import AlreadyLandedError, landed_as
from hived.work.queue.confining import Confiner
from hived.work.queue.store import QueuedTask
from hived.work.sessions.bases import is_merged, merging_into
from hived.work.sessions.changes import uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.todos import Todos

BODY_CHARACTERS = 4000


class Delivering:
    def __init__(
        self, core: Core, todos: Todos, sessions: SessionsFeature, landing: LandingFeature, confiner: Confiner
    ) -> None:
        self._terminals = core.device.terminals
        self._todos = todos
        self._store = sessions.store
        self._fetcher = sessions.fetcher
        self._path = landing.path
        self._confiner = confiner

    async def check(self, task: QueuedTask) -> QueuedTask:
        return await self._deliver(task, pushes=False)

    async def land(self, task: QueuedTask) -> QueuedTask:
        return await self._deliver(task, pushes=True)

    async def look_for_merge(self, task: QueuedTask) -> None:
        """Complete a todo once its pull request's work is on the base, however the host merged it."""
        clone = self._store.clone(place := self._store.by_id[task.session])
        await self._fetcher.everything(place, clone)
        if tip := await clone.commit_of(await merging_into(place, clone)):
            commit = await landed_as(clone, self._todos.get(task.todo), tip)
            if commit or await is_merged(clone, "HEAD", tip):
                await self._todos.complete_held(task.session, commit or tip, task.checks)

    async def _deliver(self, task: QueuedTask, *, pushes: bool) -> QueuedTask:
        try:
            return await self._follow_path(task, pushes=pushes)
        except WorkError as error:
            advice = f"Your work could not be landed, as {error.message.partition(': ')[0]}. {error.task}"
            return task.sent_back(error.message, advice)
        except NothingNewError:
            return task.parked("no-change")
        except AlreadyLandedError as error:
            await self._todos.complete_held(task.session, error.commit)
            return task

    async def _follow_path(self, task: QueuedTask, *, pushes: bool) -> QueuedTask:
        project, own, is_for_review = Path(task.project), self._store.with_clone(task.session), task.orders.land == "pr"
        plan = (await self._path.plan(own))._replace(
            for_review=is_for_review,
            completes_todos=not is_for_review,
            todos=[self._todos.get(task.todo)],
            message=(subject := plain(task.title).replace("**", "")),
        )
        if plan.checks:
            plan = plan._replace(confinement=await self._confiner.in_srt(task, self._terminals.of(project)))
        async with self._path.job(Caller(project), own) as job:
            if self._todos.get(task.todo).is_finished:  # The job found that a push before a crash had gone through.
                return task
            files, target = await uncommitted(job.place, job.clone), await self._path.target(job, plan)
            message = f"{subject}\n\n{printable(task.details)[:BODY_CHARACTERS]}".strip()
            # Resolving a conflict leaves merges of the base, which say nothing about the todo.
            has_merges = await job.clone.run("rev-list", "--merges", "-1", "HEAD", *since(target.tip))
            plan = plan._replace(squash=bool(has_merges and task.attempts > 1 and pushes and not is_for_review))
            if not pushes:
                checks: list[CheckResult] = await self._path.rehearse(job, plan, target, files, message)
                task = replace(task, checks=tuple(checks))
                return task.then("review") if task.orders.review else task.parked("review")
            event, target, notes = await self._path.land(job, plan, target, files, message)
            if not is_for_review:
                return task
            address = await open_pull_request(job, target, "", notes)
            return replace(task.then("merge"), checks=event.checks, pull_request=address or "", detail="; ".join(notes))
