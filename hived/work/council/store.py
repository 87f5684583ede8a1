"""This device's runs: measuring for them, and putting their steps in the log."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from hive_protocol.projections import runs
from hive_protocol.projections.runs import (
    Contract,
    Handoff,
    Run,
    RunChecked,
    RunEnded,
    RunEvent,
    RunResumed,
    RunStarted,
)
from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.git.repository import Repository
from hived.base.wording import printable
from hived.core.config.projects import Configs
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.work.checks import CANNOT_START, CheckRun, run_check
from hived.work.council import evidence, machine
from hived.work.council.machine import Conclusion, Facts
from hived.work.council.review import review
from hived.work.council.worktree import Baseline, Worktree, baseline
from hived.work.sessions.store import SessionStore

T = TypeVar("T")

TRIAL_S = 20
"""A check that has run for this long has started."""
CHECK_RUNS = 500


class LocalRun(Struct):
    """What only this device knows of a run."""

    project: str
    folder: str
    checks: tuple[str, ...]
    """These are the checks as they are run. The log's have secrets masked."""
    start: Baseline
    deadline_s: float | None = None
    """Set if the daemon gives each role an agent."""
    leftovers: list[str] = msgspec.field(default_factory=list, name="litter")
    agent: str | None = None
    """Who holds the current role."""
    refusal: str = ""


