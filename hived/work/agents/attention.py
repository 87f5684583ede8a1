"""Which agents wait for this device's owner: at a prompt, or finished since they last looked."""

from hived.api.agents import AgentReport, Attention
from hived.api.caller import Caller
from hived.api.inbox import InboxItem, need
from hived.core.approvals.announcing import announce
from hived.core.core import Core
from hived.work.agents.monitor import LOOK_S, AgentMonitor
from hived.work.agents.reporting import AgentReports
from hived.work.agents.store import AgentStore


class AgentAttention:
    def __init__(self, core: Core, agent_store: AgentStore, monitor: AgentMonitor, reports: AgentReports) -> None:
        self._tmux = core.tmux
        self._terminals = core.device.terminals
        self._agent_store = agent_store
        self._monitor = monitor
        self._reports = reports
        self._announced: set[tuple[str, str | None]] = set()

    def waiting(self) -> list[AgentReport]:
        """Longest first."""
        return sorted(
            (one for one in self._with_panes() if one["attention"] in ("prompt", "finished")),
            key=lambda one: one["since"] or "",
        )

    async def summary(self) -> Attention:
        if not self._monitor.has_looked:
            await self._monitor.keep_looking()
        waiting = self.waiting()
        return Attention(
            prompt=[one["address"] for one in waiting if one["attention"] == "prompt"],
            finished=[one["address"] for one in waiting if one["attention"] == "finished"],
            down=[one["address"] for one in self._with_panes() if one["state"] == "not-found"],
        )

    async def needs(self, caller: Caller) -> list[InboxItem]:
        await self.summary()
        said = {"prompt": "waits at a prompt", "finished": "has finished", "interrupted": "was cut off in its work"}
        return [
            need(
                kind,
                one["agent_id"],
                one["address"],
                said[kind],
                "hive resume" if one["state"] == "not-found" else f"hive agent attach {one['agent_id']}",
                time=one["since"],
            )
            for one in self._with_panes()
            if (kind := one["attention"])
        ]

    async def announce_new(self) -> float | None:
        """Each once, when it has lasted, and unless the person has it on their screen."""
        waiting = {(one["agent_id"], one["since"]): one for one in self.waiting()}
        self._announced &= waiting.keys()
        texts = []
        for key, one in waiting.items():
            if key not in self._announced and (record := self._agent_store.get(key[0])):
                seen = self._monitor.of(record)
                if seen.logged == seen.state:
                    self._announced.add(key)
                    verb = "waits at a prompt" if one["attention"] == "prompt" else "has finished"
                    texts += [] if seen.pane and seen.pane.is_watched else [f"{one['address']} {verb}"]
        if texts:
            text = texts[0] if len(texts) == 1 else f"{len(texts)} agents wait for you"
            await announce(self._tmux, self._terminals.latest(), f"{text}: hive next")
        return LOOK_S if waiting.keys() - self._announced else None

    def _with_panes(self) -> list[AgentReport]:
        return [self._reports.own(record) for record in self._agent_store.all() if record.has_pane]
