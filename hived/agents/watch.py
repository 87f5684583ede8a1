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
from hived.agents.roster import Record, Roster
from hived.commands import Caller, Who, command
from hived.device.pulse import Pulse
from hived.errors import HiveError
from hived.log.writer import Writer
from hived.terminal import screens
from hived.terminal.tmux import Pane, Tmux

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
class Signs:
    state: AgentState = "starting"
    since_s: float = 0
    logged: AgentState | None = None
    pane: Pane | None = None
    screen: list[str] | None = None
    sight: screens.Sight = "unknown"
    captured_s: float = 0
    moved_s: float = 0
    hooked: AgentState | None = None
    hooked_s: float = 0
    prompts: int = 0


class Watch:
    def __init__(self, writer: Writer, roster: Roster, tmux: Tmux, pulse: Pulse) -> None:
        self.panes: list[Pane] = []
        self._writer = writer
        self._roster = roster
        self._tmux = tmux
        self._pulse = pulse
        self._signs: dict[str, Signs] = {}
        self._looking = trio.Lock()

    async def run(self) -> None:
        while True:
            version = self._pulse.version
            if not any(record.has_pane for record in self._roster.all()):
                await self._pulse.after(version)
                continue
            try:
                await self.look()
            except HiveError as error:  # that tmux cannot be asked does not mean that its panes are gone
                logger.debug("could not look at the agents: %s", error)
            await trio.sleep(LOOK_S)

    def of(self, record: Record) -> Signs:
        if record.id not in self._signs:
            self._signs[record.id] = Signs(state="ready" if record.shared.role == "conversation" else "starting")
        return self._signs[record.id]

    def expect(self, record: Record, *, has_prompt: bool = False) -> None:
        """Its pane is about to be made."""
        now = time.time()
        hooked: AgentState | None = "working" if has_prompt else None
        self._signs[record.id] = Signs(since_s=now, moved_s=now, hooked=hooked, hooked_s=now + QUIET_S)

    def hear(self, record: Record, state: AgentState) -> None:
        signs = self.of(record)
        signs.hooked, signs.hooked_s = state, time.time()
        if state == "working":
            self.become(record, state, steady_s=STEADY_S)

    def become(self, record: Record, state: AgentState, *, steady_s: float = 0) -> None:
        signs, now = self.of(record), time.time()
        if state != signs.state:
            signs.state, signs.since_s = state, now
            self._pulse.fire()
        if state not in (signs.logged, "starting") and now - signs.since_s >= steady_s:
            signs.logged = state
            self._writer.note(AgentChanged(record.id, record.name, state))

    async def look(self, closely: Iterable[Record] = ()) -> None:
        """One call to tmux for all. A screen is read only if its window has had output, or if it is asked for."""
        asked = {record.id for record in closely}
        async with self._looking:
            records, started_s = [record for record in self._roster.all() if record.has_pane], time.time()
            self.panes = await self._tmux.panes()
            panes = {pane.agent: pane for pane in self.panes}
            for record in records:
                signs = self.of(record)
                signs.pane = pane = panes.get(record.id)
                if pane and (record.id in asked or pane.active_at_s + 1 >= signs.captured_s):
                    await self._capture(signs, pane)
                if pane or signs.state != "starting" or started_s - signs.since_s > QUIET_S:
                    self.become(record, _judge(record, signs), steady_s=STEADY_S)

    async def _capture(self, signs: Signs, pane: Pane) -> None:
        now = time.time()
        try:
            screen = await self._tmux.screen(pane.id)
        except HiveError:
            signs.sight = "unknown"
            return
        if signs.screen not in (None, screen):
            signs.moved_s = now
        signs.screen, signs.sight, signs.captured_s = screen, screens.read(screen), now

    @command("agent.hook", Who.ANYONE)
    async def hook(
        self, caller: Caller, *, event: str, thread: Annotated[str, Meta(pattern=r"^\w[\w-]{0,63}\Z")] | None = None
    ) -> None:
        if not caller.agent or not (record := self._roster.get(caller.agent.id)) or not record.has_pane:
            return
        signs = self.of(record)
        if event in _HOOKED:
            self.hear(record, _HOOKED[event])
            signs.prompts += event == "UserPromptSubmit"
        # A conversation can be resumed once it has had a prompt. `/clear` gives it another id.
        if event == "UserPromptSubmit" and thread and thread != record.thread:
            self._roster.put(replace(record, thread=thread))


def _judge(record: Record, signs: Signs) -> AgentState:
    if signs.pane is None:
        return "not-found"
    if signs.pane.is_dead:
        return "exited"
    now = time.time()
    if record.program.harness is None:
        is_moving = now - signs.moved_s < QUIET_S
        return "needs-approval" if screens.asks(signs.screen or []) else "working" if is_moving else "ready"
    if signs.sight == "dialog":
        return "needs-approval"
    # A narrow pane has no room for the words that say so.
    if signs.sight == "working" or (signs.hooked == "working" and now - max(signs.moved_s, signs.hooked_s) < QUIET_S):
        return "working"
    if signs.hooked == "working":
        signs.hooked = None  # interrupted, of which no hook tells
    return "ready" if signs.sight != "unknown" else signs.hooked or signs.state
