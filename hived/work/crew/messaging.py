"""Messages to agents, their screens and states, and waiting for them."""

from collections import Counter
from contextlib import suppress

import trio

from hived.api.agents import AgentReport, ListAgents
from hived.api.caller import Caller
from hived.api.crew import (
    Delivery,
    GetAgentStatus,
    ListAgentsAsLastSeen,
    ReadAgentOutput,
    SendToAgent,
    Waited,
    WaitForAgents,
)
from hived.api.errors import HiveError
from hived.api.sessions import DiffSession
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.launching import require_short
from hived.work.agents.monitor import LOOK_S
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.crew.rules import SpawnRules, id_of
from hived.work.inbox.inbox import Inbox
from hived.work.sessions.feature import SessionsFeature

DIFF_BYTES = 100_000
"""A diff that an agent asks for is cut at this size."""


class AgentMessaging:
    def __init__(
        self, private: PrivateStore, rules: SpawnRules, agents: AgentsFeature, sessions: SessionsFeature, inbox: Inbox
    ) -> None:
        self._private = private
        self._rules = rules
        self._agent_store = agents.store
        self._monitor = agents.monitor
        self._agent_reports = agents.reports
        self._tmux = agents.tmux
        self._pane_input = agents.input
        self._measured = sessions.measured
        self._inbox = inbox
        self._wakeups = private.table("wakeups", list[str], Topic.MESSAGES)
        """This maps each agent that has asked to be woken to those that it waits for."""

    @SendToAgent.handler
    async def send(self, caller: Caller, request: SendToAgent) -> Delivery:
        require_short(request.text)
        if not request.text.strip():
            raise HiveError("the message is empty", "give some text")
        async with self._rules.recording(caller, "agent_send"):
            record = self._rules.find(caller, request.agent)
            if caller.agent and self._rules.is_report(caller, record):
                await self._inbox.report(caller.agent.name, record, request.text)
                return Delivery(delivered=False, queued=True)
            self._rules.require_no_wider(caller, record)
            sender = f"From {caller.agent.name}: " if caller.agent and caller.agent.id else ""
            return await self._pane_input.send(record, sender + request.text)

    @ReadAgentOutput.handler
    async def output(self, caller: Caller, request: ReadAgentOutput) -> str:
        record = self._rules.find(caller, request.agent)
        if request.diff:
            return await self._diff(caller, record)
        if request.reply:
            text = await self._agent_store.last_reply(record)
        else:
            await self._monitor.look()
            text = await self._tmux.tail(self._monitor.pane_of(record).id, request.lines)
        if caller.agent is None:
            await self._monitor.mark_read(record)
        return text

    async def _diff(self, caller: Caller, record: LocalAgent) -> str:
        if (session := record.shared.session) is None:
            raise HiveError(f"{record.name} has no session", "use git in its folder")
        patch = await self._measured.diff(caller, DiffSession(session=session))
        if len(patch) > DIFF_BYTES:
            patch = await self._measured.diff(caller, DiffSession(session=session, stat=True))
            patch = patch[-DIFF_BYTES:] + f"The diff is too long to show. The files are in {record.cwd}".encode()
        return patch.decode(errors="replace") or "No changes."

    @GetAgentStatus.handler
    async def status(self, caller: Caller, request: GetAgentStatus) -> AgentReport:
        record = self._rules.find(caller, request.agent)
        if record.has_pane:
            await self._monitor.look([record])
        return self._agent_reports.own(record)

    @ListAgents.handler
    async def list_agents(self, caller: Caller, request: ListAgents) -> list[AgentReport]:
        if any(record.has_pane for record in self._rules.visible(caller)):
            with suppress(HiveError):
                await self._monitor.look()
        return await self.last_seen(caller, ListAgentsAsLastSeen())

    @ListAgentsAsLastSeen.handler
    async def last_seen(self, caller: Caller, request: ListAgentsAsLastSeen) -> list[AgentReport]:
        ids, is_locked = {record.id for record in self._rules.visible(caller)}, caller.agent and caller.agent.is_locked
        return [agent for agent in self._agent_reports.everyones() if agent["agent_id"] in ids or not is_locked]

    @WaitForAgents.handler
    async def wait(self, caller: Caller, request: WaitForAgents) -> Waited:
        own = (r for r in self._rules.visible(caller) if r.has_pane and r.shared.role == "worker")
        records = [self._rules.find(caller, name) for name in request.agents] or [
            record for record in own if record.shared.parent == id_of(caller)
        ]
        if not records:
            raise HiveError("there is no worker to wait for", "spawn one first")
        if request.wake:
            await self._wake_later(caller, records)
            return Waited(timed_out=False, states=self._states(records))
        await self._monitor.look(records)
        with trio.move_on_after(request.timeout_s):
            await self._idle(records)
        return Waited(timed_out=any(map(self._is_busy, records)), states=self._states(records))

    async def _wake_later(self, caller: Caller, records: list[LocalAgent]) -> None:
        if (sleeper := self._agent_store.get(id_of(caller))) is None:
            raise HiveError("only an agent that hive started can be woken", "wait without wake, or use `hive lead`")
        async with self._rules.recording(caller, "agent_wait"):
            self._pane_input.require_typable(sleeper)
        await self._wakeups.put({sleeper.id: [record.id for record in records]})

    async def wake_sleepers(self) -> float | None:
        for id, waited in list(self._wakeups.items()):
            records = [record for record in map(self._agent_store.get, waited) if record]
            sleeper = self._agent_store.get(id)
            if sleeper is None or sleeper.is_closed or not any(map(self._is_busy, records)):
                states = ", ".join(f"{name} is {state}" for name, state in self._states(records).items())
                with suppress(RefusedError):  # its queue is full, and so this is tried again
                    async with self._private.transaction():
                        if sleeper:
                            text = f"Your workers have stopped: {states}. Read them with agent_output."
                            await self._pane_input.queue(sleeper, text)
                        await self._wakeups.put({id: None} if self._wakeups.get(id) == waited else {})
        return LOOK_S if self._wakeups else None

    async def _idle(self, records: list[LocalAgent]) -> None:
        while any(map(self._is_busy, records)):
            await trio.sleep(LOOK_S / 4)
            with suppress(HiveError):
                await self._monitor.look()

    def _state(self, record: LocalAgent) -> str:
        current = self._agent_store.get(record.id)
        return self._monitor.of(current).state if current and not current.is_closed else "closed"

    def _is_busy(self, record: LocalAgent) -> bool:
        state = self._state(record)
        return state in ("starting", "working") or (state == "ready" and self._pane_input.has_messages(record))

    def _states(self, records: list[LocalAgent]) -> dict[str, str]:
        names = Counter(record.name for record in {one.id: one for one in records}.values())
        return {
            one.name if names[one.name] == 1 else self._agent_reports.own(one)["address"]: self._state(one)
            for one in records
        }
