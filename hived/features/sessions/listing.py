"""The team's sessions as reports, and keeping this device's true to their folders."""

import shutil
from contextlib import suppress

import tomli_w
import trio
from msgspec.structs import replace

from hive_protocol.projections import sessions
from hive_protocol.projections.sessions import SessionCorrupted, SessionEvent, SessionSwitched
from hive_protocol.registers import Write
from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.log.writer import Writer
from hived.features.agents.fleet import Fleet
from hived.features.sessions.clones import branch_of, damage
from hived.features.sessions.store import LocalSession, SessionStore

INSPECT_S = 5


class SessionReports:
    def __init__(self, writer: Writer, session_store: SessionStore, fleet: Fleet) -> None:
        self._writer = writer
        self._session_store = session_store
        self._fleet = fleet

    async def run(self) -> None:
        while True:
            await self.inspect()
            await trio.sleep(INSPECT_S)

    async def inspect(self) -> None:
        """Record each clone that has gone bad or changed branch."""
        if not self._writer.refusal() and any(map(self._news, self._session_store.all("active"))):
            with suppress(HiveError):
                await self._writer.append(
                    lambda draft: [draft.append(e) for e in map(self._news, self._session_store.all("active")) if e]
                )

    def _news(self, own: LocalSession) -> SessionEvent | None:
        if not own.place.folder or own.session.id in self._session_store.busy:
            return None
        path = self._session_store.path(own.place)
        if reason := damage(path):
            return SessionCorrupted(own.session, reason)
        with suppress(OSError):
            if (branch := branch_of(path)) != own.session.branch:
                return SessionSwitched(replace(own.session, branch=branch))
        return None

    @command("session.list", Who.ANYONE)
    async def list_sessions(
        self, caller: Caller, *, deleted: bool = False, fresh: bool = True
    ) -> list[reports.SessionReport]:
        if fresh:
            await self.inspect()
            await self._look()
        return self._reports(deleted)

    async def one(self, id: str, notes: list[str]) -> reports.SessionReport:
        await self._look()
        write = sessions.latest(self._writer.replica.state, id, self._writer.key)
        assert write
        report = self._report(write, self._fleet.agent_reports.everyones(), self._tmux_names())
        report["notes"] = notes
        return report

    async def as_file(self, caller: Caller) -> str:
        """`sessions.toml`."""

        def filled(report: reports.SessionReport | reports.AgentReport, *keys: str) -> dict[str, object]:
            return {key: value for key, value in report.items() if key in keys and value is not None}

        shown = [
            filled(session, "id", "name", "state", "remote", "branch", "strategy", "owner", "stale", "path")
            | {"agents": [filled(agent, "name", "agent_id", "state") for agent in session["agents"]]}
            for session in self._reports(deleted=False)
        ]
        loose = [agent for agent in self._fleet.agent_reports.everyones() if not agent["session"]]
        agents = [filled(agent, "name", "agent_id", "role", "owner", "state") for agent in loose]
        return "# Written by hive. Edits do not last.\n" + tomli_w.dumps({"agents": agents, "sessions": shown})

    async def _look(self) -> None:
        if self._session_store.by_id and shutil.which("tmux"):
            with suppress(HiveError):
                await self._fleet.monitor.look()

    def _tmux_names(self) -> dict[str, str]:
        return {pane.label: pane.tmux_name for pane in self._fleet.monitor.panes}

    def _reports(self, deleted: bool) -> list[reports.SessionReport]:
        writes = [w for w in sessions.everyones(self._writer.replica.state) if deleted or w.event.state != "deleted"]
        agents, names = self._fleet.agent_reports.everyones(), self._tmux_names()
        found = (self._report(write, agents, names) for write in writes)
        return sorted(found, key=lambda s: (s["remote"], s["state"] != "active", not s["mine"], s["name"], s["id"]))

    def _report(
        self, write: Write[SessionEvent], agents: list[reports.AgentReport], names: dict[str, str]
    ) -> reports.SessionReport:
        session, membership = write.event.session, self._writer.replica.membership
        is_mine, state = write.author == self._writer.key, write.event.state
        place = self._session_store.by_id.get(session.id) if is_mine and state != "deleted" else None
        if place and state == "recycled" and not place.is_spare:
            place = None
        is_running = place and state == "active"
        return reports.SessionReport(
            id=session.id,
            name=session.name,
            state=state,
            path=str(self._session_store.path(place)) if place else None,
            remote=session.remote,
            strategy=session.strategy,
            owner=membership.name_of(write.author),
            tmux_session=names.get(session.id, place.slug if place.folder else None) if place and is_running else None,
            branch=session.branch,
            port=place.port if place and is_running else None,
            mine=is_mine,
            stale=not self._fleet.agent_reports.is_reachable(write.author),
            orphaned=write.author not in membership.members or bool(membership.members[write.author].removal),
            rescued=is_mine and state != "active" and self._session_store.rescue(session.id).exists(),
            agents=[agent for agent in agents if agent["session"] == session.id],
            notes=[write.event.reason] if isinstance(write.event, SessionCorrupted) else [],
        )
