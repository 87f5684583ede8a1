"""This device's agents, each with the credential by which the daemon knows it."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections import agents
from hive_protocol.projections.agents import Agent, AgentClosed, AgentResumed, AgentSpawned
from hived import commands
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.features.agents.programs import Program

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

    def caller(self) -> commands.Caller:
        shared, program = self.shared, self.program
        is_locked = shared.role in ("worker", "conversation")
        agent = commands.CallingAgent(
            shared.id, shared.name, shared.depth, shared.read_only, program.profile, program.harness, is_locked
        )
        return commands.Caller(Path(self.project), shared.session, Path(self.cwd), agent)


class _Stored(Struct):
    by_id: dict[str, LocalAgent] = {}


class AgentStore:
    def __init__(self, writer: Writer, device: Device) -> None:
        self._writer = writer
        self._device = device
        self._stored = device.document("agents", _Stored)

    def all(self) -> list[LocalAgent]:
        return list(self._stored.value.by_id.values())

    def get(self, id: str | None) -> LocalAgent | None:
        return self._stored.value.by_id.get(id or "")

    def holder(self, credential: str) -> LocalAgent:
        for record in self.all():
            if not record.is_closed and secrets.compare_digest(record.credential.encode(), credential.encode()):
                return record
        raise HiveError("this agent has been closed, or is not this workspace's", "a person can unset HIVE_AGENT")

    def folder(self, record: LocalAgent) -> Path:
        folder = self._device.folder.path / "agents" / record.id
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def put(self, *records: LocalAgent) -> None:
        with self._stored.edit() as stored:
            stored.by_id |= {record.id: record for record in records}

    def forget(self, *records: LocalAgent) -> None:
        with self._stored.edit() as stored:
            for record in records:
                stored.by_id.pop(record.id, None)
                shutil.rmtree(self.folder(record))

    def announce(self, draft: Draft, records: Sequence[LocalAgent]) -> None:
        for record in records:
            is_known = draft.live(AgentSpawned.table, (record.id, draft.author))
            draft.append((AgentResumed if is_known else AgentSpawned)(record.shared))

    async def close(self, records: Sequence[LocalAgent]) -> None:
        if not records:
            return
        self.put(*(replace(self.get(record.id) or record, is_closed=True) for record in records))
        self.forget(*[record for record in self.all() if record.is_closed][:-CLOSED_KEPT])
        await self._writer.append(lambda draft: [draft.append(AgentClosed(record.shared)) for record in records])

    async def repair(self) -> list[LocalAgent]:
        """Make the log and this store agree after a crash. Returns those that were never announced, now forgotten."""
        own, state = self._device.identity.key, self._writer.replica.state
        unannounced = [record for record in self.all() if not state.live(AgentSpawned.table, (record.id, own))]
        if unannounced:
            self.forget(*unannounced)
        here = {record.id for record in self.all() if not record.is_closed}
        gone = [w.event.agent for w in agents.open_agents(state) if w.author == own and w.event.agent.id not in here]
        if gone and not self._writer.refusal():
            await self._writer.append(lambda draft: [draft.append(AgentClosed(agent)) for agent in gone])
        return unannounced
