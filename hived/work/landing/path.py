"""The one path by which work leaves a session: commit, combine, vet, check, push and record."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec import structs

from hive_protocol.projections.board import TodoState
from hive_protocol.projections.sessions import CheckResult, SessionLanded
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.sandbox.srt import Confinement
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.work.landing import aside, combining, trailers, vetting
from hived.work.landing.checking import LandingChecks
from hived.work.landing.committing import branch_at_rest, commit_leftovers
from hived.work.landing.finishing import Finisher
from hived.work.landing.job import Job, WorkError
from hived.work.landing.journal import Arrival, Checking, Destination, Handing, PendingLanding
from hived.work.landing.publishing import has_arrived, publish
from hived.work.landing.targets import LandingTarget, find_target
from hived.work.sessions.changes import Uncommitted, uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.ignored import ignored_in, own_ignored
from hived.work.sessions.likeness import as_checkout
from hived.work.sessions.store import LocalSession

ROUNDS = 5
"""This is how often to combine and check again, when someone else lands meanwhile."""
CHECKS = 30


class LandingPlan(NamedTuple):
    checks: Sequence[str]
    limit_s: int
    message: str = ""
    """This is the subject of a squash, if the person gave one."""
    base: str | None = None
    squash: bool = False
    for_review: bool = False
    completes_todos: bool = False
    recycles: bool = False
    todos: Sequence[TodoState] = ()
    """The commit names these."""
    confinement: Confinement | None = None
    """The checks run in this."""


class NothingNewError(HiveError):
    """The base has all of the work already."""


class UnknownOutcomeError(HiveError):
    """A push failed, and the remote could not be asked whether it had taken it."""


class LandingPath:
    def __init__(self, core: Core, sessions: SessionsFeature, checks: LandingChecks, finisher: Finisher) -> None:
        self._writer = core.writer
        self._changes = core.changes
        self._configs = core.configs
        self._processes = core.device.processes
        self._store = sessions.store
        self._remover = sessions.remover
        self._fetcher = sessions.fetcher
        self._checks = checks
        self._finisher = finisher
        self._turns: dict[object, trio.Lock] = defaultdict(trio.Lock)

    async def plan(self, own: LocalSession, more_checks: Sequence[str] = ()) -> LandingPlan:
        """A plan with the project's approved checks."""
        reading = await self._configs.reading(Path(own.place.project))
        if reading.error or reading.wanted.all_checks != reading.active.all_checks:
            raise HiveError(
                f"hive cannot tell which checks to run: {reading.caveat()[0]}", "settle that, and try again"
            )
        checks = list(dict.fromkeys([*reading.active.all_checks, *more_checks]))
        if len(checks) > CHECKS or "\0" in "".join(checks):
            raise HiveError(f"a landing takes up to {CHECKS} checks, and no NUL", "put them in a script")
        return LandingPlan(checks, reading.active.check_limit_s)

    @asynccontextmanager
    async def job(
        self, caller: Caller, own: LocalSession, tell: Callable[[str], None] = lambda line: None
    ) -> AsyncIterator[Job]:
        """Hold a session for a landing. However the block ends, the clone is then on its branch with all its files."""
        (session, _, place), finisher = own, self._finisher
        self._writer.require_writable()
        await self._remover.require_at_rest(session.id)
        async with self._store.holding(session.id, session.name):
            plain = replace(self._store.clone(place, caller), tell=tell)
            await finisher.settle(session.id, plain)
            branch = await branch_at_rest(plain)
            clone, likeness = await as_checkout(plain, Path(place.project), place.url)
            await finisher.pending.put({session.id: PendingLanding(branch)})
            try:
                yield Job(
                    session.id, session.name, branch, clone, plain.variables, likeness, self._store, self._processes
                )
            finally:
                with trio.CancelScope(shield=True):
                    await finisher.tidy(session.id, plain)
                    if not finisher.pending[session.id].arrival:
                        await finisher.pending.put({session.id: None})

    async def target(self, job: Job, plan: LandingPlan) -> LandingTarget:
        return await find_target(job, self._fetcher, plan.base, for_review=plan.for_review)

    async def land(
        self, job: Job, plan: LandingPlan, target: LandingTarget, files: Uncommitted, subject: str
    ) -> tuple[SessionLanded, LandingTarget, list[str]]:
        """`subject` is for the commit of what is left. Returns the event, where the work went, and notes."""
        has_own_commits = bool(await job.subjects(target.tip, target.given))
        await commit_leftovers(job, files, subject, may_amend=bool(plan.todos))
        turn = self._turns[job.place.url, target.destination.source, target.destination.branch]
        if is_stale := turn.locked():
            job.clone.tell("Waiting for another landing")
        async with turn:
            for _ in range(ROUNDS):
                target, is_stale = await self.target(job, plan) if is_stale else target, True
                commit, objects, results = await self._prepare(job, plan, target, has_own_commits=has_own_commits)
                event = SessionLanded(
                    job.id, job.name, target.destination.branch, commit, tuple(results), plan.for_review
                )
                arrival = Arrival(commit, target.destination, event, None, plan.completes_todos, plan.recycles)
                try:
                    return event, target, target.notes + await self._deliver(job, arrival, objects)
                except GitError as error:
                    if plan.for_review or (await self.target(job, plan)).tip == target.tip:
                        hint = "see the remote's answer" if plan.for_review else "if the branch is protected, add --pr"
                        raise HiveError(error.message, f"the work is committed in the session; {hint}") from error
        raise HiveError(f"{target.base.name} moved {ROUNDS} times while the checks ran", "try again")

    async def rehearse(
        self, job: Job, plan: LandingPlan, target: LandingTarget, files: Uncommitted, subject: str
    ) -> list[CheckResult]:
        """Do all that a landing does, short of the push."""
        has_own_commits = bool(await job.subjects(target.tip, target.given))
        await commit_leftovers(job, files, subject, may_amend=bool(plan.todos))
        return (await self._prepare(job, plan, target, has_own_commits=has_own_commits))[2]

    async def hand_off(self, job: Job, handing: Handing, files: Uncommitted, fork: str | None) -> None:
        """Unfinished work goes as it is, so it is neither combined with its base nor checked."""
        has_own_commits = bool(await job.subjects(fork))
        await commit_leftovers(job, files, job.name)
        commit = await job.head()
        async with self._only_what_lands(job, None):
            await self._begin_checks(job)
            if has_own_commits:
                limit_s = (await self._configs.of(Path(job.place.project))).check_limit_s
                await self._checks.run_hooks(job, fork, limit_s)
                if refused := await self._checks.refused_version(job, [fork], limit_s):
                    raise _refused_version(refused)
            objects = await vetting.vet(job, commit, [fork])
        handing = structs.replace(handing, event=structs.replace(handing.event, commit=commit))
        await self._deliver(job, Arrival(commit, Destination("origin", handing.event.branch), handing=handing), objects)

    async def _prepare(
        self, job: Job, plan: LandingPlan, target: LandingTarget, *, has_own_commits: bool
    ) -> tuple[str, list[str], list[CheckResult]]:
        """The commit to push, its LFS objects, and the results of the checks that it has passed."""
        tip, to = target.tip, target.destination
        await trailers.require_unlanded(job, plan.todos, tip)
        # A branch that is under review is not rewritten, since pushing it would take force.
        pushed = await job.clone.commit_of(f"refs/remotes/{to.source}/{to.branch}") if plan.for_review else None
        if pushed and plan.squash:
            raise HiveError(f"{to.branch} is pushed already, and a squash would take force", "leave out --squash")
        async with self._only_what_lands(job, tip if not pushed else None):
            if tip and not pushed:
                await combining.combine(job, target.base, tip, target.given)
                await self._store.update(job.id, base_tip=tip)
            if tip and await job.clone.attempt("diff", "--quiet", tip, "HEAD", "--") is not None:
                raise nothing_new(job, target)
            fork = await job.clone.attempt("merge-base", "HEAD", tip) if pushed and tip else tip
            if not (plan.squash or pushed == await job.head()):
                await trailers.name_todos(job, plan.todos)
            await self._begin_checks(job)
            if has_own_commits and not plan.squash:
                await self._checks.run_hooks(job, fork, plan.limit_s)
                if refused := await self._checks.refused_version(job, [fork, pushed], plan.limit_s):
                    if pushed:
                        raise _refused_version(refused)
                    target.notes.append(f"it is squashed, as your pre-commit hook refuses what {refused[:10]} held")
                    plan = plan._replace(squash=True)
            if plan.squash:
                await combining.note_squash(job, await job.head(), [tip])
                await combining.squash(job, tip, plan.message)
                await trailers.name_todos(job, plan.todos)
            commit = await job.head()
            objects = await vetting.vet(job, commit, [fork, tip, pushed])
            return commit, objects, await self._checks.run(job, plan.checks, plan.limit_s, plan.confinement)

    @asynccontextmanager
    async def _only_what_lands(self, job: Job, tip: str | None) -> AsyncIterator[None]:
        """Inside this block the clone holds what is committed, and besides that only what its set-up gave it."""
        place, git = job.place, job.unhooked
        files = (await uncommitted(place, git)).set_aside
        overwritten = [name for name, is_tracked in files.items() if is_tracked]
        hidden = [name for name in files if files[name] or name not in place.copied]
        if tip:
            await combining.require_room(git, "HEAD", tip, but=overwritten)
        hidden += await own_ignored(place, git, but_furnished=True)
        try:
            await trio.to_thread.run_sync(aside.take, git.folder, hidden)
            await self._finisher.note(job.id, is_committed=True)
            if overwritten:
                await git.run("checkout", "--quiet", "--force")
            yield
        finally:
            with trio.CancelScope(shield=True):
                await self._finisher.tidy(job.id, git)

    async def _begin_checks(self, job: Job) -> None:
        untracked = [name for name, is_tracked in (await job.clone.status()).items() if not is_tracked]
        await self._finisher.note(job.id, checking=Checking(await job.head(), untracked, await ignored_in(job.clone)))

    async def _deliver(self, job: Job, arrival: Arrival, lfs_objects: list[str]) -> list[str]:
        """Push and record. Returns notes."""
        await self._finisher.note(job.id, arrival=arrival)
        self._changes.fire(Topic.LANDINGS)
        job.clone.tell(f"Pushing to {arrival.destination.branch}")
        try:
            await publish(job, arrival.commit, arrival.destination, lfs_objects)
        except HiveError as error:
            try:
                # The connection may have broken after the remote took it.
                has_landed = await has_arrived(self._processes, job.clone, arrival.commit, arrival.destination)
            except GitError:
                hint = "hive keeps asking, and records it if it did; the work is committed in the session"
                raise UnknownOutcomeError(
                    f"hive cannot tell whether the push went through: {error.message}", hint
                ) from error
            if not has_landed:
                await self._finisher.note(job.id, arrival=None)
                raise
        with trio.CancelScope(shield=True):
            notes = await self._finisher.record(job.id, job.clone, arrival)
            if not arrival.recycles:
                await self._finisher.note(job.id, arrival=None)
        return notes


def _refused_version(commit: str) -> WorkError:
    task = "Rewrite that commit, so that what the hook refuses is in none."
    return WorkError(f"your pre-commit hook refuses what {commit[:10]} held", "rewrite that commit", task)


def nothing_new(job: Job, target: LandingTarget) -> NothingNewError:
    return NothingNewError(
        f"{target.base.name} has all that is on the branch of {job.name}", f"`hive session recycle {job.id}` ends it"
    )
