"""Leads, workers and conversations."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.agents.feature import AgentsFeature
from hived.features.crew.conversations import Conversations
from hived.features.crew.messaging import AgentMessaging
from hived.features.crew.rules import SpawnRules
from hived.features.crew.workers import Workers
from hived.features.sessions.feature import SessionsFeature
from hived.features.todos.feature import TodosFeature


def build(core: Core, agents: AgentsFeature, sessions: SessionsFeature, todos: TodosFeature) -> Feature:
    rules = SpawnRules(core.writer, core.configs, agents)
    workers = Workers(
        core.writer, core.device, core.configs, rules, agents, sessions.store, sessions.windows, todos.todos
    )
    return Feature(
        handlers=[workers, AgentMessaging(rules, agents, core.tasks), Conversations(rules, core.configs, agents)]
    )
