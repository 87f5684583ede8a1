"""The team's sessions as reports, and keeping this device's true to their folders."""

import shutil
from contextlib import suppress

import tomli_w
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections import sessions
from hive_protocol.projections.sessions import SessionCorrupted, SessionEvent, SessionSwitched
from hive_protocol.registers import Write
from hived.api.agents import AgentReport
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.sessions import ListSessions, SessionReport, ShowSession
from hived.base.git.branches import Branches
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.core.runtime.pacing import paced
from hived.work.agents.feature import AgentsFeature
from hived.work.sessions.changes import SessionChanges
from hived.work.sessions.clones import damage
from hived.work.sessions.overlaps import SessionOverlaps
from hived.work.sessions.store import LocalSession, SessionStore

INSPECT_S = 5

_Order = tuple[str, bool, bool, str, str]
_Rendered = tuple[_Order, str]


class SessionReports:
    def __init__(
        self,
        writer: Writer,
        session_store: SessionStore,
        agents: AgentsFeature,
        measured: SessionChanges,
        overlaps: SessionOverlaps,
        changes: Changes,
    ) -> None:
        self._overlaps = overlaps
        self._measured = measured
        self._active = changes.cached([Topic.SESSIONS], lambda: session_store.all("active"))
        self._everyones = changes.cached([Topic.SESSIONS], lambda: sessions.everyones(writer.replica.state))
        self._ended: dict[tuple[bytes, bool], _Rendered] = {}
        self._branches = Branches()
        self._writer = writer
        self._replica = writer.replica
        self._session_store = session_store
        self._monitor = agents.monitor
        self._agent_reports = agents.reports

    async def inspect(self) -> None:
        """Record each clone that has gone bad or changed branch."""

        def record(draft: Draft) -> None:
            for before, event in news:
                if self._session_store.own(before.session.id, draft) == before and before.session.id not in busy:
                    draft.append(event)

        busy = self._session_store.busy
        if not self._writer.refusal() and (
            news := [(own, event) for own in self._active() if (event := await self._news(own))]
        ):
            with suppress(HiveError):
                await self._writer.append(record)

    async def _news(self, own: LocalSession) -> SessionEvent | None:
        if not own.place.folder or own.session.id in self._session_store.busy:
            return None
        path = self._session_store.path(own.place)
        if reason := damage(path):
            return SessionCorrupted(own.session, reason)
        with suppress(OSError):
            if (branch := await self._branches.of(path)) != own.session.branch:
                return SessionSwitched(replace(own.session, branch=branch))
        return None

    @ListSessions.handler
    async def list_sessions(self, caller: Caller, request: ListSessions) -> list[SessionReport]:
        if request.fresh:
            await self.inspect()
            await self._look()
            await self._measured.measure()
        return await self._reports(request.deleted)

    @ShowSession.handler
    async def show(self, caller: Caller, request: ShowSession) -> SessionReport:
        return await self.one(self._session_store.mine(request.session, "active", "corrupted").session.id, [])

    async def one(self, id: str, notes: list[str]) -> SessionReport:
        await self._look()
        write = sessions.latest(self._replica.state, id, self._writer.key)
        assert write
        report = self._report(write, self._agent_reports.everyones(), self._tmux_names())
        report["notes"] = notes
        return report

    async def as_file(self, caller: Caller) -> str:
        """`sessions.toml`. Most sessions have ended, and an agent's change of state does not render those again."""
        agents, names = self._agent_reports.everyones(), self._tmux_names()
        with_agents = {agent["session"] for agent in agents}

        def rendered(write: Write[SessionEvent]) -> _Rendered:
            id = write.event.session.id
            if write.event.state == "active" or id in with_agents or id in self._session_store.by_id:
                return _as_toml(self._report(write, agents, names))
            key = write.id, reachable[write.author]
            ended[key] = self._ended.get(key) or _as_toml(self._report(write, agents, names))
            return ended[key]

        ended: dict[tuple[bytes, bool], _Rendered] = {}
        writes = [write for write in self._everyones() if write.event.state != "deleted"]
        reachable = {author: self._agent_reports.is_reachable(author) for author in {write.author for write in writes}}
        sessions = sorted(await paced(map(rendered, writes)))
        self._ended = ended
        loose = [_filled(a, "name", "agent_id", "role", "owner", "state") for a in agents if not a["session"]]
        top = tomli_w.dumps({"agents": loose} if sessions else {"agents": loose, "sessions": []})
        return "# Written by hive. Edits do not last.\n" + top + "".join(text for _, text in sessions)

    async def _look(self) -> None:
        if self._session_store.by_id and shutil.which("tmux"):
            with suppress(HiveError):
                await self._monitor.look()

    def _tmux_names(self) -> dict[str, str]:
        return {pane.label: pane.tmux_name for pane in self._monitor.panes}

    async def _reports(self, deleted: bool) -> list[SessionReport]:
        writes = [w for w in self._everyones() if deleted or w.event.state != "deleted"]
        agents, names = self._agent_reports.everyones(), self._tmux_names()
        found = await paced(self._report(write, agents, names) for write in writes)
        return sorted(found, key=_order)

    def _report(self, write: Write[SessionEvent], agents: list[AgentReport], names: dict[str, str]) -> SessionReport:
        session, membership = write.event.session, self._replica.membership
        is_mine, state = write.author == self._writer.key, write.event.state
        place = self._session_store.by_id.get(session.id) if is_mine and state != "deleted" else None
        if place and state == "recycled" and not place.is_spare:
            place = None
        is_running = place and state == "active"
        found = self._measured.latest.get(session.id) if is_running else None
        return SessionReport(
            id=session.id,
            name=session.name,
            state=state,
            path=str(self._session_store.path(place)) if place else None,
            remote=session.remote,
            strategy=session.strategy,
            owner=membership.name_of(write.author),
            tmux_session=names.get(session.id, place.slug if place.folder else None) if place and is_running else None,
            branch=session.branch,
            started=iso_time(session.started_ms) if 0 < session.started_ms < 1 << 46 else None,
            ahead=found.ahead if found else None,
            behind=found.behind if found else None,
            added=found.added if found else None,
            removed=found.removed if found else None,
            port=place.port if place and is_running else None,
            mine=is_mine,
            stale=not self._agent_reports.is_reachable(write.author),
            orphaned=write.author not in membership.members or bool(membership.members[write.author].removal),
            rescued=is_mine and state != "active" and self._session_store.rescue(session.id).exists(),
            agents=[agent for agent in agents if agent["session"] == session.id],
            overlaps=self._overlaps.of(session.id, write.author),
            landing_fault=place.landing_fault if place and is_running else "",
            notes=[write.event.reason] if isinstance(write.event, SessionCorrupted) else [],
        )

    async def keep_inspecting(self) -> float | None:
        await self.inspect()
        return INSPECT_S if self._active() else None


def _order(session: SessionReport) -> _Order:
    return session["remote"], session["state"] != "active", not session["mine"], session["name"], session["id"]


def _filled(report: SessionReport | AgentReport, *keys: str) -> dict[str, object]:
    return {key: value for key, value in report.items() if key in keys and value is not None}


def _as_toml(session: SessionReport) -> _Rendered:
    """A table of the `sessions` array, which can follow any other."""
    fields = _filled(session, "id", "name", "state", "remote", "branch", "strategy", "owner", "stale", "path")
    agents = [_filled(agent, "name", "agent_id", "state") for agent in session["agents"]]
    tables = "".join(f"\n[[sessions.agents]]\n{tomli_w.dumps(agent)}" for agent in agents)
    return _order(session), f"\n[[sessions]]\n{tomli_w.dumps(fields if agents else fields | {'agents': []})}{tables}"
