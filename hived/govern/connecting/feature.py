"""Importing servers from clients, and registering the gateway with them."""

from dataclasses import dataclass

from hived.clients.edits import SettingsEdits
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.govern.connecting.checking import ClientChecks
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.cover import AgentCover
from hived.govern.connecting.importing import ServerImport
from hived.govern.connecting.limits import ClientLimits
from hived.govern.connecting.migration import EarlierEdits
from hived.govern.connecting.noticing import Noticing
from hived.govern.connecting.user_hooks import UserHooks
from hived.govern.enforcing.policies import Policies
from hived.govern.record.feature import RecordFeature
from hived.govern.servers.feature import ServersFeature


@dataclass(frozen=True, kw_only=True)
class ClientsFeature(Feature):
    registration: ClientRegistration
    inspection: ClientChecks
    carried: ClientLimits
    cover: AgentCover


def build(core: Core, policies: Policies, servers: ServersFeature, record: RecordFeature) -> ClientsFeature:
    device, edits = core.device, SettingsEdits(core.device.folder.home)
    limits = ClientLimits(core.writer, servers.servers, servers.approved_tools)
    hooks = UserHooks(core, policies, edits)
    registration = ClientRegistration(core, servers, limits, edits, hooks)
    cover = AgentCover(core, policies, record, hooks)
    inspection = ClientChecks(policies, registration, limits, cover)
    importing = ServerImport(servers.catalog, servers.servers, device.secrets, limits)
    return ClientsFeature(
        inspection=inspection,
        registration=registration,
        carried=limits,
        cover=cover,
        handlers=[registration, importing, hooks, cover, core.places],
        reactors=[
            Reactor("take over release 2's edits", EarlierEdits(device, edits).take_over, before_ready=True),
            Reactor("keep the hook's files", hooks.keep_own_files, [Topic.POLICY], settle_s=0, before_ready=True),
            Reactor("keep agents' settings", hooks.keep_settings, [Topic.POLICY, Topic.SETTINGS], busy_gap_s=1),
            Reactor("notice new agents", Noticing(device, registration, limits).look, [Topic.SERVERS], busy_gap_s=1),
        ],
        warnings=[cover.warnings],
        checks={"clients": inspection.check},
    )
