"""`hive policy try` on this device: on some lines, or on the record."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.policy import TrialPage, TryPolicy
from hived.base.git.names import top_folder
from hived.base.texts import parsed_in_thread
from hived.base.wording import counted
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies
from hived.govern.record.feature import RecordFeature
from hived.govern.record.keeping import restored, risks_in
from hived.policy.actions import ShellLine
from hived.policy.deciding import RuleSet
from hived.policy.file import PolicyFile
from hived.policy.risks.looking import GitLook
from hived.policy.trying import RuleTally

PAGE_CALLS = 5000
_PAGE = """SELECT id, folder, repository, branch, text, actions, risks FROM calls
    WHERE id > ? AND time_ms >= ? ORDER BY id LIMIT ?"""


class Trying:
    def __init__(self, core: Core, policies: Policies, record: RecordFeature) -> None:
        self._replica = core.writer.replica
        self._policies = policies
        self._record = record

    @TryPolicy.handler
    async def try_policy(self, caller: Caller, request: TryPolicy) -> TrialPage:
        tried = await self.rule_sets(request.content, request.source)
        if request.lines is not None:
            return await self._on_lines(caller, tried, request.lines)
        if not request.after:
            await self._record.transcripts.catch_up(of_all=True)
        page = await self.replay(tried, request.after)
        if caller.agent:  # The record is its person's.
            page["trial"]["stopped"] = []
        if not request.after and (skipped := await self._record.transcripts.skipped()):
            page["trial"]["notes"].append(f"{counted(skipped, 'line')} of transcripts could not be understood")
        return page

    async def rule_sets(self, content: bytes | None, source: str) -> Sequence[RuleSet]:
        if content is not None:
            file = await parsed_in_thread(source, lambda: PolicyFile(content, source))
            return [RuleSet(file.name, file.with_keys(self._replica.membership, self._policies.people()))]
        if not self._policies.in_force():
            raise HiveError("there is no policy to try", "`hive policy init` writes a start")
        return self._policies.in_force()

    async def _on_lines(self, caller: Caller, tried: Sequence[RuleSet], lines: Sequence[str]) -> TrialPage:
        here = await self._policies.situation_now(caller)
        situation = self._policies.travelling(here._replace(branch=await self._policies.branch_of(caller.folder)))
        tally = RuleTally(tried, GitLook())

        def judge() -> None:
            for line in lines:
                tally.count(line, [ShellLine(line)], situation)

        await trio.to_thread.run_sync(judge, abandon_on_cancel=True)
        return TrialPage(trial=tally.trial, next=None, total=len(lines))

    async def replay(self, tried: Sequence[RuleSet], after: int) -> TrialPage:
        """Judge the recorded calls that follow one. `next` is the last of them, if there may be more."""
        tally, own = RuleTally(tried, GitLook(is_blind=True)), self._policies.situation(Caller())
        oldest_ms, aliases = self._record.retention.oldest_ms(), self._policies.repositories.all_aliases()

        def judge(database: sqlite3.Connection) -> TrialPage:
            id, places = after, {}
            for row in database.execute(_PAGE, (after, oldest_ms, PAGE_CALLS)):
                id, folder, name, branch, text, actions, risks = row
                if (key := (folder, name, branch)) not in places:
                    cwd = Path(folder or own.cwd)
                    places[key] = own._replace(
                        project=name,
                        root=top_folder(cwd),
                        cwd=cwd,
                        branch=branch,
                        aliases=aliases.get(name, frozenset()),
                    )
                tally.count(text, restored(actions), places[key], risks_in(risks))
            total = (
                0
                if after
                else database.execute("SELECT count(*) FROM calls WHERE time_ms >= ?", (oldest_ms,)).fetchone()[0]
            )
            return TrialPage(trial=tally.trial, next=id if id != after else None, total=total)

        return await self._record.record.read(judge)
