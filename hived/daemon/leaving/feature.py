"""`hive unlink` and `hive leave`."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.daemon.leaving.leaving import Leaving
from hived.daemon.leaving.unlinking import Unlinking
from hived.govern.connecting.feature import ClientsFeature
from hived.team.feature import TeamFeature
from hived.work.agents.feature import AgentsFeature
from hived.work.sessions.feature import SessionsFeature


def build(
    core: Core, team: TeamFeature, agents: AgentsFeature, sessions: SessionsFeature, clients: ClientsFeature
) -> Feature:
    unlinking = Unlinking(core, agents.store, sessions.store, clients.registration)
    return Feature(handlers=[unlinking, Leaving(core, team.peers, agents, sessions, unlinking)])
