"""Leads, workers and conversations."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.agents.feature import AgentsFeature
from hived.features.crew.attending import Attending
from hived.features.crew.conversations import Conversations
from hived.features.crew.messaging import AgentMessaging
from hived.features.crew.rules import SpawnRules
from hived.features.crew.workers import Workers
from hived.features.sessions.feature import SessionsFeature
from hived.features.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class CrewFeature(Feature):
    messaging: AgentMessaging


def build(core: Core, agents: AgentsFeature, sessions: SessionsFeature, todos: TodosFeature) -> CrewFeature:
    rules = SpawnRules(core.writer, core.configs, agents, sessions.store)
    workers = Workers(core.writer, core.device, core.configs, rules, agents, sessions.store, todos.todos)
    messaging = AgentMessaging(rules, agents, core.tasks)
    return CrewFeature(
        messaging=messaging,
        handlers=[
            workers,
            messaging,
            Attending(rules, agents, sessions, workers),
            Conversations(rules, core.configs, agents),
        ],
    )
