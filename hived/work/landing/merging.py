"""Merging a worker's own session into the branch that it started from."""

from pathlib import Path

from hived.api.caller import Caller
from hived.api.crew import Merged, MergeWorker
from hived.api.errors import HiveError
from hived.base.git.names import top_folder
from hived.base.wording import printable
from hived.work.agents.programs import RefusedError
from hived.work.crew.feature import CrewFeature
from hived.work.landing.job import WorkError
from hived.work.landing.path import LandingPath, NothingNewError
from hived.work.sessions.changes import uncommitted
from hived.work.sessions.store import LocalSession


class WorkerMerges:
    def __init__(self, path: LandingPath, crew: CrewFeature) -> None:
        self._path = path
        self._rules = crew.rules
        self._worker_sessions = crew.worker_sessions

    @MergeWorker.handler
    async def merge(self, caller: Caller, request: MergeWorker) -> Merged:
        async with self._rules.recording(caller, "agent_merge"):
            record = self._rules.find(caller, request.agent)
            self._rules.require_command_of(caller, record)
            if (own := self._worker_sessions.of(record)) is None:
                raise HiveError(f"{record.name} has no session of its own", "spawn a worker with own_session")
            if caller.agent and top_folder(caller.folder or Path()).resolve() != Path(own.place.base_folder):
                raise RefusedError("other branch", f"{record.name} did not start from your branch", "ask its spawner")
        try:
            return await self._merge(caller, own)
        except WorkError as error:
            hint = f"tell {record.name}: {error.task} Then merge again"
            raise HiveError(f"nothing was merged, as {error.message}", hint) from error

    async def _merge(self, caller: Caller, own: LocalSession) -> Merged:
        plan = await self._path.plan(own)
        async with self._path.job(caller, own) as job:
            files, target = await uncommitted(job.place, job.clone), await self._path.target(job, plan)
            try:
                event, target, _ = await self._path.land(job, plan, target, files, job.name)
            except NothingNewError:
                return Merged(branch=target.base.name, commit=target.tip or "", files=[])
            names = await job.clone.names("diff", "-z", "--name-only", target.tip or "", event.commit, "--")
            return Merged(branch=event.branch, commit=event.commit, files=list(map(printable, names)))
