"""`hive session land`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hive_protocol.projections.board import TodoState
from hived.api.caller import Caller
from hived.api.crew import SendToAgent, WaitForAgents
from hived.api.errors import ConfirmationError, HiveError
from hived.api.inbox import InboxItem, need
from hived.api.sessions import AttachSession, GetLandingProgress, Landing, LandSession
from hived.api.todos import PassedCheck
from hived.base.wording import bulleted, counted, plain
from hived.work.crew.messaging import AgentMessaging
from hived.work.landing.finishing import Finisher
from hived.work.landing.job import Job, WorkError
from hived.work.landing.path import LandingPath, LandingPlan, NothingNewError, UnknownOutcomeError, nothing_new
from hived.work.landing.pull_requests import open_pull_request
from hived.work.landing.targets import LandingTarget
from hived.work.sessions.bases import is_merged
from hived.work.sessions.changes import Uncommitted, uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.store import LocalSession
from hived.work.sessions.unsaved import extras_of
from hived.work.todos.todos import Todos

FIXES = 2
"""With `--fix`, this is how often the agent is asked."""
FIX_S = 3600


class Landings:
    def __init__(
        self, path: LandingPath, finisher: Finisher, sessions: SessionsFeature, messaging: AgentMessaging, todos: Todos
    ) -> None:
        self._path = path
        self._finisher = finisher
        self._sessions = sessions
        self._messaging = messaging
        self._todos = todos
        self._progress: dict[str, str] = {}

    @GetLandingProgress.handler
    async def progress(self, caller: Caller, request: GetLandingProgress) -> str:
        return self._progress.get(request.session, "")

    @LandSession.handler
    async def land(self, caller: Caller, request: LandSession) -> Landing:
        if "\0" in request.message:
            raise HiveError("a commit's message cannot hold a NUL", "take it out")
        await self._sessions.reports.inspect()
        id, fixes = self._sessions.store.with_clone(request.session).session.id, FIXES if request.fix else 0
        try:
            while True:
                try:
                    return await self._land(caller, self._sessions.store.with_clone(id), request)
                except WorkError as error:
                    if not (fixes and request.yes):
                        fixing = "" if request.fix else "; or add --fix, to hand this to the session's agent"
                        raise HiveError(error.message, f"{error.hint}, and land again{fixing}") from error
                    await self._have_fixed(caller, id, request, error)
                    fixes -= 1
        except (ConfirmationError, NothingNewError, UnknownOutcomeError):
            raise
        except HiveError as error:
            raise HiveError(f"nothing has landed, as {error.message}", error.hint) from error
        finally:
            self._progress.pop(request.session, None)

    async def _land(self, caller: Caller, own: LocalSession, request: LandSession) -> Landing:
        def tell(line: str) -> None:
            self._progress[request.session] = line

        plan = (await self._path.plan(own, request.checks))._replace(
            message=request.message,
            base=request.base,
            squash=request.squash,
            for_review=request.pr,
            completes_todos=not request.pr,
            recycles=not (request.pr or request.keep),
            todos=self._todos.held_by(own.session.id),
        )
        async with self._path.job(caller, own, tell) as job:
            files, target = await uncommitted(job.place, job.clone), await self._path.target(job, plan)
            if not (files.tracked or files.untracked) and not await _has_new_commits(job, target):
                raise nothing_new(job, target)
            held = self._todos.held_by(job.id)
            subject = request.message or (plain(held[0].title) if len(held) == 1 else job.name)
            if not request.yes:
                preview = await _preview(job, plan, target, files, subject, held)
                raise ConfirmationError(f"landing {job.name} needs confirmation", preview=preview)
            async with self._traced(job):
                event, target, notes = await self._path.land(job, plan, target, files, subject)
            pull_request = await open_pull_request(job, target, request.message, notes) if request.pr else None
            if not request.pr and (request.base or target.notes):  # From now on that is its base.
                await job.store.update(job.id, base=target.base.name, is_base_local=target.base.source != "origin")
        if plan.recycles:
            notes += await self._finisher.recycle(caller, job.id)
            await self._finisher.pending.put({job.id: None})
        if not plan.checks:
            notes.append("no checks ran: list them as `checks` in .hive/config.toml")
        return Landing(
            session=await self._sessions.reports.one(job.id, []),
            branch=event.branch,
            commit=event.commit,
            checks=[PassedCheck(command=c.command, exit=c.exit, duration_ms=c.duration_ms) for c in event.checks],
            pull_request=pull_request,
            notes=notes,
        )

    @asynccontextmanager
    async def _traced(self, job: Job) -> AsyncIterator[None]:
        """Keep a failure where its person, and for a todo the team, will see it."""
        await job.store.update(job.id, landing_fault="")
        try:
            yield
        except HiveError as error:
            await job.store.update(job.id, landing_fault=error.message)
            await self._todos.stage_held(job.id, "needs-you", "its landing failed")
            raise

    async def needs(self, caller: Caller) -> list[InboxItem]:
        return [
            need("landing", id, name, "could not be landed", f"hive session land {id}", text=own.place.landing_fault)
            for own in self._sessions.store.all("active")
            if own.place.landing_fault
            for id, name in [(own.session.id, own.session.name)]
        ]

    async def _have_fixed(self, caller: Caller, id: str, request: LandSession, error: WorkError) -> None:
        """Hand a fault to the session's agent, and wait until it has stopped."""
        self._progress[request.session] = f"Waiting for its agent, as {error.message.partition(': ')[0]}"
        try:
            await self._sessions.starter.attach(caller, AttachSession(session=id))
            text = f"Your work could not be landed: {error.message.partition(': ')[0]}. Do not push. {error.task}"
            await self._messaging.send(caller, SendToAgent(agent=id, text=text))
            waited = await self._messaging.wait(caller, WaitForAgents(agents=(id,), timeout_s=FIX_S))
        except HiveError as refusal:
            raise HiveError(error.message, f"{error.hint}. Its agent could not be told: {refusal.message}") from error
        if (state := next(iter(waited["states"].values()))) != "ready":
            raise HiveError(error.message, f"its agent was told, and is now {state}; see `hive session attach {id}`")


async def _has_new_commits(job: Job, target: LandingTarget) -> bool:
    if not await job.subjects(target.tip, target.given):
        return False
    return not (target.tip and await is_merged(job.clone, "HEAD", target.tip))


async def _preview(
    job: Job, plan: LandingPlan, target: LandingTarget, files: Uncommitted, subject: str, held: list[TodoState]
) -> str:
    subjects, own = await job.subjects(target.tip, target.given), files.described(job.clone.folder)
    extras = await extras_of(job.place, job.clone)
    parts = {
        f"{counted(len(subjects), 'commit')}{', squashed' if plan.squash else ''}:": subjects,
        f"{counted(len(own), 'file')} to commit, as `{subject}`:": own,
        "Left out, as a rule copied them or a check made them:": list(files.set_aside),
        f"Not landed or seen by the checks, and kept {'in a rescue copy' if plan.recycles else 'here'}:": extras,
        "Checks:": list(plan.checks) or ["none"],
        "Todos that it completes:": [plain(f"{todo.id}: {todo.title}") for todo in held if plan.completes_todos],
        "Mind that:": target.notes,
    }
    to = target.destination
    where = f"{to.branch} in {to.source}" if to.is_local else to.branch
    ending = ", for review" if plan.for_review else ", and recycled" if plan.recycles else ""
    listed = (f"{heading}\n{bulleted(lines)}" for heading, lines in parts.items() if lines)
    return "\n".join([f"{job.name} would be pushed to {where}{ending}.", *listed])
