"""Importing servers from clients, and registering the gateway with them."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.clients.connecting import ClientRegistration
from hived.features.clients.importing import ServerImport
from hived.features.servers.feature import ServersFeature


def build(core: Core, servers: ServersFeature) -> Feature:
    registration = ClientRegistration(servers.servers, core.device)
    importing = ServerImport(servers.catalog, servers.servers, core.device.secrets)
    return Feature(handlers=[registration, importing], checks={"clients": registration.check})
