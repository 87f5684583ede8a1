"""Telling the team how this device enforces, when that changes, and listing what everyone has told."""

import math
from contextlib import suppress
from typing import NamedTuple

import msgspec
import trio

from hive_protocol.commit import Class
from hive_protocol.projections import policy
from hive_protocol.projections.calls import AUDIT_LEVELS, AgentEvidence, ClientCover, DeviceReported
from hived import __version__
from hived.api.audit import DeviceStatus, ListMembers
from hived.api.caller import Caller
from hived.api.clients import ShowGuard
from hived.api.errors import HiveError
from hived.core.approvals.commands import Approvals
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.govern.audit.devices import Devices
from hived.govern.connecting.feature import ClientsFeature
from hived.govern.enforcing.recorder import Recorder
from hived.govern.servers.feature import ServersFeature
from hived.team import members
from hived.team.routes import Routes

RECHECK_S = 60.0
"""No topic tells that someone has edited a client's own files."""
FIRST_S = 5.0
"""A restored copy should hear its own later commits before it writes."""
_NAMES = 64


class _Cover(NamedTuple):
    clients: dict[str, ClientCover]
    agents: dict[str, AgentEvidence]


_STALE = None, -math.inf, _Cover({}, {})


class Reporter:
    def __init__(
        self,
        core: Core,
        recorder: Recorder,
        devices: Devices,
        routes: Routes,
        servers: ServersFeature,
        clients: ClientsFeature,
        approvals: Approvals,
    ) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._recorder = recorder
        self._changes = core.changes
        self._terminals = core.device.terminals
        self._projects = core.device.projects
        self._machine = core.device.machine
        self._people = core.people
        self._devices = devices
        self._routes = routes
        self._servers = servers.servers
        self._health = servers.health
        self._clients = clients
        self._approvals = approvals
        self._first_s = trio.current_time() + (FIRST_S if (self._replica.graph.lanes_of(core.writer.key)) else 0)
        self._last: DeviceReported | None = None
        self._covers: tuple[object, float, _Cover] = _STALE
        self._lock = trio.Lock()

    async def keep_reported(self) -> float:
        if (wait_s := self._first_s - trio.current_time()) > 0:
            return wait_s
        if self._last is None and self._devices.is_catching_up:
            return FIRST_S
        with suppress(HiveError):  # the disk is full, or this device is no member: `hive status` says so
            await self._report()
        return RECHECK_S

    async def _report(self) -> None:
        async with self._lock:
            if refusal := self._writer.refusal(class_=Class.ACTIVITY):
                raise refusal
            if self._last is None and self._replica.graph.lanes_of(self._writer.key):
                self._last = (await self._devices.reports()).get(self._writer.key)
            if (report := await self._describe()) != self._last:
                await self._writer.append(lambda draft: draft.append(report), Class.ACTIVITY)
                self._last = report

    async def _describe(self) -> DeviceReported:
        levels = [await self._recorder.level(project) for project in self._projects()]
        team = {server.id for server in self._servers.all() if server.author}
        items = {one.item for one in await self._approvals.waiting(Caller())}
        shown = {
            item
            for item in items
            if item.partition(":")[0] in ("config", "mailbox", "secret")
            or (item.partition(":")[2] in team and not item.startswith("call:"))
        }
        return DeviceReported(
            version=__version__,
            policies=policy.fingerprint(self._replica.state),
            audit=min(levels, key=AUDIT_LEVELS.index, default="all"),
            clients=(cover := await self._cover()).clients,
            agents={name: one for name, one in cover.agents.items() if name in cover.clients},
            exceptions=len(self._machine.choices.excepted),
            approvals=tuple(sorted(shown))[:_NAMES],
            secrets=self._missing_secrets(),
        )

    def _missing_secrets(self) -> tuple[str, ...]:
        """Until a person has given a command, the daemon cannot know what their terminal would supply."""
        if self._last and not self._terminals.has_seen_any:
            return self._last.secrets
        callers = [Caller(project, environment=self._terminals.latest(project)) for project in self._projects()]
        used = (s for s in self._servers.all() if s.author and self._servers.is_approved(s))
        reports = (self._health.describe(server, caller) for server in used for caller in callers)
        lacking = (one["variables"] for one in reports if one["enabled"] and one["status"] != "connected")
        return tuple(sorted({name[:256] for variables in lacking for name in variables if not variables[name]}))[
            :_NAMES
        ]

    async def _cover(self) -> _Cover:
        version = self._changes.version((Topic.CLIENTS, Topic.POLICY, Topic.SERVERS, Topic.SETTINGS))
        if version != self._covers[0] or trio.current_time() >= self._covers[1] + RECHECK_S:
            callers = [Caller(project, environment=self._terminals.latest(project)) for project in self._projects()]
            agents = await self._clients.cover.agents(Caller())
            evidence = {
                one["name"]: AgentEvidence(one["cause"], (one["hook_called"] or "")[:10], (one["last_ran"] or "")[:10])
                for one in agents
            }
            self._covers = (
                version,
                trio.current_time(),
                _Cover(await self._clients.inspection.cover(callers, agents), evidence),
            )
        return self._covers[2]

    @ListMembers.handler
    async def list_members(self, caller: Caller, request: ListMembers) -> list[DeviceStatus]:
        await self._clients.cover.show(caller, ShowGuard())
        self._covers, reports, listed = _STALE, {}, []
        with suppress(HiveError):
            if trio.current_time() >= self._first_s or self._last:
                await self._report()
        with suppress(HiveError):
            reports = await self._devices.reports()
        if not self._writer.is_shared and not self._writer.is_removed:
            reports[self._writer.key] = await self._describe()
        heard = {peer["device"]: peer["heard"] for peer in self._routes.report()}
        for member in members.report(membership := self._replica.membership, self._writer.key):
            report, is_shared = reports.get(key := bytes.fromhex(member["device"])), membership.is_shared(key)
            listed.append(
                DeviceStatus(
                    **member,
                    person=self._people().name_of(key),
                    ci=is_shared,
                    heard=iso_time(now_ms()) if member["this_device"] else heard.get(member["device"]),
                    version=report.version if report else None,
                    policy=("current" if self._devices.has_current_policy(report) else "differs") if report else None,
                    audit=report.audit if report else None,
                    clients=dict(report.clients) if report else {},
                    agents=msgspec.to_builtins(report.agents) if report else {},
                    exceptions=report.exceptions if report else 0,
                    approvals=list(report.approvals) if report else [],
                    missing_secrets=list(report.secrets) if report else [],
                    shortfalls=[] if is_shared or member["removed"] else self._devices.shortfalls(report),
                )
            )
        return listed
