"""Trust in tools."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.policy.trust import TrustCommands
from hived.features.servers.feature import ServersFeature
from hived.features.sessions.feature import SessionsFeature


def build(core: Core, servers: ServersFeature, sessions: SessionsFeature) -> Feature:
    return Feature(handlers=[TrustCommands(core.writer, servers.servers, servers.pins, sessions.store.scope)])
