"""Leads, workers and conversations."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.work.agents.feature import AgentsFeature
from hived.work.crew.attending import Attending
from hived.work.crew.checking import ReviewerChecks
from hived.work.crew.conversations import Conversations
from hived.work.crew.messaging import AgentMessaging
from hived.work.crew.own_sessions import WorkerSessions
from hived.work.crew.rules import SpawnRules
from hived.work.crew.shared_folders import SharedFolders
from hived.work.crew.workers import Workers
from hived.work.inbox.feature import InboxFeature
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class CrewFeature(Feature):
    rules: SpawnRules
    messaging: AgentMessaging
    worker_sessions: WorkerSessions


def build(
    core: Core, agents: AgentsFeature, sessions: SessionsFeature, todos: TodosFeature, inbox: InboxFeature
) -> CrewFeature:
    rules = SpawnRules(core.writer, core.configs, agents, sessions.store)
    own, shared = WorkerSessions(sessions), SharedFolders(agents)
    workers = Workers(core.writer, core.device, core.configs, rules, agents, sessions.store, own, shared, todos)
    messaging = AgentMessaging(core.device.private, rules, agents, sessions, inbox.inbox)
    return CrewFeature(
        rules=rules,
        messaging=messaging,
        worker_sessions=own,
        handlers=[
            workers,
            messaging,
            Attending(rules, agents, sessions, workers),
            Conversations(rules, core.configs, agents),
            ReviewerChecks(core, sessions.store),
        ],
        reactors=[Reactor("wake agents", messaging.wake_sleepers, [Topic.MESSAGES, Topic.AGENT_STATES])],
        advice=[shared.advice],
    )
