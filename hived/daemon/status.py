"""`hive status`: the state now, with all that deserves attention, or the state at an event."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from hive_protocol.events import event_id, spell
from hived import __version__
from hived.api.caller import Caller
from hived.api.errors import HiveWarning
from hived.api.history import Change
from hived.api.inbox import ListInbox
from hived.api.servers import ListServers
from hived.api.status import (
    FindingReport,
    GetPastStatus,
    GetStatus,
    PastState,
    Status,
    WaitForChange,
    WarningReport,
    flagged,
)
from hived.base import open_files
from hived.base.paths import hive_words
from hived.base.wording import counted
from hived.core.approvals.commands import Approvals
from hived.core.approvals.feature import APPROVAL_TOPICS, ApprovalsFeature
from hived.core.core import Core
from hived.core.log.feed import Feed
from hived.core.runtime.changes import EVERY_TOPIC, Topic
from hived.core.runtime.feature import Feature, GeneratedFile
from hived.govern.files.feature import FilesFeature
from hived.govern.files.projects import ProjectFiles
from hived.govern.rules.applying import policy_reports
from hived.govern.rules.listing import rule_reports
from hived.govern.servers import catalog
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.health import ServerHealth
from hived.team import members
from hived.team.feature import TeamFeature
from hived.team.forwarding.feature import ForwardingFeature
from hived.team.forwarding.forwards import Forwards
from hived.team.history.conflicts import conflicts
from hived.team.history.past import replica_at
from hived.work.agents.attention import AgentAttention
from hived.work.agents.feature import AgentsFeature
from hived.work.inbox.feature import INBOX_TOPICS
from hived.work.inbox.listing import InboxListing
from hived.work.queue.feature import QueueFeature
from hived.work.queue.runners import Runners
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.overlaps import SessionOverlaps


class StatusCommands:
    def __init__(
        self,
        core: Core,
        features: Sequence[Feature],
        team: TeamFeature,
        health: ServerHealth,
        files: ProjectFiles,
        approvals: Approvals,
        attention: AgentAttention,
        overlaps: SessionOverlaps,
        inbox: InboxListing,
        runners: Runners,
        forwards: Forwards,
    ) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._key = core.writer.key
        self._settings = core.device.settings
        self._private = core.device.private
        self._folder = core.device.folder
        self._changes = core.changes
        self._failures = core.failures
        self._sources = [source for feature in features for source in feature.warnings]
        self._routes = team.routes
        self._mailbox = team.mailbox
        self._health = health
        self._files = files
        self._approvals = approvals
        self._attention = attention
        self._overlaps = overlaps
        self._inbox = inbox
        self._runners = runners
        self._forwards = forwards
        self._installed = _installation()

    async def as_file(self, caller: Caller) -> str:
        """`status.json`, which leaves out whatever changes with every event."""
        warnings = await self._all_warnings(caller)
        shown = {
            "workspace": self._replica.workspace.hex(),
            "device": self._key.hex(),
            "mcp": self._health.summary(caller),
            "servers": {s["id"]: s["status"] for s in await self._health.list_servers(caller, ListServers())},
            "peers": [{"name": p["name"], "connected": p["connected"], "via": p["via"]} for p in self._routes.report()],
            "approvals": [
                {"item": one.item, "summary": one.plain_summary or one.summary}
                for one in await self._approvals.waiting(caller)
            ],
            "agents": await self._attention.summary(),
            "inbox": len(await self._inbox.unread(caller, ListInbox())),
            "runner": await self._runners.report(caller.project),
            "overlaps": self._overlaps.here(),
            "errors": await self._files.errors(caller),
            "warnings": [warning.sentence() for warning in warnings],
            "warning_details": list(map(_reported, warnings)),
        }
        return json.dumps(shown, indent=2) + "\n"

    async def check(self, caller: Caller) -> list[FindingReport]:
        status = await self.status(caller, GetStatus())
        return [
            flagged("status", one["message"], one["hint"], "warning" if status["role"] else "problem")
            for one in status["warning_details"]
        ]

    @WaitForChange.handler
    async def changes(self, caller: Caller, request: WaitForChange) -> int:
        with trio.move_on_after(request.wait):
            await self._changes.after(-1 if request.after is None else request.after, EVERY_TOPIC)
        return self._changes.version(EVERY_TOPIC)

    @GetStatus.handler
    async def status(self, caller: Caller, request: GetStatus) -> Status:
        errors, warnings = await self._files.errors(caller), await self._all_warnings(caller)
        waiting, agents = await self._approvals.waiting(caller), await self._attention.summary()
        unread = await self._inbox.unread(caller, ListInbox())
        runner = await self._runners.report(caller.project)
        await self._writer.settled()
        replica, settings, key = self._replica, self._settings.value, self._key
        own = replica.membership.members.get(key)
        return Status(
            workspace=replica.workspace.hex(),
            workspace_name=replica.membership.name or settings.name,
            device=key.hex(),
            device_name=own.name if own else None,
            role=own.role if own and not own.removal and not settings.dismissal else None,
            pid=os.getpid(),
            version=__version__,
            outdated=self._is_outdated(),
            program=hive_words()[0],
            socket=f"ipc://{self._folder.socket()}",
            listen=settings.listen,
            events=replica.graph.events,
            heads=sorted(head.hex() for head in replica.graph.heads),
            digest=replica.digest().hex(),
            peers=self._routes.report(),
            mailbox=self._mailbox.report(),
            forwards=self._forwards.report(),
            mcp=self._health.summary(caller),
            approvals=len(waiting),
            agents=agents,
            inbox=len(unread),
            runner=runner,
            overlaps=self._overlaps.here(),
            errors=errors,
            conflicts=conflicts(replica),
            unknown_kinds=dict(replica.unreadable()[0]),
            warnings=[warning.sentence() for warning in warnings],
            warning_details=list(map(_reported, warnings)),
        )

    def _is_outdated(self) -> bool:
        return _installation() != self._installed

    async def _all_warnings(self, caller: Caller) -> list[HiveWarning]:
        own = self._warnings() + self._private.warnings() + open_files.warnings()
        return own + [one for source in self._sources for one in await source(caller)] + self._failures.warnings()

    def _warnings(self) -> list[HiveWarning]:
        replica, warnings = self._replica, list[HiveWarning]()
        membership, refusal = replica.membership, self._writer.refusal()
        own = membership.members.get(self._key)
        is_viewer = own and own.role == "viewer" and not own.removal and not self._settings.value.dismissal
        if refusal and (self._writer.failure or not (is_viewer or self._writer.loss())):
            warnings.append(refusal.warning("log-failed" if self._writer.failure else "not-a-member"))
        for key in sorted(replica.graph.forked_authors()):
            if not (key in membership.members and membership.members[key].removal):
                fork = (
                    f"the history of {membership.name_of(key)} has forked: a restored or copied HIVE_HOME "
                    "wrote before it synced. Both sides are kept"
                )
                warnings.append(HiveWarning("fork", fork, "if two machines hold that key, remove it and invite each"))
        if self._is_outdated():
            upgraded = "hive was upgraded after this daemon started"
            warnings.append(HiveWarning("outdated", upgraded, "run `hive up` to replace it"))
        skipped, required = replica.unreadable()
        if required:
            refused = f"tool calls are refused until hive can read {', '.join(sorted(required))}"
            warnings.append(HiveWarning("must-upgrade", refused, "upgrade hive"))
        elif skipped:
            skips = f"this version skips {counted(skipped.total(), 'event')} that a newer hive may read"
            warnings.append(HiveWarning("unknown-events", skips))
        return warnings

    @GetPastStatus.handler
    async def status_at(self, caller: Caller, request: GetPastStatus) -> PastState:
        feed = Feed(self._writer.log)
        row, index = feed.find(request.event)
        entry, past = feed.entry(row, index), await replica_at(self._writer.log, row, index)
        id = spell(event_id(row.commit.id, index))
        return PastState(
            at=Change(id=id, author=entry["author"], time=entry["time"], summary=entry["summary"]),
            events=past.graph.events - (row.end - row.position - index),
            digest=past.digest().hex(),
            members=members.report(past.membership, self._key),
            servers=catalog.report(past.state, past.membership),
            trust=rule_reports(past.state, past.membership, row.commit.header.time_ms),
            policies=policy_reports(past.state, past.membership),
            conflicts=conflicts(past),
        )


def _reported(warning: HiveWarning) -> WarningReport:
    return WarningReport(code=warning.code, message=warning.message, hint=warning.hint)


def _installation() -> int | None:
    """Installers write the command anew, even when the version number stays the same."""
    with suppress(OSError):
        return Path(hive_words()[0]).stat().st_mtime_ns
    return None


def build(
    core: Core,
    features: Sequence[Feature],
    team: TeamFeature,
    servers: ServersFeature,
    files: FilesFeature,
    approvals: ApprovalsFeature,
    agents: AgentsFeature,
    sessions: SessionsFeature,
    inbox: InboxListing,
    queue: QueueFeature,
    forwarding: ForwardingFeature,
) -> Feature:
    status = StatusCommands(
        core,
        features,
        team,
        servers.health,
        files.projects,
        approvals.all,
        agents.attention,
        sessions.overlaps,
        inbox,
        queue.runners,
        forwarding.forwards,
    )
    shown = (
        *APPROVAL_TOPICS,
        *INBOX_TOPICS,
        Topic.MEMBERS,
        Topic.LINKS,
        Topic.SETTINGS,
        Topic.WARNINGS,
        Topic.AGENTS,
        Topic.AGENT_STATES,
        Topic.RUNS,
    )
    return Feature(
        handlers=[status], files=[GeneratedFile("status.json", status.as_file, shown)], checks={"status": status.check}
    )
