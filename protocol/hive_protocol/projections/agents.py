"""Agents. That one exists is state; what it is doing is activity. Neither holds a prompt or a screen."""

from typing import Literal

from msgspec import Struct

from hive_protocol.events import Event, Key, Name, Setting
from hive_protocol.registers import View, Write

AgentRole = Literal["lead", "worker", "window", "conversation"]
AgentState = Literal["starting", "working", "needs-approval", "ready", "exited", "not-found"]


class Agent(Struct, frozen=True, omit_defaults=True):
    id: Name
    name: Name
    role: AgentRole
    program: Name
    """The harness, or else the name of the command, without its arguments."""
    read_only: bool = False
    depth: int = 0
    parent: Name | None = None
    session: Name | None = None
    todo: Name | None = None


class AgentEvent(Setting):
    agent: Agent

    table = "agents"

    def key(self, author: bytes) -> Key:
        return (self.agent.id, author)

    def subject(self) -> str:
        return f"the agent {self.agent.name}"

    def describe(self) -> str:
        agent = self.agent
        traits = [
            agent.id,
            *([agent.program] if agent.program != agent.name else []),
            *(["read-only"] if agent.read_only else []),
        ]
        return f"{self.kind.partition('.')[2]} the agent {agent.name} ({', '.join(traits)})"


class AgentSpawned(AgentEvent, tag="agent.spawned"):
    pass


class AgentResumed(AgentEvent, tag="agent.resumed"):
    pass


class AgentClosed(AgentEvent, tag="agent.closed"):
    pass


class AgentChanged(Event, tag="agent.changed"):
    agent: Name
    name: Name
    state: AgentState

    def describe(self) -> str:
        return f"saw the agent {self.name} become {self.state}"


class AgentRefused(Event, tag="agent.refused"):
    caller: Name
    action: Name
    reason: Name
    """A code, since the message may quote a prompt or a command."""

    def describe(self) -> str:
        return f"refused {self.action} to {self.caller}: {self.reason}"


def open_agents(view: View) -> list[Write[AgentEvent]]:
    latest = (write for key in view.registers(AgentEvent.table) for write in view.live(AgentEvent.table, key)[:1])
    return [write for write in latest if not isinstance(write.event, AgentClosed)]
