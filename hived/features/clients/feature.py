"""Importing servers from clients, and registering the gateway with them."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.policy.current import Policies
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.features.clients.checking import ClientChecks
from hived.features.clients.connecting import ClientRegistration
from hived.features.clients.hooking import CloneHooks
from hived.features.clients.importing import ServerImport
from hived.features.clients.limits import ClientLimits
from hived.features.servers.feature import ServersFeature


@dataclass(frozen=True, kw_only=True)
class ClientsFeature(Feature):
    registration: ClientRegistration
    inspection: ClientChecks


def build(core: Core, policies: Policies, servers: ServersFeature, scopes: Scopes) -> ClientsFeature:
    limits = ClientLimits(core.writer, servers.servers, servers.approved_tools)
    registration = ClientRegistration(core, servers, limits)
    inspection = ClientChecks(core, policies, registration, limits)
    return ClientsFeature(
        inspection=inspection,
        registration=registration,
        handlers=[registration, ServerImport(servers.catalog, servers.servers, core.device.secrets, limits)],
        reactors=[Reactor("hook clones", CloneHooks(core.device.folder, scopes).furnish, [Topic.SESSIONS])],
        checks={"clients": inspection.check},
    )
