"""Messages to agents, their screens and states, and waiting for them."""

from contextlib import suppress
from typing import Annotated

import trio
from msgspec import Meta

from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.tmux import Pane
from hived.features.agents.fleet import Fleet
from hived.features.agents.launching import require_short
from hived.features.agents.monitor import LOOK_S
from hived.features.agents.store import LocalAgent
from hived.features.crew.pane_input import PaneInput
from hived.features.crew.rules import SpawnRules, id_of


class AgentMessaging:
    def __init__(self, rules: SpawnRules, fleet: Fleet, nursery: trio.Nursery) -> None:
        self._rules = rules
        self._fleet = fleet
        self._nursery = nursery
        self._pane_input = PaneInput(fleet, nursery)
        self._wakeups: dict[str, trio.CancelScope] = {}

    @command("agent.send", Who.ANYONE, tool="agent_send")
    async def send(self, caller: Caller, *, agent: str, text: str) -> reports.Delivery:
        """Send an agent a message. If it is working, the message is queued until it is ready."""
        require_short(text)
        if not text.strip():
            raise HiveError("the message is empty", "give some text")
        async with self._rules.recording(caller, "agent_send"):
            record = self._rules.find(caller, agent)
            self._rules.require_no_wider(caller, record)
            sender = f"From {caller.agent.name}: " if caller.agent and caller.agent.id else ""
            return await self._pane_input.send(record, sender + text)

    @command("agent.output", Who.ANYONE, tool="agent_output")
    async def output(self, caller: Caller, *, agent: str, lines: Annotated[int, Meta(ge=1, le=2000)] = 60) -> str:
        """Read the end of an agent's screen."""
        return await self._fleet.tmux.tail((await self._pane(caller, agent)).id, lines)

    @command("agent.attach")
    async def attach(self, caller: Caller, *, agent: str) -> reports.Attachment:
        pane = await self._pane(caller, agent)
        return reports.Attachment(tmux=self._fleet.tmux.words(), target=pane.id, name=pane.tmux_name)

    async def _pane(self, caller: Caller, agent: str) -> Pane:
        record = self._rules.find(caller, agent)
        await self._fleet.monitor.look()
        if not record.has_pane or (pane := self._fleet.monitor.of(record).pane) is None:
            raise HiveError(f"{record.name} has no pane", "see `hive agent list`")
        return pane

    @command("agent.status", Who.ANYONE, tool="agent_status")
    async def status(self, caller: Caller, *, agent: str) -> reports.AgentReport:
        """One agent's state."""
        record = self._rules.find(caller, agent)
        if record.has_pane:
            await self._fleet.monitor.look([record])
        return self._fleet.agent_reports.own(record)

    @command("agent.list", Who.ANYONE, tool="agent_list")
    async def list_agents(self, caller: Caller) -> list[reports.AgentReport]:
        """List the agents and their states."""
        if any(record.has_pane for record in self._rules.visible(caller)):
            with suppress(HiveError):
                await self._fleet.monitor.look()
        return await self.last_seen(caller)

    @command("agent.last_seen", Who.ANYONE)
    async def last_seen(self, caller: Caller) -> list[reports.AgentReport]:
        ids, is_locked = {record.id for record in self._rules.visible(caller)}, caller.agent and caller.agent.is_locked
        return [agent for agent in self._fleet.agent_reports.everyones() if agent["agent_id"] in ids or not is_locked]

    @command("agent.wait", Who.ANYONE, tool="agent_wait")
    async def wait(
        self,
        caller: Caller,
        *,
        agents: Annotated[tuple[str, ...], Meta(description="Default: all that you spawned.")] = (),
        timeout_s: Annotated[float, Meta(ge=0, le=86_400)] = 300,
        wake: Annotated[bool, Meta(description="Return now, and get a message then. End your turn.")] = False,
    ) -> reports.Waited:
        """Wait until agents stop working."""
        own = (r for r in self._rules.visible(caller) if r.has_pane and r.shared.role == "worker")
        records = [self._rules.find(caller, name) for name in agents] or [
            record for record in own if record.shared.parent == id_of(caller)
        ]
        if not records:
            raise HiveError("there is no worker to wait for", "spawn one first")
        if wake:
            await self._wake_later(caller, records)
            return reports.Waited(timed_out=False, states=self._states(records))
        await self._fleet.monitor.look(records)
        with trio.move_on_after(timeout_s):
            await self._idle(records)
        return reports.Waited(timed_out=any(map(self._is_busy, records)), states=self._states(records))

    async def _wake_later(self, caller: Caller, records: list[LocalAgent]) -> None:
        if (sleeper := self._fleet.agent_store.get(id_of(caller))) is None:
            raise HiveError("only an agent that hive started can be woken", "wait without wake, or use `hive lead`")
        async with self._rules.recording(caller, "agent_wait"):
            self._pane_input.require_typable(sleeper)
        if earlier := self._wakeups.get(sleeper.id):
            earlier.cancel()
        wakeup = self._wakeups[sleeper.id] = trio.CancelScope()

        async def wake() -> None:
            with wakeup, suppress(HiveError):
                await self._idle(records)
                states = ", ".join(f"{name} is {state}" for name, state in self._states(records).items())
                self._pane_input.queue(sleeper, f"Your workers have stopped: {states}. Read them with agent_output.")

        self._nursery.start_soon(wake)

    async def _idle(self, records: list[LocalAgent]) -> None:
        while any(map(self._is_busy, records)):
            await trio.sleep(LOOK_S / 4)
            with suppress(HiveError):
                await self._fleet.monitor.look()

    def _state(self, record: LocalAgent) -> str:
        current = self._fleet.agent_store.get(record.id)
        return self._fleet.monitor.of(current).state if current and not current.is_closed else "closed"

    def _is_busy(self, record: LocalAgent) -> bool:
        state = self._state(record)
        return state in ("starting", "working") or (state == "ready" and self._pane_input.has_messages(record))

    def _states(self, records: list[LocalAgent]) -> dict[str, str]:
        return {record.name: self._state(record) for record in records}
