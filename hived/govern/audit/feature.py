"""`hive audit`, and `hive members list`."""

from hived.core.approvals.feature import APPROVAL_TOPICS, ApprovalsFeature
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.govern.audit.calls import AuditCommands
from hived.govern.audit.devices import Devices
from hived.govern.audit.reporting import Reporter
from hived.govern.connecting.feature import ClientsFeature
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.servers.feature import ServersFeature
from hived.team.feature import TeamFeature
from hived.team.history.feature import HistoryFeature


def build(
    core: Core,
    enforcing: EnforcingFeature,
    history: HistoryFeature,
    team: TeamFeature,
    servers: ServersFeature,
    clients: ClientsFeature,
    approvals: ApprovalsFeature,
) -> Feature:
    devices = Devices(core, enforcing.policies, history.index)
    reporter = Reporter(core, enforcing.recorder, devices, team.routes, servers, clients, approvals.all)
    topics = (*APPROVAL_TOPICS, Topic.MEMBERS, Topic.SETTINGS, Topic.TERMINALS, Topic.CLIENTS)
    return Feature(
        handlers=[AuditCommands(core, history.index, servers, devices), reporter],
        reactors=[Reactor("report this device", reporter.keep_reported, topics, busy_gap_s=1)],
    )
