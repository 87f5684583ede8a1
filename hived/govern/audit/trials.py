"""`hive policy try --team`. Each device tries the policy on its own record, and only counts come back."""

import hashlib
from contextlib import suppress

import trio
from msgspec import Struct

from hive_protocol import codec
from hive_protocol.commit import Class
from hive_protocol.projections import ACTIVITY, policy
from hive_protocol.projections.calls import TrialCounted
from hive_protocol.projections.policy import PolicyTried
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.policy import ListTrials, Trial, TrialReport, TryOnTeam
from hived.base.wording import counted, listed
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.govern.record.feature import RecordFeature
from hived.govern.record.retention import DAY_MS
from hived.govern.rules.trying import Trying
from hived.policy.deciding import RuleSet
from hived.policy.file import as_toml
from hived.policy.risks.looking import GitLook
from hived.policy.trying import RuleTally
from hived.team.history.index import LogIndex

TRIAL_MS = 14 * DAY_MS
AGAIN_S = 4 * 3600


class _Progress(Struct, frozen=True):
    told: TrialCounted
    after: int = 0
    time_ms: int = 0


class TeamTrials:
    def __init__(self, core: Core, trying: Trying, record: RecordFeature, index: LogIndex) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._people = core.people
        self._trying = trying
        self._record = record
        self._index = index
        self._progress = core.device.private.table("trials", _Progress)
        self._lock = trio.Lock()

    @TryOnTeam.handler
    async def try_on_team(self, caller: Caller, request: TryOnTeam) -> Trial:
        self._writer.require_admin("try a policy on the team")
        (tried,) = await self._trying.rule_sets(request.content, request.source)
        id = hashlib.sha256(codec.encode(codec.unshaped(tried.policy))).hexdigest()[:12]
        if not any(
            one.event.trial == id and now_ms() < one.event.until_ms for one in policy.trials(self._replica.state)
        ):
            await self._writer.append(
                lambda draft: draft.append(PolicyTried(id, tried.name, tried.policy, now_ms() + TRIAL_MS))
            )
        await self.take_part(at_once=True)
        answers, trial = await self._answers(id), RuleTally([tried], GitLook()).trial
        trial["calls"] = sum(one.calls for one in answers.values())
        for at, rule in enumerate(trial["rules"]):
            matched = {key: sum(one.matched[at : at + 1]) for key, one in answers.items()}
            rule["calls"], rule["maybe"] = (
                sum(matched.values()),
                sum(sum(one.maybe[at : at + 1]) for one in answers.values()),
            )
            rule["members"] = len({self._people().devices(key) for key, calls in matched.items() if calls})
        if late := [
            one.name for one in self._replica.membership.present() if one.key not in answers and not one.is_shared
        ]:
            trial["notes"].append(f"{counted(len(late), 'device')} yet to answer: {listed(late)}; run this again later")
        return trial

    @ListTrials.handler
    async def list_trials(self, caller: Caller, request: ListTrials) -> list[TrialReport]:
        return [
            TrialReport(
                trial=write.event.trial,
                author=self._people().name_of(write.author),
                time=iso_time(write.time_ms),
                until=iso_time(write.event.until_ms),
                text=as_toml(write.event.name, write.event.policy, self._replica.membership, self._people()),
                shared=list(own.told.matched) if (own := self._progress.get(write.event.trial)) else [],
            )
            for write in sorted(policy.trials(self._replica.state), key=lambda write: write.time_ms)
        ]

    async def take_part(self, *, at_once: bool = False) -> float | None:
        running = [one.event for one in policy.trials(self._replica.state) if now_ms() < one.event.until_ms]
        async with self._lock:
            for event in running if not self._writer.refusal(class_=Class.ACTIVITY) else ():
                if (
                    at_once
                    or event.trial not in self._progress
                    or self._progress[event.trial].time_ms < now_ms() - AGAIN_S * 900
                ):
                    with suppress(HiveError):
                        await self._count(event)
        return AGAIN_S if running else None

    async def _count(self, event: PolicyTried) -> None:
        nothing = (0,) * len(event.policy.rules)
        before = self._progress.get(event.trial)
        told, after = (before.told, before.after) if before else (TrialCounted(event.trial, 0, nothing, nothing), 0)
        await self._record.transcripts.catch_up()
        tried = [RuleSet(event.name, event.policy)]
        while following := (page := await self._trying.replay(tried, after))["next"]:
            rules, after = page["trial"]["rules"], following
            matched = tuple(count + rule["calls"] for count, rule in zip(told.matched, rules, strict=True))
            maybe = tuple(count + rule["maybe"] for count, rule in zip(told.maybe, rules, strict=True))
            told = TrialCounted(event.trial, told.calls + page["trial"]["calls"], matched, maybe)
        if not before or told != before.told:
            await self._writer.append(lambda draft: draft.append(told), Class.ACTIVITY)
        await self._progress.put({event.trial: _Progress(told, after, now_ms())})

    async def _answers(self, id: str) -> dict[bytes, TrialCounted]:
        query = "SELECT author, position FROM tallies WHERE trial = ? ORDER BY seq, position"
        latest = await self._index.read(lambda database: dict(database.execute(query, (id,)).fetchall()))
        log = self._writer.log
        found: dict[bytes, TrialCounted] = {}
        for member in (one for one in self._replica.membership.present() if one.key in latest):
            if row := log.store.row_at(position := latest[member.key]):
                (event,) = ACTIVITY.read([row.commit.records[position - row.position]])
                found |= {member.key: event} if isinstance(event, TrialCounted) else {}
        return found
