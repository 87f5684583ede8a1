"""Every device's agents, as reports. A teammate's state is the last that their device logged."""

import itertools
from collections.abc import Callable

from hive_protocol.commit import Class
from hive_protocol.projections import ACTIVITY, agents, sessions
from hive_protocol.projections.agents import Agent, AgentChanged
from hived.api.agents import AgentReport
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.work.agents.monitor import AgentMonitor
from hived.work.agents.store import AgentStore, LocalAgent

RECALLED_COMMITS = 2000
"""How far back in the activity to look after a start."""


class AgentReports:
    def __init__(
        self,
        writer: Writer,
        agent_store: AgentStore,
        monitor: AgentMonitor,
        changes: Changes,
        is_reachable: Callable[[bytes], bool],
    ) -> None:
        self.is_reachable = is_reachable
        self._writer = writer
        self._replica = writer.replica
        self._agent_store = agent_store
        self._monitor = monitor
        self._states: dict[tuple[bytes, str], str] = {}
        self._read_to = 0
        self._open = changes.cached([Topic.AGENTS], lambda: agents.open_agents(writer.replica.state))

    def everyones(self) -> list[AgentReport]:
        own = self._writer.key
        others = [write for write in self._open() if write.author != own]
        if others:
            self._catch_up()
        return [self.own(record) for record in self._agent_store.all() if not record.is_closed] + [
            self._report(w.event.agent, w.author, self._states.get((w.author, w.event.agent.id), "unknown"))
            for w in sorted(others, key=lambda write: (write.depth, write.id))
        ]

    def own(self, record: LocalAgent) -> AgentReport:
        seen, folder = self._monitor.of(record), self._agent_store.folder(record)
        report = self._report(record.shared, self._writer.key, "closed" if record.is_closed else seen.state)
        report["tmux_target"] = seen.pane.id if seen.pane and record.has_pane else None
        report["since"] = iso_time(round(seen.since_s * 1000)) if seen.since_s else None
        if record.has_pane and seen.state == "needs-approval":
            report["attention"] = "prompt"
        elif self._monitor.was_cut_off(record):
            report["attention"] = "interrupted"
        elif record.has_pane and seen.state in ("ready", "exited") and record.id in self._agent_store.unread:
            report["attention"] = "finished"
        report["brief_path"] = str(folder / "brief.md") if record.brief else None
        return report

    def _report(self, agent: Agent, device: bytes, state: str) -> AgentReport:
        membership = self._replica.membership
        session = sessions.latest(self._replica.state, agent.session, device) if agent.session else None
        return AgentReport(
            address=f"{session.event.session.name}/{agent.name}" if session else agent.name,
            attention=None,
            since=None,
            name=agent.name,
            agent_id=agent.id,
            actor_id=f"{agent.id}@{device.hex()[:12]}",
            tmux_target=None,
            state=state if membership.role(device) and not membership.members[device].removal else "orphaned",
            read_only=agent.read_only,
            brief_path=None,
            role=agent.role,
            program=agent.program,
            depth=agent.depth,
            parent=agent.parent,
            session=agent.session,
            todo_id=agent.todo,
            owner=membership.name_of(device),
            mine=device == self._writer.key,
            stale=not self.is_reachable(device),
        )

    def _catch_up(self) -> None:
        log = self._writer.log
        rows = log.store.rows(log.position, classes=[Class.ACTIVITY], descending=True)
        fresh = itertools.islice(itertools.takewhile(lambda row: row.end > self._read_to, rows), RECALLED_COMMITS)
        commits = [row.commit for row in fresh if b"agent.changed" in (row.commit.packed.body or b"")]
        for commit in reversed(commits):
            for event in ACTIVITY.read(commit.records):
                if isinstance(event, AgentChanged):
                    self._states[commit.header.author, event.agent] = event.state
        self._read_to = log.position
