"""This device's agents, each with the credential by which the daemon knows it."""

import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections import agents
from hive_protocol.projections.agents import Agent, AgentClosed, AgentResumed, AgentSpawned
from hive_protocol.registers import View
from hived.api.caller import Caller, CallingAgent
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.work.agents.programs import Program

CLOSED_KEPT = 200


class LocalAgent(Struct, frozen=True, omit_defaults=True):
    shared: Agent
    program: Program
    project: str
    cwd: str
    brief: str = ""
    env: dict[str, str] = field(default_factory=dict)
    thread: str | None = None
    owner: str = ""
    """Who may go on with a conversation."""
    is_closed: bool = False
    repository: str = ""
    """Set if it works in a clone."""
    has_own_session: bool = False
    is_unattended: bool = False
    """The runner gives it its turns, until a person attaches and takes the conversation over."""
    is_mid_turn: bool = False
    credential: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def id(self) -> str:
        return self.shared.id

    @property
    def name(self) -> str:
        return self.shared.name

    @property
    def has_pane(self) -> bool:
        return not self.is_closed and self.shared.role != "conversation"

    def caller(self) -> Caller:
        shared, program = self.shared, self.program
        is_locked = shared.role in ("worker", "conversation")
        agent = CallingAgent(
            shared.id,
            shared.name,
            shared.depth,
            shared.read_only,
            program.profile,
            program.harness,
            is_locked,
            self.is_unattended and is_locked,
        )
        return Caller(Path(self.project), shared.session, Path(self.cwd), agent)


class AgentStore:
    def __init__(self, writer: Writer, device: Device) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._private = device.private
        self._folders = device.folder.path / "agents"
        self._by_id = device.private.table("agents", LocalAgent, Topic.AGENTS)
        self.unread = device.private.table("unread_agents", bool, Topic.AGENT_STATES)
        """Those that have worked since a person last looked."""

    def all(self) -> list[LocalAgent]:
        return list(self._by_id.values())

    def get(self, id: str | None) -> LocalAgent | None:
        return self._by_id.get(id or "")

    def holder(self, credential: str) -> LocalAgent:
        for record in self.all():
            if not record.is_closed and secrets.compare_digest(record.credential.encode(), credential.encode()):
                return record
        raise HiveError("this agent has been closed, or is not this workspace's", "a person can unset HIVE_AGENT")

    def folder(self, record: LocalAgent) -> Path:
        return self._folders / record.id

    async def put(self, *records: LocalAgent) -> None:
        await self._by_id.put({record.id: record for record in records})

    async def set_thread(self, record: LocalAgent, thread: str | None) -> None:
        await self._by_id.update(record.id, lambda stored: replace(stored, thread=thread))

    async def note_turn(self, record: LocalAgent, *, is_under_way: bool) -> None:
        if (stored := self.get(record.id)) and stored.is_mid_turn != is_under_way:
            await self._by_id.update(record.id, lambda now: replace(now, is_mid_turn=is_under_way))

    async def keep_reply(self, record: LocalAgent, reply: str) -> None:
        with suppress(OSError):
            await trio.Path(self.folder(record), "reply.txt").write_text(reply, "utf-8", "replace")

    async def last_reply(self, record: LocalAgent) -> str:
        try:
            return await trio.Path(self.folder(record), "reply.txt").read_text("utf-8")
        except FileNotFoundError:
            raise HiveError(f"hive has heard no reply from {record.name}", "read its screen instead") from None

    async def forget(self, *records: LocalAgent) -> None:
        await self._by_id.put(dict.fromkeys(record.id for record in records))
        await self.unread.put(dict.fromkeys(record.id for record in records if record.id in self.unread))
        for record in records:
            await trio.to_thread.run_sync(shutil.rmtree, self.folder(record), True)

    def announce(self, draft: Draft, records: Sequence[LocalAgent]) -> None:
        for record in records:
            is_known = draft.live(AgentSpawned.table, (record.id, draft.author))
            draft.append((AgentResumed if is_known else AgentSpawned)(record.shared))

    async def close(self, records: Sequence[LocalAgent]) -> None:
        if not records:
            return
        async with self._private.transaction():
            await self.put(*(replace(self.get(record.id) or record, is_closed=True) for record in records))
        await self.forget(*[record for record in self.all() if record.is_closed][:-CLOSED_KEPT])
        await self._writer.append(lambda draft: [draft.append(AgentClosed(record.shared)) for record in records])

    async def repair(self) -> list[LocalAgent]:
        """Make the log and this store agree after a crash. Returns those that were never announced, now forgotten."""
        own, state = self._writer.key, self._replica.state
        unannounced = [record for record in self.all() if not state.live(AgentSpawned.table, (record.id, own))]
        await self.forget(*unannounced)

        def gone(view: View) -> list[Agent]:
            here = {record.id for record in self.all() if not record.is_closed}
            return [w.event.agent for w in agents.open_agents(view) if w.author == own and w.event.agent.id not in here]

        if gone(state) and not self._writer.refusal():
            await self._writer.append(lambda draft: [draft.append(AgentClosed(agent)) for agent in gone(draft)])
        return unannounced
