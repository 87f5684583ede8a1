"""Commit, rebase, check, push and recycle. Nothing reaches the base unless the checks passed on just that tree."""

import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.board import TodoState
from hive_protocol.projections.sessions import CheckResult, SessionLanded
from hived.api.caller import Caller
from hived.api.crew import SendToAgent
from hived.api.errors import ConfirmationError, HiveError
from hived.api.sessions import AttachSession, GetLandingProgress, Landing, LandSession, PassedCheck, SessionReport
from hived.base.git.command import GitError
from hived.base.git.repository import Repository
from hived.base.wording import bulleted, counted, plain, printable
from hived.core.core import Core
from hived.work.checks import run_check
from hived.work.crew.messaging import AgentMessaging
from hived.work.landing.branch import SessionBranch, WorkError
from hived.work.sessions.bases import Base, is_merged
from hived.work.sessions.changes import Uncommitted, uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.store import LocalSession
from hived.work.todos.todos import Todos

ROUNDS = 5
"""How often to rebase and check again, when someone else lands meanwhile."""
CHECKS = 30
GH_S = 120


class _Job(NamedTuple):
    own: LocalSession
    request: LandSession
    branch: SessionBranch
    clone: Repository
    checks: list[str]
    limit_s: int


class Landings:
    def __init__(self, core: Core, sessions: SessionsFeature, messaging: AgentMessaging, todos: Todos) -> None:
        self._todos = todos
        self._writer = core.writer
        self._configs = core.configs
        self._processes = core.device.processes
        self._secrets = core.device.secrets
        self._outputs = core.device.folder.path / "last-check"
        self._sessions = sessions
        self._session_store = sessions.store
        self._messaging = messaging
        self._turns: dict[str, trio.Lock] = defaultdict(trio.Lock)
        self._progress: dict[str, str] = {}

    @GetLandingProgress.handler
    async def progress(self, caller: Caller, request: GetLandingProgress) -> str:
        return self._progress.get(request.session, "")

    @LandSession.handler
    async def land(self, caller: Caller, request: LandSession) -> Landing:
        job = await self._job(caller, request)
        session = job.own.session
        try:
            async with self._session_store.holding(session.id, session.name):
                event, pull_request, notes = await self._land(job)
        except WorkError as error:
            raise await self._failure(caller, job, error) from error
        finally:
            self._progress.pop(request.session, None)
        report = await self._finish(caller, job, notes)
        return Landing(
            session=report,
            branch=event.branch,
            commit=event.commit,
            checks=[
                PassedCheck(command=one.command, exit=one.exit, duration_ms=one.duration_ms) for one in event.checks
            ],
            pull_request=pull_request,
            notes=notes + report["notes"],
        )

    async def _job(self, caller: Caller, request: LandSession) -> _Job:
        await self._sessions.reports.inspect()
        own = self._session_store.with_clone(request.session)
        self._writer.require_writable()
        reading = await self._configs.reading(Path(own.place.project))
        if reading.error or reading.wanted.council.checks != reading.active.council.checks:
            raise HiveError(
                f"hive cannot tell which checks to run: {reading.caveat()[0]}", "settle that, and land again"
            )
        checks = list(dict.fromkeys([*reading.active.council.checks, *request.checks]))
        if len(checks) > CHECKS or "\0" in "".join([*checks, request.message]):
            raise HiveError(f"a landing takes up to {CHECKS} checks, and no NUL", "put them in a script")
        await self._sessions.remover.require_at_rest(own.session.id)
        clone = self._session_store.clone(own.place, caller)
        return _Job(
            own,
            request,
            SessionBranch(self._processes, own.place, clone),
            clone,
            checks,
            reading.active.council.check_timeout_s,
        )

    async def _land(self, job: _Job) -> tuple[SessionLanded, str | None, list[str]]:
        session, place, request = job.own.session, job.own.place, job.request
        name, files = await job.branch.name(), await uncommitted(place, job.clone)
        base, tip = await self._fresh_base(job)
        target = name if request.pr else base.name
        if request.pr and (base.source != "origin" or name == base.name):
            raise HiveError(
                f"a pull request needs a branch besides {base.name}, and that on the remote", "leave out --pr"
            )
        if (
            not files.tracked
            and not files.untracked
            and (not await job.branch.subjects(tip) or (tip and await is_merged(job.clone, "HEAD", tip)))
        ):
            raise _nothing_new(job, base)
        held = self._todos.held_by(session.id)
        message = request.message or (plain(held[0].title) if len(held) == 1 else session.name)
        if not request.yes:
            raise ConfirmationError(
                f"landing {session.name} needs confirmation",
                preview=_preview(job, target, await job.branch.subjects(tip), files, message, held),
            )
        await job.branch.commit(files, message)
        async with job.branch.without_copies(files):
            self._progress[request.session] = "Waiting for another landing"
            async with self._turns[f"{place.url} {target}"]:
                commit, results = await self._push(job, target)
        event = SessionLanded(session.id, session.name, target, commit, tuple(results), request.pr)
        with trio.CancelScope(shield=True):
            await self._writer.append(lambda draft: draft.append(event))
            notes = [] if request.pr else await self._todos.complete_held(session.id)
        notes += ["no checks ran: list them under [council] checks in .hive/config.toml"] if not job.checks else []
        return event, await self._open_pull_request(job, target, base, notes) if request.pr else None, notes

    async def _fresh_base(self, job: _Job) -> tuple[Base, str | None]:
        self._progress[job.request.session] = "Fetching the base"
        base = await self._sessions.fetcher.everything(job.own.place, job.clone)
        if (tip := await job.clone.commit_of(base.ref)) or job.request.pr:
            return base, tip
        if base.name or job.own.place.start:
            raise HiveError(
                f"its base {base.name or 'branch'} is gone", "bring that back, or add --pr to push the session's branch"
            )
        return base._replace(
            name=await job.clone.attempt("config", "init.defaultBranch") or "main"
        ), None  # an empty remote

    async def _push(self, job: _Job, target: str) -> tuple[str, list[CheckResult]]:
        request, branch = job.request, job.branch
        for _ in range(ROUNDS):
            base, tip = await self._fresh_base(job)
            # A branch that is under review is not rewritten, since pushing it would take force.
            is_shared = request.pr and await job.clone.commit_of(f"refs/remotes/origin/{target}") is not None
            if is_shared and request.squash:
                raise HiveError(f"{target} is pushed already, and a squash would take force", "leave out --squash")
            if tip and not is_shared:
                await branch.rebase(base, tip)
            commit, subjects = await branch.head(), await branch.subjects(tip)
            if tip and not subjects:
                raise _nothing_new(job, base)
            results = await self._check(job)
            if request.squash and subjects:
                listed = "".join(f"\n* {subject}" for subject in subjects[1:])
                commit = await branch.squashed(tip, request.message or f"{subjects[0]}\n{listed}".strip())
            self._progress[request.session] = f"Pushing to {target}"
            try:
                await branch.push(base.source, commit, target)
            except GitError as error:
                now = (await self._fresh_base(job))[1]
                if request.pr or now == tip or now is None:
                    hint = (
                        "see the remote's answer"
                        if request.pr
                        else "if the branch is protected, add --pr; if your checkout is on it, commit or stash there"
                    )
                    raise HiveError(
                        f"nothing has landed, as {error.message}", f"the work is committed in the session; {hint}"
                    ) from error
                if not await job.clone.is_ancestor(commit, now):
                    continue
            if request.pr:
                await job.clone.run("reset", "--quiet", "--soft", commit)
            return commit, results
        raise HiveError(f"nothing has landed, as {target} moved {ROUNDS} times while the checks ran", "land again")

    async def _check(self, job: _Job) -> list[CheckResult]:
        id, place, results = job.own.session.id, job.own.place, []
        head, before = await job.branch.head(), await job.clone.status()
        variables = {**job.clone.variables, **self._session_store.variables(id)}
        for command in job.checks:
            self._progress[job.request.session] = f"Running {command}"
            ran = await run_check(self._processes, command, self._session_store.folder(place), variables, job.limit_s)
            after = await job.clone.status()
            await self._session_store.note_leftovers(
                id, [name for name in after.keys() - before.keys() if not after[name]]
            )
            if ran.code:
                await trio.Path(self._outputs).mkdir(exist_ok=True)
                await trio.Path(saved := self._outputs / f"{place.slug}.log").write_text(ran.output, "utf-8")
                ending = self._secrets.mask("\n".join(ran.ending(40)))
                raise WorkError(
                    f"the check `{command}` exited {ran.code}: {' | '.join(ending.splitlines()[-5:])}",
                    f"its output is in {saved}; put it right",
                    f"Make it pass. Its output ends:\n{ending}",
                )
            if (changed := [name for name in after if after[name]]) or await job.branch.head() != head:
                what = ", ".join(changed[:10]) or "the branch"
                raise HiveError(
                    f"nothing has landed, as {what} changed while `{command}` ran", "land again, which commits that"
                )
            results.append(CheckResult(self._secrets.mask(printable(command))[:1000], ran.code, ran.took_ms))
        return results

    async def _open_pull_request(self, job: _Job, branch: str, base: Base, notes: list[str]) -> str | None:
        if (gh := shutil.which("gh", path=job.clone.variables["PATH"])) is None:
            notes.append("gh was not found, so open the pull request yourself")
            return None
        title, _, body = job.request.message.partition("\n")
        text = [f"--title={title}", f"--body={body.strip()}"] if title else ["--fill"]
        words, code, said = (
            [gh, "pr", "create", "--head", branch, *(["--base", base.name] if base.name else []), *text],
            1,
            "it took too long",
        )
        with trio.move_on_after(GH_S):
            code, said = await self._processes.run(
                words, job.clone.folder, {**job.clone.variables, "GH_PROMPT_DISABLED": "1"}
            )
        if (found := re.findall(r"https?://\S+", said)) and (code == 0 or "already exists" in said):
            return str(found[-1])
        notes += [f"gh opened no pull request: {' '.join(said.split())[:300]}"] if code else []
        return None

    async def _finish(self, caller: Caller, job: _Job, notes: list[str]) -> SessionReport:
        """Recycle the session, unless it is under review or still holds something."""
        id, remover = job.own.session.id, self._sessions.remover
        if not job.request.pr:
            try:
                own = self._session_store.mine(id, "active")
                work = await remover.work(caller, own)
                is_litter = (
                    bool(work.files)
                    and not work._replace(files=list(set(work.files) - own.place.leftovers.keys())).phrases()
                )
                notes += [f"git does not ignore what the checks made, such as {work.files[0]}"] if is_litter else []
                return await remover.end(caller, own, "recycle", force=is_litter)
            except HiveError as error:
                notes.append(f"it is not recycled, because {error.sentence()}")
        return await self._sessions.reports.one(id, [])

    async def _failure(self, caller: Caller, job: _Job, error: WorkError) -> HiveError:
        session, message = job.own.session, f"nothing has landed, as {error.message}"
        if not job.request.fix:
            return HiveError(
                message, f"{error.hint}, and land again; or add --fix, to hand this to the session's agent"
            )
        try:
            await self._sessions.starter.attach(caller, AttachSession(session=session.id))
            text = f"Your work could not be landed: {error.message.partition(': ')[0]}. {error.task}\nDo not push."
            await self._messaging.send(caller, SendToAgent(agent=session.id, text=text))
        except HiveError as refusal:
            return HiveError(message, f"{error.hint}. Its agent could not be told: {refusal.message}")
        return HiveError(message, f"its agent has been told; land again after `hive agent wait {session.id}`")


def _nothing_new(job: _Job, base: Base) -> HiveError:
    session = job.own.session
    return HiveError(f"{base.name} has all that is in {session.name}", f"`hive session recycle {session.id}` ends it")


def _preview(
    job: _Job, target: str, subjects: list[str], files: Uncommitted, message: str, held: list[TodoState]
) -> str:
    own = files.described(job.clone.folder)
    parts = {
        f"{counted(len(subjects), 'commit')}{(', squashed' if job.request.squash else '')}:": subjects,
        f"{counted(len(own), 'file')} to commit, as `{message}`:": own,
        "Left out, as a rule copied them or a check made them:": list(files.set_aside),
        "Checks:": job.checks or ["none"],
        "Todos that it completes:": [plain(f"{todo.id}: {todo.title}") for todo in held if not job.request.pr],
    }
    title = f"{job.own.session.name} would be pushed to {target}" + (
        ", for review." if job.request.pr else ", and recycled."
    )
    return "\n".join([title, *(f"{heading}\n{bulleted(lines)}" for heading, lines in parts.items() if lines)])
