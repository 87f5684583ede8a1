"""The list of features. Each is built from those that it names."""

import functools

from hived.core.approvals import feature as approvals
from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.core.runtime.registry import Identify
from hived.daemon import doctor, status
from hived.daemon.callers import Callers
from hived.daemon.leaving import feature as leaving_feature
from hived.govern.audit import feature as audit_feature
from hived.govern.connecting import feature as connecting_feature
from hived.govern.connecting.read_denials import denied_reads_in
from hived.govern.enforcing import feature as enforcing_feature
from hived.govern.enforcing.policies import Policies
from hived.govern.files import feature as files_feature
from hived.govern.files import generated
from hived.govern.gateway import feature as gateway_feature
from hived.govern.guard import feature as guard_feature
from hived.govern.record import feature as record_feature
from hived.govern.rules import feature as rules_feature
from hived.govern.servers import feature as servers_feature
from hived.team import feature as team_feature
from hived.team.forwarding import feature as forwarding_feature
from hived.team.history import feature as history_feature
from hived.work.agents import feature as agents_feature
from hived.work.council import feature as council_feature
from hived.work.crew import feature as crew_feature
from hived.work.inbox import feature as inbox_feature
from hived.work.inbox.listing import InboxListing
from hived.work.landing import feature as landing_feature
from hived.work.queue import feature as queue_feature
from hived.work.sessions import feature as sessions_feature
from hived.work.todos import feature as todos_feature


def build_features(core: Core) -> tuple[list[Feature], Identify]:
    team = team_feature.build(core)
    history = history_feature.build(core)
    policies = Policies(core)

    # These put agents to work.
    agents = agents_feature.build(core, team, policies.is_guarding)
    todos = todos_feature.build(core, team, agents)
    sessions = sessions_feature.build(core, agents, todos)
    inbox = inbox_feature.build(core, agents, todos, sessions)
    crew = crew_feature.build(core, agents, sessions, todos, inbox)
    landing = landing_feature.build(core, todos, sessions, crew)
    council = council_feature.build(core, agents, sessions, todos)
    identify = Callers(core.device, core.repositories, agents.store, sessions.store).identify
    scopes, signals = sessions.store, agents.monitor

    # These govern what agents may do.
    record = record_feature.build(core, scopes)
    forwarding = forwarding_feature.build(core, history, record.source)
    enforcing = enforcing_feature.build(core, policies, record.record, scopes)
    servers = servers_feature.build(core, policies, scopes)
    rules = rules_feature.build(core, policies, servers, scopes, record)
    clients = connecting_feature.build(core, policies, servers, record)
    files = files_feature.build(core, servers, scopes)

    # The runner needs both.
    unreadable = functools.partial(denied_reads_in, policies)
    queue = queue_feature.build(
        core, team, agents, todos, sessions, landing, council, record.usage, enforcing.parking, unreadable
    )

    features = [history, team, agents, todos, sessions, inbox, crew, landing, council]
    features += [servers, rules, clients, files, record, enforcing, queue, forwarding]
    # These gather what the others hand back.
    features.append(waiting := approvals.build(core, features))
    features.append(mail := Feature(handlers=[listing := InboxListing(inbox.inbox, features)]))
    offering = [crew, landing, todos, mail, council]
    gateway = gateway_feature.build(core, enforcing, signals, servers, identify, offering)
    guard = guard_feature.build(
        core, enforcing, signals, servers, clients, identify, limiting=[council, sessions, crew, enforcing]
    )
    features += [gateway, guard, leaving_feature.build(core, team, agents, sessions, clients)]
    features.append(audit_feature.build(core, enforcing, history, team, servers, clients, record, waiting))
    features.append(
        status.build(core, features, team, servers, files, waiting, agents, sessions, listing, queue, forwarding)
    )
    return [*features, doctor.build(core, features), generated.build(core, features)], identify