class RunStore:
    def __init__(self, writer: Writer, device: Device, configs: Configs, session_store: SessionStore) -> None:
        self._session_store = session_store
        self._writer = writer
        self._replica = writer.replica
        self._secrets = device.secrets
        self._processes = device.processes
        self._terminals = device.terminals
        self._environments: dict[str, Environment] = {}
        self._folders = device.folder.path / "council"
        self._configs = configs
        self.local_runs = device.private.table("runs", LocalRun)
        self._locks: dict[str, trio.Lock] = defaultdict(trio.Lock)
        self._measuring: dict[str, trio.CancelScope] = {}

    async def update(self, id: str, **changes: Any) -> None:
        await self.local_runs.update(id, lambda local: replace(local, **changes))

    def find(self, id: str) -> Run | None:
        return runs.read(self._replica.state, id, self._writer.key)

    def run(self, id: str) -> Run:
        if (run := self.find(id)) is None or id not in self.local_runs:
            raise HiveError(f"there is no run {id} on this device", "see `hive council list`")
        return run

    def environment(self, id: str) -> Environment:
        """That of whoever started the run. After a restart of the daemon, that of the project's latest terminal."""
        return self._environments.get(id) or self._terminals.of(Path(self.local_runs[id].project))

    async def try_checks(self, id: str) -> None:
        """Raises if one cannot start. Nothing is recorded, since a check may well fail before the work is done."""
        async with self._locks[id]:
            for command in self.local_runs[id].checks:
                if (ran := (await self._run_check(id, command, TRIAL_S))[0]).code in CANNOT_START:
                    raise HiveError(
                        f"the check `{command}` cannot start: {' '.join(ran.ending(2))}",
                        f"install what it needs, as a rule's `commands` can, and run `hive council resume {id}`",
                    )

    async def reopen(self, id: str, caller: Caller, note: str, deadline_s: float) -> None:
        """Whatever has been done to the repository meanwhile counts as the person's."""
        async with self._locks[id]:
            run, local = self.run(id), self.local_runs[id]
            if run.status != "blocked":
                raise HiveError(
                    f"the run {id} is {run.status}, and only a blocked one resumes", f"see `hive council status {id}`"
                )
            if run.start.session and self._session_store.has_ended(run.start.session):
                raise HiveError(f"the session of the run {id} has ended", "start another run")
            last = run.steps[-1] if run.steps else None
            role = (last.next or last.handoff.role) if last else "queen"
            await self.update(id, start=await baseline(Path(local.folder)), deadline_s=local.deadline_s and deadline_s)
            self._environments[id] = self._terminals.for_project(caller, Path(local.project))
            await self._append(RunResumed(id, run.length, role, await self._hash(id), self.masked(note)))

    def output(self, id: str, number: int) -> Path:
        return self._store(id) / f"check-{number}.log"

    async def open(
        self, id: str, contract: Contract, caller: Caller, folder: Path, session: str | None, deadline_s: float | None
    ) -> Run:
        local = LocalRun(
            str(caller.require_project()), str(folder), contract.checks, await baseline(folder), deadline_s
        )
        tree = await Worktree(local.start, self._store(id)).hash()
        await self.local_runs.put({id: local})
        self._environments[id] = self._terminals.of_caller(caller)
        await self._append(RunStarted(id, 0, self.masked(contract), tree, session))
        return self.run(id)

    async def tree(self, id: str) -> str:
        async with self._locks[id]:
            return await self._hash(id)

    async def measured(self, run: Run, names: Sequence[str]) -> list[str]:
        """Those of some files whose change would count. One that has changed is left out, so that it can be undone."""
        local = self.local_runs[run.id]
        async with self._locks[run.id]:
            passed_over = {*(await self._facts(run)).changed, *local.leftovers}
        with suppress(GitError):  # which is also how it says that none is ignored
            ignored = await Repository(Path(local.start.top)).run(
                "check-ignore", "-z", "--stdin", stdin="\0".join(names)
            )
            passed_over.update(ignored.split("\0"))
        return [name for name in names if name not in passed_over]

    async def check(self, id: str) -> list[RunChecked]:
        """Run every check, even on files that it has run on."""
        async with self._locks[id]:
            run = self.run(id)
            machine.require_turn(run, run.role or "queen")
            if not run.contract.checks:
                raise HiveError("this run has no checks", "cite lines of files, at medium confidence")
            if len(run.checks) > CHECK_RUNS:
                raise HiveError(f"this run has had over {CHECK_RUNS} checks", "hand off")
            return [await self._check(id, index) for index in range(len(run.contract.checks))]

    async def hand_off(self, id: str, handoff: Handoff) -> Run:
        async with self._locks[id]:
            run, handoff = self.run(id), self.masked(handoff)
            machine.require_turn(run, handoff.role)
            for taken, what in (await self._worktree(id).steps_taken()).items():
                if taken not in run.contract.allowed:
                    advice = f"undo it, or start again with --allow {taken}"
                    return await self._end(id, Conclusion("blocked", f"{what} without a person's say", advice))
            facts = await self._facts(run)
            machine.require_fit(run, handoff, facts)
            if handoff.role in ("forger", "sentinel", "scribe") and not handoff.blocker:
                await self._refresh(id)
                facts = await self._facts(run)
            step = machine.advance(run := self.run(id), handoff, facts)
            run.add(step)
            if step.next is None:
                await self._append(step, await self._ending(run, machine.conclude(run), step.tree))
            else:
                await self._append(step)
            return self.run(id)

    async def stop(self, id: str, blocker: str, next_action: str) -> Run:
        if measuring := self._measuring.get(id):
            measuring.cancel()
        async with self._locks[id]:
            return (
                run if (run := self.run(id)).end else await self._end(id, Conclusion("blocked", blocker, next_action))
            )

    def masked(self, value: T) -> T:
        def mask(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: mask(inner) for key, inner in item.items()}
            if isinstance(item, list | tuple):
                return [mask(inner) for inner in item]
            return self._secrets.mask(printable(item)) if isinstance(item, str) else item

        return msgspec.convert(mask(msgspec.to_builtins(value)), type(value))

    async def _facts(self, run: Run) -> Facts:
        worktree, tree = self._worktree(run.id), await self._hash(run.id)
        return Facts(tree, await worktree.changed(run.tree, tree), worktree.count_lines)

    async def _refresh(self, id: str) -> None:
        """Run what has not run on the files as they are. Twice over, in case a check reformats them."""
        for index, command in 2 * list(enumerate(self.run(id).contract.checks)):
            if command not in evidence.fresh(self.run(id), await self._hash(id)):
                await self._check(id, index)

    async def _check(self, id: str, index: int) -> RunChecked:
        local = self.local_runs[id]
        limit_s = (await self._configs.of(Path(local.project))).check_limit_s
        ran, tree = await self._run_check(id, local.checks[index], limit_s)
        run = self.run(id)
        self.output(id, run.length).write_text(ran.output, "utf-8")
        await self._append(
            checked := RunChecked(id, run.length, run.contract.checks[index], ran.code, tree, ran.took_ms)
        )
        return checked

    async def _run_check(self, id: str, command: str, limit_s: float) -> tuple[CheckRun, str]:
        """Run a check, and also return the tree that it ran on."""
        local, before, session = self.local_runs[id], await self._hash(id), self.run(id).start.session or ""
        variables = self.environment(id).variables() | self._session_store.variables(session)
        with self._measuring.setdefault(id, trio.CancelScope()) as measuring:
            try:
                ran = await run_check(self._processes, command, Path(local.folder), variables, limit_s)
            finally:
                del self._measuring[id]
        if measuring.cancelled_caught:
            raise HiveError(f"the run {id} was cancelled", f"see `hive council review {id}`")
        if leftovers := await self._worktree(id).changed(before, await self._hash(id), only_added=True):
            await self.update(id, leftovers=local.leftovers + [printable(name) for name in leftovers])
            await self._session_store.note_leftovers(session, [name for name in leftovers if printable(name) == name])
        return ran, before

    async def _end(self, id: str, ending: Conclusion) -> Run:
        run = self.run(id)
        try:
            ended = await self._ending(run, ending, await self._hash(id))
        except HiveError:  # its folder has gone
            ended = RunEnded(id, run.length, ending.status, self.masked(review(run, ending, "", [], [])))
        await self._append(ended)
        return self.run(id)

    async def _ending(self, run: Run, ending: Conclusion, tree: str) -> RunEnded:
        files = await self._worktree(run.id).changed(run.start.tree, tree)
        text = review(run, self.masked(ending), tree, files, self.local_runs[run.id].leftovers)
        return RunEnded(run.id, run.length, ending.status, self.masked(text))

    async def _append(self, *events: RunEvent) -> None:
        with trio.CancelScope(shield=True):  # or the next step could take the same number
            await self._writer.append(lambda draft: [draft.append(event) for event in events])

    async def _hash(self, id: str) -> str:
        return await self._worktree(id).hash(self.local_runs[id].leftovers)

    def _worktree(self, id: str) -> Worktree:
        return Worktree(self.local_runs[id].start, self._store(id))

    def _store(self, id: str) -> Path:
        return self._folders / id
