"""The team's servers, and running them on this device."""

from dataclasses import dataclass

from hived.base.rpc import Json
from hived.core.core import Core
from hived.core.runtime.broadcast import Broadcast
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.approvals import ServerApprovals
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.catalog import Catalog
from hived.govern.servers.changing import ServerChanges
from hived.govern.servers.health import ServerHealth
from hived.govern.servers.logins import LoginCommands
from hived.govern.servers.sandbox.command import SandboxCommand
from hived.govern.servers.sandbox.sandboxes import Sandboxes
from hived.govern.servers.secrets import SecretCommands
from hived.govern.servers.servers import Servers
from hived.govern.servers.switches import ServerSwitches
from hived.govern.servers.upgrades import Upgrades
from hived.govern.servers.upstream.instance import InstanceHost, ServerInstance
from hived.govern.servers.upstream.lazy_logins import LazyLogins
from hived.govern.servers.upstream.supervisor import RECONCILED, Supervisor
from hived.govern.servers.vault import TeamVault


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
