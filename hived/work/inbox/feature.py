"""`hive inbox`, and its tool."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.work.agents.feature import AgentsFeature
from hived.work.inbox.alerts import InboxAlerts
from hived.work.inbox.inbox import Inbox
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.overlaps import OVERLAP_TOPICS
from hived.work.todos.feature import TodosFeature

INBOX_TOPICS = (Topic.TODOS, Topic.INBOX, *OVERLAP_TOPICS)


@dataclass(frozen=True, kw_only=True)
class InboxFeature(Feature):
    inbox: Inbox


def build(core: Core, agents: AgentsFeature, todos: TodosFeature, sessions: SessionsFeature) -> InboxFeature:
    inbox = Inbox(core, agents, todos, sessions)
    notices = InboxAlerts(core, agents, inbox)
    waking = [*INBOX_TOPICS, Topic.AGENT_STATES, Topic.MESSAGES]
    return InboxFeature(
        inbox=inbox,
        handlers=[inbox, notices],
        reactors=[
            Reactor("announce mail", notices.tell_owner, INBOX_TOPICS, settle_s=0.2, busy_gap_s=1),
            Reactor("tell agents of mail", notices.tell_agents, waking, settle_s=0.2, busy_gap_s=1),
        ],
    )
