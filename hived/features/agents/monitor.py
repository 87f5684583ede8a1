"""What each agent here is doing. Hooks are quick but miss things, so the screen and the process have the last word."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import trio
from msgspec import Meta
from msgspec.structs import replace

from hive_protocol.projections.agents import AgentChanged, AgentState
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.device.pulse import Pulse
from hived.core.log.writer import Writer
from hived.core.tmux import Pane, Tmux
from hived.features.agents.harnesses import screens
from hived.features.agents.store import AgentStore, LocalAgent

logger = logging.getLogger(__name__)

LOOK_S = 1.0
GLANCE_S = 0.1
QUIET_S = 2.0
"""A working agent redraws its screen more often than this."""
STEADY_S = 0.9
"""How long a state must last to be logged."""

_HOOKED: dict[str, AgentState] = {
    "UserPromptSubmit": "working",
    "PostToolUse": "working",
    "PermissionRequest": "needs-approval",
    "Stop": "ready",
}


@dataclass
class Observation:
    state: AgentState = "starting"
    since_s: float = 0
    logged: AgentState | None = None
    pane: Pane | None = None
    screen: list[str] | None = None
    screen_state: screens.ScreenState = "unknown"
    captured_s: float = 0
    moved_s: float = 0
    hooked: AgentState | None = None
    hooked_s: float = 0
    prompts: int = 0


class AgentMonitor:
    def __init__(self, writer: Writer, agent_store: AgentStore, tmux: Tmux, pulse: Pulse) -> None:
        self.panes: list[Pane] = []
        self._writer = writer
        self._agent_store = agent_store
        self._tmux = tmux
        self._pulse = pulse
        self._seen: dict[str, Observation] = {}
        self._looking = trio.Lock()

    async def run(self) -> None:
        while True:
            version = self._pulse.version
            if not any(record.has_pane for record in self._agent_store.all()):
                await self._pulse.after(version)
                continue
            try:
                await self.look()
            except HiveError as error:  # that tmux cannot be asked does not mean that its panes are gone
                logger.debug("could not look at the agents: %s", error)
            await trio.sleep(LOOK_S)

    def of(self, record: LocalAgent) -> Observation:
        if record.id not in self._seen:
            self._seen[record.id] = Observation(state="ready" if record.shared.role == "conversation" else "starting")
        return self._seen[record.id]

    def expect(self, record: LocalAgent, *, has_prompt: bool = False) -> None:
        """Its pane is about to be made."""
        now = time.time()
        hooked: AgentState | None = "working" if has_prompt else None
        self._seen[record.id] = Observation(since_s=now, moved_s=now, hooked=hooked, hooked_s=now + QUIET_S)

    def hear(self, record: LocalAgent, state: AgentState) -> None:
        seen = self.of(record)
        seen.hooked, seen.hooked_s = state, time.time()
        if state == "working":
            self.become(record, state, steady_s=STEADY_S)

    def become(self, record: LocalAgent, state: AgentState, *, steady_s: float = 0) -> None:
        seen, now = self.of(record), time.time()
        if state != seen.state:
            seen.state, seen.since_s = state, now
            self._pulse.fire()
        if state not in (seen.logged, "starting") and now - seen.since_s >= steady_s:
            seen.logged = state
            self._writer.note(AgentChanged(record.id, record.name, state))

    async def look(self, closely: Iterable[LocalAgent] = ()) -> None:
        """One call to tmux for all. A screen is read only if its window has had output, or if it is asked for."""
        asked = {record.id for record in closely}
        async with self._looking:
            records, started_s = [record for record in self._agent_store.all() if record.has_pane], time.time()
            self.panes = await self._tmux.panes()
            panes = {pane.agent: pane for pane in self.panes}
            for record in records:
                seen = self.of(record)
                seen.pane = pane = panes.get(record.id)
                if pane and (record.id in asked or pane.active_at_s + 1 >= seen.captured_s):
                    await self._capture(seen, pane)
                if pane or seen.state != "starting" or started_s - seen.since_s > QUIET_S:
                    self.become(record, _judge(record, seen), steady_s=STEADY_S)

    async def _capture(self, seen: Observation, pane: Pane) -> None:
        now = time.time()
        try:
            screen = await self._tmux.screen(pane.id)
        except HiveError:
            seen.screen_state = "unknown"
            return
        if seen.screen not in (None, screen):
            seen.moved_s = now
        seen.screen, seen.screen_state, seen.captured_s = screen, screens.read(screen), now

    @command("agent.hook", Who.ANYONE)
    async def hook(
        self, caller: Caller, *, event: str, thread: Annotated[str, Meta(pattern=r"^\w[\w-]{0,63}\Z")] | None = None
    ) -> None:
        if not caller.agent or not (record := self._agent_store.get(caller.agent.id)) or not record.has_pane:
            return
        seen = self.of(record)
        if event in _HOOKED:
            self.hear(record, _HOOKED[event])
            seen.prompts += event == "UserPromptSubmit"
        # A conversation can be resumed once it has had a prompt. `/clear` gives it another id.
        if event == "UserPromptSubmit" and thread and thread != record.thread:
            self._agent_store.put(replace(record, thread=thread))


def _judge(record: LocalAgent, seen: Observation) -> AgentState:
    if seen.pane is None:
        return "not-found"
    if seen.pane.is_dead:
        return "exited"
    now = time.time()
    if record.program.harness is None:
        is_moving = now - seen.moved_s < QUIET_S
        return "needs-approval" if screens.asks(seen.screen or []) else "working" if is_moving else "ready"
    if seen.screen_state == "dialog":
        return "needs-approval"
    # A narrow pane has no room for the words that say so.
    if seen.screen_state == "working" or (
        seen.hooked == "working" and now - max(seen.moved_s, seen.hooked_s) < QUIET_S
    ):
        return "working"
    if seen.hooked == "working":
        seen.hooked = None  # interrupted, of which no hook tells
    return "ready" if seen.screen_state != "unknown" else seen.hooked or seen.state
