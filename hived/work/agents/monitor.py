"""What each agent here is doing. Hooks are quick but miss things, so the screen and the process have the last word."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from hive_protocol.projections.agents import AgentChanged, AgentState
from hived.api.agents import ReportHook
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.tmux import Pane, Tmux
from hived.clients.agents import screens
from hived.clients.agents.harness import HookReport
from hived.clients.agents.known import LAUNCHERS, read_screen
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.work.agents.store import AgentStore, LocalAgent

GONE = ("exited", "not-found")
LOOK_S = 1.0
GLANCE_S = 0.1
QUIET_S = 2.0
"""A working agent redraws its screen more often than this."""
SURE_S = 6.0
"""A screen that has moved for this long is not just starting up."""
STEADY_S = 0.9
"""How long a state must last to be logged."""
TOOLS_WAIT_S = 8.0
"""Less than a harness gives a hook."""
TOOLS_TAKEN_S = 0.25
"""How long a harness takes to put the tools that it was sent to use."""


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
    listed: trio.Event = field(default_factory=trio.Event)


class AgentMonitor:
    def __init__(self, writer: Writer, agent_store: AgentStore, tmux: Tmux, changes: Changes) -> None:
        self.panes: list[Pane] = []
        self._writer = writer
        self._agent_store = agent_store
        self._tmux = tmux
        self._changes = changes
        self.unread = agent_store.unread
        self.has_looked = False
        self._seen: dict[str, Observation] = {}
        self._looking = trio.Lock()

    def of(self, record: LocalAgent) -> Observation:
        if record.id not in self._seen:
            self._seen[record.id] = Observation(state="ready" if record.shared.role == "conversation" else "starting")
        return self._seen[record.id]

    def pane_of(self, record: LocalAgent) -> Pane:
        if not record.has_pane or (pane := self.of(record).pane) is None:
            raise HiveError(f"{record.name} has no pane", "see `hive agent list`")
        return pane

    def is_at_work(self, record: LocalAgent) -> bool:
        """Surely, and not only starting up or about to take its prompt."""
        seen = self.of(record)
        is_known = seen.screen_state == "working" or seen.prompts > 0 or record.shared.role == "conversation"
        return seen.state == "working" and (is_known or time.time() - seen.since_s > SURE_S)

    def was_cut_off(self, record: LocalAgent) -> bool:
        return record.is_mid_turn and record.has_pane and self.of(record).state in GONE

    async def mark_read(self, record: LocalAgent) -> None:
        """A person has looked at it."""
        if record.id in self.unread and self.of(record).state != "working":
            await self.unread.put({record.id: None})

    async def _mark_unread(self, record: LocalAgent) -> None:
        """A worker that an agent spawned reports to that agent."""
        if record.id not in self.unread and record.shared.parent is None:
            await self.unread.put({record.id: True})

    def expect(self, record: LocalAgent, *, has_prompt: bool = False) -> None:
        """Note that an agent's pane is about to be made."""
        now = time.time()
        hooked: AgentState | None = "working" if has_prompt or record.is_mid_turn else None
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
            self._changes.fire(Topic.AGENT_STATES)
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
                    await self._capture(record, seen, pane)
                if pane or seen.state != "starting" or started_s - seen.since_s > QUIET_S:
                    self.become(record, _judge(record, seen), steady_s=STEADY_S)
                with suppress(HiveError):  # a full disk
                    if seen.state == "ready" and started_s - seen.since_s > QUIET_S:  # No hook tells of an Escape.
                        await self._agent_store.note_turn(record, is_under_way=False)
                    if self.is_at_work(record):
                        await self._mark_unread(record)
                    elif pane and pane.is_watched:
                        await self.mark_read(record)
            self.has_looked = True

    async def _capture(self, record: LocalAgent, seen: Observation, pane: Pane) -> None:
        now = time.time()
        try:
            screen = await self._tmux.screen(pane.id)
        except HiveError:
            seen.screen_state = "unknown"
            return
        if seen.screen not in (None, screen):
            seen.moved_s = now
        seen.screen, seen.captured_s = screen, now
        seen.screen_state = read_screen(record.program.harness, screen)

    def note_listed(self, caller: Caller) -> None:
        """The gateway has given a client its tools."""
        if caller.agent and (record := self._agent_store.get(caller.agent.id)):
            self.of(record).listed.set()

    @ReportHook.handler
    async def hook(self, caller: Caller, request: ReportHook) -> None:
        await self.take_hook(caller, request.event, request.thread)

    async def take_hook(self, caller: Caller, event: str, thread: str | None, reply: str | None = None) -> None:
        if not caller.agent or not (record := self._agent_store.get(caller.agent.id)) or not record.has_pane:
            return
        harness = LAUNCHERS.get(record.program.harness or "")
        report = harness.read_hook(event) if harness else HookReport()
        if report.awaits_tools and not self.of(record).prompts:
            with trio.move_on_after(TOOLS_WAIT_S):
                await self.of(record).listed.wait()
                await trio.sleep(TOOLS_TAKEN_S)
        if reply and report.state == "ready":
            await self._agent_store.keep_reply(record, reply)
        if report.state:
            self.hear(record, report.state)
        if report.is_prompt or report.state == "ready":
            await self._agent_store.note_turn(record, is_under_way=report.is_prompt)
        if report.is_prompt:
            self.of(record).prompts += 1
            await self._mark_unread(record)
            if thread and re.fullmatch(r"\w[\w-]{0,63}", thread):  # `/clear` gives a conversation another id
                await self._agent_store.set_thread(record, thread)

    async def keep_looking(self) -> float | None:
        if not any(record.has_pane for record in self._agent_store.all()):
            return None
        with suppress(HiveError):  # that tmux cannot be asked does not mean that its panes are gone
            await self.look()
        return LOOK_S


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
