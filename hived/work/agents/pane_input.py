"""Typing into an agent's pane, where a wrong Enter can approve a dialog or send a person's half-written draft."""

import logging
from collections import defaultdict
from collections.abc import Callable

import trio

from hived.api.crew import Delivery
from hived.api.errors import HiveError
from hived.base.tmux import Tmux
from hived.base.wording import as_message
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic
from hived.work.agents.monitor import GLANCE_S, GONE, LOOK_S, AgentMonitor, Observation
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import AgentStore, LocalAgent

logger = logging.getLogger(__name__)

SETTLE_S = 0.3
"""A harness takes an Enter that follows a paste more closely as part of it."""
CONFIRM_S = 10
QUEUED_MESSAGES = 32


class PaneInput:
    def __init__(self, private: PrivateStore, agent_store: AgentStore, monitor: AgentMonitor, tmux: Tmux) -> None:
        self._private = private
        self._agent_store = agent_store
        self._monitor = monitor
        self._tmux = tmux
        self._locks: dict[str, trio.Lock] = defaultdict(trio.Lock)
        self._queues = private.table("queued_messages", list[str], Topic.MESSAGES)

    def has_messages(self, record: LocalAgent) -> bool:
        return record.id in self._queues or self._locks[record.id].locked()

    def require_typable(self, record: LocalAgent) -> None:
        if record.program.harness is None or record.shared.role == "conversation":
            raise RefusedError(
                "unclassified pane",
                f"hive cannot classify the screen of {record.name}, so it does not type there",
                "a person can attach and type",
            )

    async def send(self, record: LocalAgent, text: str) -> Delivery:
        """A working agent may open a dialog at any moment, so its message waits until it is ready."""
        self.require_typable(record)
        async with self._locks[record.id]:
            seen = await self._look(record)
            if seen.state in ("working", "starting") or (seen.screen_state == "empty" and record.id in self._queues):
                await self.queue(record, text)
                return Delivery(delivered=False, queued=True)
            await self._type(record, seen, text)
        return Delivery(delivered=True, queued=False)

    async def queue(self, record: LocalAgent, text: str) -> None:
        async with self._private.transaction():
            if len(waiting := self._queues.pending(record.id) or []) >= QUEUED_MESSAGES:
                raise RefusedError("queue full", f"{record.name} has too many messages waiting", "wait for it")
            await self._queues.put({record.id: [*waiting, text]})

    async def deliver(self) -> float | None:
        """A message waits through a dialog, a draft and a restart, for as long as its agent is not closed."""
        records = [record for id in self._queues if (record := self._agent_store.get(id)) and record.has_pane]
        if closed := self._queues.keys() - {record.id for record in records}:
            await self._queues.put(dict.fromkeys(closed))
        running = [record for record in records if self._monitor.of(record).state not in GONE]
        async with trio.open_nursery() as nursery:
            for record in running:
                nursery.start_soon(self._deliver_first, record)
        return LOOK_S / 2 if running else None

    async def _deliver_first(self, record: LocalAgent) -> None:
        try:
            async with self._locks[record.id]:
                seen = await self._look(record)
                if (seen.state, seen.screen_state) == ("ready", "empty") and seen.pane and not seen.pane.is_scrolled:
                    with trio.CancelScope(shield=True):
                        async with self._private.transaction():
                            text, *rest = self._queues[record.id]
                            await self._queues.put({record.id: rest or None})
                        await self._type(record, seen, text)
        except HiveError as error:
            logger.warning("a message for %s was not delivered: %s", record.id, error)

    async def _look(self, record: LocalAgent) -> Observation:
        if record.is_closed:
            raise RefusedError("not running", f"{record.name} is closed", "resume it first")
        await self._monitor.look([record])
        return self._monitor.of(record)

    async def _type(self, record: LocalAgent, seen: Observation, text: str) -> None:
        tmux, name, pane = self._tmux, record.name, seen.pane
        if pane is None or pane.is_dead:
            raise RefusedError("not running", f"{name} is {seen.state}", "resume it first")
        if seen.screen_state != "empty" or pane.is_scrolled:
            reason, shows = {
                "dialog": ("dialog", "a dialog, which only a person may answer"),
                "draft": ("draft", "a draft that someone is typing"),
            }.get(seen.screen_state, ("unclassified screen", "no input box that hive can use"))
            raise RefusedError(
                reason,
                f"{name} shows {shows}",
                "nothing was typed; read its output. A person answers a dialog in `hive ui`, or with `hive next`",
            )
        prompts = seen.prompts
        with trio.CancelScope(shield=True):
            await tmux.paste(pane.id, as_message(text, is_typed=True))
            await trio.sleep(SETTLE_S)
            if not await self._until(record, lambda: seen.screen_state == "draft"):
                raise HiveError(f"the screen of {name} changed, so the message was not submitted", "read its output")
            await tmux.run(["send-keys", "-t", pane.id, "Enter"])
            if not await self._until(
                record, lambda: seen.prompts > prompts or seen.screen_state in ("working", "empty")
            ):
                raise HiveError(f"{name} did not take the message, which is in its input box", "read its output")
            if seen.prompts == prompts:
                self._monitor.hear(record, "working")

    async def _until(self, record: LocalAgent, holds: Callable[[], bool]) -> bool:
        with trio.move_on_after(CONFIRM_S):
            while True:
                await self._monitor.look([record])
                if holds() or self._monitor.of(record).state in GONE:
                    return holds()
                await trio.sleep(GLANCE_S)
        return False
