"""`hive audit`, from the index of the log."""

import fnmatch
import functools
import itertools
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from hive_protocol.graph import Place
from hive_protocol.projections import catalog
from hive_protocol.projections.calls import MADE
from hive_protocol.projections.policy import rule_id
from hived.api.audit import (
    CallFilter,
    CallPage,
    CallReport,
    Cost,
    CountCalls,
    ListCalls,
    ListUnused,
    SumCosts,
    Tally,
    Unused,
    UnusedReport,
    Usage,
)
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.wording import counted
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.govern.audit.devices import Devices
from hived.govern.enforcing.policies import Policies
from hived.govern.record.transcripts import TranscriptReader
from hived.govern.servers.feature import ServersFeature
from hived.policy.knowledge import could_be_named
from hived.team.history.index import LogIndex
from hived.team.history.stream import keys_of

PAGE_CALLS = 2000
GROUPS = 100_000
_QUARTER_MS = 900_000
"""Every time zone's midnight is on one of these."""


class _Call(NamedTuple):
    time_ms: int
    position: int
    lane: int
    seq: int
    server: str
    tool: str
    decision: str
    failed: int
    duration_ms: int | None
    project: str
    agent: str
    client: str
    rule: str
    rule_id: str
    program: str
    session: str
    times: int
    serial: int


