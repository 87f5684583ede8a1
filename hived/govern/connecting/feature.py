"""Importing servers from clients, and registering the gateway with them."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.govern.connecting.checking import ClientChecks
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.hooking import CloneHooks
from hived.govern.connecting.importing import ServerImport
from hived.govern.connecting.limits import ClientLimits
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.feature import ServersFeature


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
