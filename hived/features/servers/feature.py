"""The team's servers, and running them on this device."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.policy.current import Policies
from hived.core.rpc import Json
from hived.core.runtime.broadcast import Broadcast
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.features.servers.approvals import ServerApprovals
from hived.features.servers.approved_tools import ApprovedTools
from hived.features.servers.catalog import Catalog
from hived.features.servers.changing import ServerChanges
from hived.features.servers.health import ServerHealth
from hived.features.servers.logins import LoginCommands
from hived.features.servers.sandbox.command import SandboxCommand
from hived.features.servers.sandbox.sandboxes import Sandboxes
from hived.features.servers.secrets import SecretCommands
from hived.features.servers.servers import Servers
from hived.features.servers.switches import ServerSwitches
from hived.features.servers.upgrades import Upgrades
from hived.features.servers.upstream.instance import InstanceHost, ServerInstance
from hived.features.servers.upstream.lazy_logins import LazyLogins
from hived.features.servers.upstream.supervisor import RECONCILED, Supervisor
from hived.features.servers.vault import TeamVault


@dataclass(frozen=True, kw_only=True)
class ServersFeature(Feature):
    servers: Servers
    catalog: Catalog
    switches: ServerSwitches
    supervisor: Supervisor
    approved_tools: ApprovedTools
    health: ServerHealth
    server_approvals: ServerApprovals
    notices: Broadcast[[ServerInstance, str, Json]]


def build(core: Core, policies: Policies, scopes: Scopes) -> ServersFeature:
    writer, device = core.writer, core.device
    servers = Servers(writer, device, policies, scopes.outer)
    approved_tools, logins = ApprovedTools(device.private), LazyLogins(device)
    sandboxes, vault = Sandboxes(device), TeamVault(servers, core, policies)
    host = InstanceHost(device, approved_tools, logins, sandboxes, servers.masks_secrets, Broadcast())
    supervisor = Supervisor(servers, host, core.tasks, scopes, policies)
    health = ServerHealth(servers, supervisor, device)
    approvals = ServerApprovals(servers, supervisor, approved_tools, core, scopes.active_ids)
    catalog = Catalog(core, policies, servers, supervisor, host, health)
    switches = ServerSwitches(core, policies, servers, supervisor, approvals, scopes.scope)
    changes = ServerChanges(core, policies, servers, supervisor, approved_tools, health)
    return ServersFeature(
        servers=servers,
        catalog=catalog,
        switches=switches,
        supervisor=supervisor,
        approved_tools=approved_tools,
        health=health,
        server_approvals=approvals,
        notices=host.notices,
        handlers=[
            health,
            catalog,
            switches,
            SecretCommands(servers, core, vault),
            Upgrades(core, servers, supervisor, approved_tools, changes),
            SandboxCommand(core, changes),
            LoginCommands(servers, supervisor, logins, device, core.tasks),
        ],
        reactors=[
            Reactor(
                "distrust tools whose approval is lost",
                lambda: approved_tools.distrust_unknown(servers.personal.value.approved),
                before_ready=True,
            ),
            Reactor("keep narrowed sandboxes", servers.keep_narrowings, (Topic.SERVERS,)),
            Reactor("follow the team's secrets", vault.follow_team, (Topic.SECRETS, Topic.POLICY, Topic.SETTINGS)),
            Reactor("run servers", supervisor.keep_reconciled, (*RECONCILED, Topic.TOOLS)),
        ],
        approvals=[vault.waiting, approvals.waiting, switches.proposals],
        checks={"servers": health.check},
    )
