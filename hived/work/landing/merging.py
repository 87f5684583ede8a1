"""Merging a worker's own session into the branch that it started from."""

from collections import defaultdict
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.crew import Merged, MergeWorker
from hived.api.errors import HiveError
from hived.base.git.names import top_folder
from hived.base.wording import printable
from hived.core.core import Core
from hived.work.agents.programs import RefusedError
from hived.work.crew.feature import CrewFeature
from hived.work.landing.branch import SessionBranch
from hived.work.sessions.bases import private_ref
from hived.work.sessions.changes import uncommitted
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.store import LocalSession

_NO_HOOKS = [("core.hooksPath", "/dev/null")]
"""An agent could have written one, and it would run outside that agent's sandbox and the policy."""


class WorkerMerges:
    def __init__(self, core: Core, sessions: SessionsFeature, crew: CrewFeature) -> None:
        self._processes = core.device.processes
        self._session_store = sessions.store
        self._remover = sessions.remover
        self._fetcher = sessions.fetcher
        self._rules = crew.rules
        self._worker_sessions = crew.worker_sessions
        self._turns: dict[str, trio.Lock] = defaultdict(trio.Lock)

    @MergeWorker.handler
    async def merge(self, caller: Caller, request: MergeWorker) -> Merged:
        async with self._rules.recording(caller, "agent_merge"):
            record = self._rules.find(caller, request.agent)
            self._rules.require_command_of(caller, record)
            if (own := self._worker_sessions.of(record)) is None:
                raise HiveError(f"{record.name} has no session of its own", "spawn a worker with own_session")
            if caller.agent and top_folder(caller.folder or Path()).resolve() != Path(own.place.base_folder):
                raise RefusedError("other branch", f"{record.name} did not start from your branch", "ask its spawner")
        await self._remover.require_at_rest(own.session.id)
        async with self._session_store.holding(own.session.id, own.session.name), self._turns[own.place.base_folder]:
            return await self._merge(caller, own, record.name)

    async def _merge(self, caller: Caller, own: LocalSession, name: str) -> Merged:
        place, clone = own.place, self._session_store.clone(own.place, caller)
        path, folder = self._session_store.path(place), Path(place.base_folder)
        if caller.agent:
            clone = clone.with_settings(_NO_HOOKS)
        workers, leads = (SessionBranch(self._processes, place, clone.at(one)) for one in (path, folder))
        if not folder.is_dir() or await leads.name() != place.base:
            raise HiveError(f"{folder} is no longer on {place.base}, where {name} started", "switch back to it")
        await workers.name()
        await workers.commit(await uncommitted(place, clone), own.session.name)
        before = await leads.head()
        conflicts = await leads.merge(path, await workers.head(), f"Merge the work of {name}")
        await self._fetcher.from_checkout(clone, str(folder), f"refs/heads/{place.base}", private_ref(place.branch))
        if conflicts:
            raise HiveError(
                f"nothing was merged, as the work of {name} conflicts with {place.base} in {', '.join(conflicts[:10])}",
                f"have {name} run `git merge {private_ref(place.branch)}` and resolve it, and then merge again",
            )
        files = await clone.at(folder).run("diff", "--name-only", before, "HEAD", "--")
        return Merged(branch=place.base, commit=await leads.head(), files=printable(files).splitlines())
