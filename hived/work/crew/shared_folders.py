"""Warning agents that write in one folder, where a commit of one takes in the half-done files of the other."""

from pathlib import Path

import trio

from hived.base.git.names import top_folder
from hived.policy.actions import Attempt, FileUse, ShellCommand
from hived.policy.utilities import program_of
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.monitor import GONE
from hived.work.agents.store import LocalAgent


class SharedFolders:
    def __init__(self, agents: AgentsFeature) -> None:
        self._agent_store = agents.store
        self._monitor = agents.monitor

    async def warnings(self, record: LocalAgent) -> list[str]:
        """What whoever has spawned an agent should know about the folder that it shares."""
        names = ", ".join(other.name for other in await self._beside(record))
        risk = "so a commit of one can take in files of the other; own_session (--own-session) gives a worker a clone"
        return [f"{record.name} writes in the same folder as {names}, {risk}"] if names else []

    async def advice(self, attempt: Attempt) -> list[str]:
        record = self._agent_store.get(attempt.caller.agent.id) if attempt.caller.agent else None
        if record is None or not any(map(_may_clash, attempt.parts)):
            return []
        return [
            f"the agent {other.name} also writes in this folder. Commit only your own files, by name, and never use "
            "`git commit -a`, `git add -A`, `git stash` or `git reset --hard`."
            for other in await self._beside(record)
        ]

    async def _beside(self, record: LocalAgent) -> list[LocalAgent]:
        others = [
            other
            for other in self._agent_store.all()
            if other.has_pane and other.id != record.id and self._monitor.of(other).state not in GONE
            if not other.shared.read_only and not record.shared.read_only
        ]
        if not others:
            return []
        tops = await trio.to_thread.run_sync(lambda: {one.cwd: top_folder(Path(one.cwd)) for one in (record, *others)})
        return [other for other in others if tops[other.cwd] == tops[record.cwd]]


def _may_clash(part: object) -> bool:
    is_git = isinstance(part, ShellCommand) and program_of(part.words) == "git"
    return is_git or (isinstance(part, FileUse) and part.verb == "write")
