"""`hive audit`, and `hive members list`."""

from hived.core.approvals.feature import APPROVAL_TOPICS, ApprovalsFeature
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.govern.audit.calls import AuditCommands
from hived.govern.audit.devices import Devices
from hived.govern.audit.freezing import Freezing
from hived.govern.audit.lifting import Lifting
from hived.govern.audit.reporting import Reporter
from hived.govern.audit.trials import TeamTrials
from hived.govern.connecting.feature import ClientsFeature
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.record.feature import RecordFeature
from hived.govern.rules.trying import Trying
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
    record: RecordFeature,
    approvals: ApprovalsFeature,
) -> Feature:
    devices = Devices(core, enforcing.policies, history.index)
    reporter = Reporter(core, enforcing.recorder, devices, team.routes, servers, clients, approvals.all)
    topics = (*APPROVAL_TOPICS, Topic.MEMBERS, Topic.SETTINGS, Topic.TERMINALS, Topic.CLIENTS)
    trials = TeamTrials(core, Trying(core, enforcing.policies, record), record, history.index)
    freezing = Freezing(core, enforcing.policies, servers.servers, devices)
    restricting = (Topic.POLICY, Topic.TRUST, Topic.SERVERS)
    commands = AuditCommands(core, history.index, servers, devices, enforcing.policies, record.transcripts)
    return Feature(
        handlers=[commands, reporter, trials, freezing],
        reactors=[
            Reactor("report this device", reporter.keep_reported, topics, busy_gap_s=1),
            Reactor("take part in trials", trials.take_part, [Topic.POLICY], busy_gap_s=1),
            Reactor("notice lifted restrictions", Lifting(core).notice, restricting, busy_gap_s=1),
        ],
        warnings=[freezing.warnings],
    )
