"""`hive unlink` and `hive leave`."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.agents.feature import AgentsFeature
from hived.features.clients.feature import ClientsFeature
from hived.features.leaving.leaving import Leaving
from hived.features.leaving.unlinking import Unlinking
from hived.features.sessions.feature import SessionsFeature
from hived.features.team.feature import TeamFeature


def build(
    core: Core, team: TeamFeature, agents: AgentsFeature, sessions: SessionsFeature, clients: ClientsFeature
) -> Feature:
    unlinking = Unlinking(core, agents.store, sessions.store, clients.registration)
    return Feature(handlers=[unlinking, Leaving(core, team.peers, agents, sessions, unlinking)])