@dataclass(slots=True)
class _Count:
    made: int = 0
    refused: int = 0
    failed: int = 0
    durations: list[int] = field(default_factory=list)
    """Only the calls that were made count here. A refusal's duration would be the time that a person took."""

    def tally(self, keys: tuple[str, ...]) -> Tally:
        times = sorted(self.durations)
        median, p95 = (times[(len(times) - 1) * percent // 100] if times else None for percent in (50, 95))
        calls = self.made + self.refused
        return Tally(
            keys=list(keys), calls=calls, refused=self.refused, failed=self.failed, median_ms=median, p95_ms=p95
        )


class _Selection:
    """Made on the event loop from the membership of that moment, and used on a worker thread."""

    def __init__(self, core: Core, where: CallFilter) -> None:
        replica = core.writer.replica
        membership, people = replica.membership, core.people()
        authors = set(people.named(where["member"] or "")) or keys_of(membership, where["member"])
        self.names = [core.people().name_of(lane.author) for lane in replica.graph.lanes]
        self._where = where
        self._counted_until = {
            number: membership.accepted_until(lane.author, number, lane.top.seq)
            for number, lane in enumerate(replica.graph.lanes)
            if membership.may_record(lane.author, Place(number, 0, 0)) and (authors is None or lane.author in authors)
        }

    def calls(self, connection: sqlite3.Connection, after: tuple[int, int] = (0, 0)) -> Iterator[_Call]:
        where, until = self._where, self._counted_until
        select = "SELECT * FROM calls WHERE (time, position) > (?, ?) AND time < ?"
        rows = connection.execute(select, (*max(after, (where["since_ms"], 0)), where["until_ms"]))
        calls: Iterator[_Call] = (call for call in map(_Call._make, rows) if call.seq <= until.get(call.lane, 0))
        for name, glob in (("server", where["server"]), ("tool", where["tool"]), ("project", where["project"])):
            if glob is not None:
                calls = _matching(calls, name, glob)
        if run := where.get("run"):
            if not could_be_named(run):
                raise HiveError(
                    f"the team's audit cannot answer for `{run}`: its audit has only known programs' names",
                    "give only a program and its subcommand, as in 'git push', or add --local where it ran",
                )
            fits = _glob(run if run.endswith("*") else f"{run} *")
            calls = (
                call
                for call in calls
                if any(fits(f"{name} ") or fits(name) for name in call.program.split(", ") if name)
            )
        if decision := where["decision"]:
            calls = (call for call in calls if decision in _words_for(call))
        return calls

    def spending(self, connection: sqlite3.Connection) -> Iterator[tuple[dict[str, str], int, int, int | None]]:
        """Each entry's names by grouping, its time, its tokens and its price."""
        where, fits = self._where, _glob(self._where["project"] or "*", "(?:.*/)?")
        rows = connection.execute(
            "SELECT * FROM spending WHERE time >= ? AND time < ?", (where["since_ms"], where["until_ms"])
        )
        for time_ms, lane, _, seq, client, model, project, session, todo, tokens, price in rows:
            if seq <= self._counted_until.get(lane, 0) and fits(project):
                names = {"member": self.names[lane], "agent": client, "model": model, "project": project}
                yield names | {"session": session, "todo": todo}, time_ms, tokens, price

    def dropped(self, connection: sqlite3.Connection) -> int:
        span = self._where["since_ms"], self._where["until_ms"]
        drops = connection.execute("SELECT lane, seq, count FROM drops WHERE time >= ? AND time < ?", span)
        return sum(count for lane, seq, count in drops if seq <= self._counted_until.get(lane, 0))


class AuditCommands:
    def __init__(
        self,
        core: Core,
        index: LogIndex,
        servers: ServersFeature,
        devices: Devices,
        policies: Policies,
        transcripts: TranscriptReader,
    ) -> None:
        self._transcripts = transcripts
        self._policies = policies
        self._core = core
        self._writer = core.writer
        self._replica = core.writer.replica
        self._index = index
        self._approved_tools = servers.approved_tools
        self._devices = devices

    async def _select(self, where: CallFilter) -> _Selection:
        await self._writer.settle_debts()
        return _Selection(self._core, where)

    @CountCalls.handler
    async def count(self, caller: Caller, request: CountCalls) -> Usage:
        selection, zone = await self._select(request.where), _zone_of(caller)
        day = functools.cache(lambda quarter: _day(quarter * _QUARTER_MS, zone))
        rule_of = self._rule_names()
        keys: dict[str, Callable[[_Call], str]] = {
            "server": lambda call: call.server,
            "tool": lambda call: call.tool if "server" in request.by else f"{call.server} {call.tool}",
            "member": lambda call: selection.names[call.lane],
            "project": lambda call: call.project,
            "program": lambda call: call.program or call.tool,
            "rule": lambda call: rule_of(call.rule, call.rule_id),
            "agent": lambda call: call.agent or call.client,
            "session": lambda call: call.session,
            "day": lambda call: day(call.time_ms // _QUARTER_MS),
        }

        def count(connection: sqlite3.Connection) -> tuple[Tally, list[Tally], int]:
            groups, getters = defaultdict[tuple[str, ...], _Count](_Count), [keys[name] for name in request.by]
            for call in selection.calls(connection):
                group = groups[tuple([get(call) for get in getters])]
                group.failed += call.failed
                if call.decision in MADE:
                    group.made += call.times
                    group.durations += [] if call.duration_ms is None or call.serial else [call.duration_ms]
                else:
                    group.refused += 1
            if len(groups) > GROUPS:
                raise HiveError(f"this would give over {GROUPS:,} rows", "narrow it down, or use --by")
            every = groups.values()
            total = _Count(
                sum(g.made for g in every),
                sum(g.refused for g in every),
                sum(g.failed for g in every),
                [d for g in every for d in g.durations],
            )
            return total.tally(()), [groups[key].tally(key) for key in sorted(groups)], selection.dropped(connection)

        total, rows, dropped = await self._index.read(count)
        if request.by[:1] != ("day",):
            rows.sort(key=lambda row: -row["calls"])
        notes = [f"{counted(dropped, 'event')} of activity could not be recorded in this time"] if dropped else []
        return Usage(total=total, rows=rows, notes=notes + await self._devices.blind_spots(request.where["since_ms"]))

    @ListCalls.handler
    async def list_calls(self, caller: Caller, request: ListCalls) -> CallPage:
        selection = await self._select(request.where)
        calls = await self._index.read(
            lambda db: list(itertools.islice(selection.calls(db, request.after), PAGE_CALLS))
        )
        rule_of = self._rule_names()
        reports = [
            CallReport(
                time=iso_time(call.time_ms),
                member=selection.names[call.lane],
                project=call.project,
                agent=call.agent,
                client=call.client,
                server=call.server,
                tool=call.tool,
                decision=call.decision,
                failed=bool(call.failed),
                duration_ms=call.duration_ms or 0,
                rule=rule_of(call.rule, call.rule_id),
                program=call.program,
                session=call.session,
                count=call.times,
            )
            for call in calls
        ]
        return CallPage(calls=reports, next=list(calls[-1][:2]) if len(calls) == PAGE_CALLS else None)

    @SumCosts.handler
    async def costs(self, caller: Caller, request: SumCosts) -> list[Cost]:
        await self._transcripts.catch_up()  # Other questions wait only a moment for this.
        selection, zone = await self._select(request.where), _zone_of(caller)

        def add_up(connection: sqlite3.Connection) -> list[Cost]:
            rows: dict[str, Cost] = {}
            for names, time_ms, tokens, price in selection.spending(connection):
                key = _day(time_ms, zone) if request.by == "day" else names[request.by]
                row = rows.setdefault(key, Cost(key=key, tokens=0, usd=None, unpriced_tokens=0))
                row["tokens"] += tokens
                if price is None:
                    row["unpriced_tokens"] += tokens
                else:
                    row["usd"] = round((row["usd"] or 0) + price / 1e6, 6)
            return sorted(rows.values(), key=lambda row: (0 if request.by == "day" else -(row["usd"] or 0), row["key"]))

        return await self._index.read(add_up)

    def _rule_names(self) -> Callable[[str, str], str]:
        """A rule goes by the number that it has now, and if it is gone, by the start of its id."""
        numbers = {
            (one.name, rule_id(rule)): number
            for one in self._policies.in_force()
            for number, rule in enumerate(one.policy.rules, 1)
        }
        return lambda then, id: f"{(name := then.rpartition(':')[0])}:{numbers.get((name, id), id[:8])}" if id else then

    @ListUnused.handler
    async def unused(self, caller: Caller, request: ListUnused) -> UnusedReport:
        """A call that was refused shows that someone wants the tool, so it counts as a use."""
        where, state = request.where, self._replica.state
        selection = await self._select(where | {"tool": None})
        called = await self._index.read(lambda db: {(call.server, call.tool) for call in selection.calls(db)})
        enabled = [
            id
            for id in (write.event.server for write in catalog.installations(state))
            if catalog.is_enabled_anywhere(state, id) and _glob(where["server"] or "*")(id)
        ]
        used, unused, notes = {server for server, _ in called}, list[Unused](), list[str]()
        for id in enabled:
            if id not in used:
                unused.append(Unused(server=id, tool=None))
            elif (tools := self._approved_tools.of(id)) is None:
                notes.append(f"{id} has never run on this device, so its tools are not known here")
            else:
                wanted = filter(_glob(where["tool"] or "*"), sorted(tools))
                unused += [Unused(server=id, tool=tool) for tool in wanted if (id, tool) not in called]
        return UnusedReport(unused=unused, notes=notes + await self._devices.blind_spots(request.where["since_ms"]))


def _glob(pattern: str, before: str = "") -> Callable[[str], object]:
    return functools.cache(re.compile(before + fnmatch.translate(pattern), re.IGNORECASE).match)


def _matching(calls: Iterator[_Call], name: str, glob: str) -> Iterator[_Call]:
    """A project may be named by its last parts."""
    matches = _glob(glob, "(?:.*/)?" if name == "project" else "")
    return (call for call in calls if matches(getattr(call, name)))


def _words_for(call: _Call) -> tuple[str, ...]:
    return call.decision, "failed" if call.failed else "" if call.decision in MADE else "refused"


def _zone_of(caller: Caller) -> tzinfo | None:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(caller.environment.get("TZ").removeprefix(":")) if caller.environment else None
    return None


def _day(time_ms: int, zone: tzinfo | None) -> str:
    with suppress(ValueError, OverflowError):
        return datetime.fromtimestamp(time_ms / 1000, zone).date().isoformat()
    return iso_time(time_ms)[:10]
