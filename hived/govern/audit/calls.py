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
from hived.api.audit import (
    CallFilter,
    CallPage,
    CallReport,
    CountCalls,
    ListCalls,
    ListUnused,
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
from hived.govern.servers.feature import ServersFeature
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
    duration_ms: int
    project: str
    agent: str
    client: str
    rule: str


@dataclass(slots=True)
class _Count:
    refused: int = 0
    failed: int = 0
    durations: list[int] = field(default_factory=list)
    """Only the calls that were made count here. A refusal's duration would be the time that a person took."""

    def tally(self, keys: tuple[str, ...]) -> Tally:
        times = sorted(self.durations)
        median, p95 = (times[(len(times) - 1) * percent // 100] if times else None for percent in (50, 95))
        calls = len(times) + self.refused
        return Tally(
            keys=list(keys), calls=calls, refused=self.refused, failed=self.failed, median_ms=median, p95_ms=p95
        )


class _Selection:
    """Made on the event loop from the membership of that moment, and used on a worker thread."""

    def __init__(self, core: Core, where: CallFilter) -> None:
        replica = core.writer.replica
        membership, authors = replica.membership, keys_of(replica.membership, where["member"])
        self.names = [membership.name_of(lane.author) for lane in replica.graph.lanes]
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
        if decision := where["decision"]:
            calls = (call for call in calls if decision in _words_for(call))
        return calls

    def dropped(self, connection: sqlite3.Connection) -> int:
        span = self._where["since_ms"], self._where["until_ms"]
        drops = connection.execute("SELECT lane, seq, count FROM drops WHERE time >= ? AND time < ?", span)
        return sum(count for lane, seq, count in drops if seq <= self._counted_until.get(lane, 0))


class AuditCommands:
    def __init__(self, core: Core, index: LogIndex, servers: ServersFeature, devices: Devices) -> None:
        self._core = core
        self._writer = core.writer
        self._replica = core.writer.replica
        self._index = index
        self._approved_tools = servers.approved_tools
        self._devices = devices

    async def _select(self, where: CallFilter) -> _Selection:
        await self._writer.flush_activity()
        return _Selection(self._core, where)

    @CountCalls.handler
    async def count(self, caller: Caller, request: CountCalls) -> Usage:
        selection, zone = await self._select(request.where), _zone_of(caller)
        day = functools.cache(lambda quarter: _day(quarter * _QUARTER_MS, zone))
        keys: dict[str, Callable[[_Call], str]] = {
            "server": lambda call: call.server,
            "tool": lambda call: call.tool if "server" in request.by else f"{call.server} {call.tool}",
            "member": lambda call: selection.names[call.lane],
            "project": lambda call: call.project,
            "day": lambda call: day(call.time_ms // _QUARTER_MS),
        }

        def count(connection: sqlite3.Connection) -> tuple[Tally, list[Tally], int]:
            groups, getters = defaultdict[tuple[str, ...], _Count](_Count), [keys[name] for name in request.by]
            for call in selection.calls(connection):
                group = groups[tuple([get(call) for get in getters])]
                group.failed += call.failed
                if call.decision in MADE:
                    group.durations.append(call.duration_ms)
                else:
                    group.refused += 1
            if len(groups) > GROUPS:
                raise HiveError(f"this would give over {GROUPS:,} rows", "narrow it down, or use --by")
            every = groups.values()
            total = _Count(
                sum(g.refused for g in every), sum(g.failed for g in every), [d for g in every for d in g.durations]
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
                duration_ms=call.duration_ms,
                rule=call.rule,
            )
            for call in calls
        ]
        return CallPage(calls=reports, next=list(calls[-1][:2]) if len(calls) == PAGE_CALLS else None)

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
