"""The guard on agents' own tools."""

from collections.abc import Sequence

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.core.runtime.registry import Identify
from hived.core.work import AgentSignals
from hived.govern.connecting.feature import ClientsFeature
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.guard.advising import Adviser
from hived.govern.guard.direct_entries import DirectEntries
from hived.govern.guard.guard import Guard
from hived.govern.guard.listener import HookListener
from hived.govern.guard.own_commands import refuse_persons_commands
from hived.govern.guard.own_settings import OwnSettings
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.feature import ServersFeature
from hived.policy.actions import Limit


def build(
    core: Core,
    enforcing: EnforcingFeature,
    agents: AgentSignals,
    servers: ServersFeature,
    clients: ClientsFeature,
    identify: Identify,
    limiting: Sequence[Feature],
) -> Feature:
    """`limiting` are the features that have a word on agents' calls, beside the policy."""
    tools = KnownTools(core.writer, enforcing.policies, servers.servers, servers.approved_tools)
    limits: list[Limit] = [refuse_persons_commands, OwnSettings(core.device, enforcing.policies).limit]
    limits += [limit for one in limiting for limit in one.limits]
    adviser = Adviser(core.device.private, [advice for one in limiting for advice in one.advice])
    entries = DirectEntries(core.device.terminals, enforcing.policies, servers.servers, tools, clients)
    guard = Guard(enforcing, servers.servers, entries, limits, adviser, core.places)
    listener = HookListener(core, guard, agents, enforcing.policies, clients.cover, identify)
    return Feature(reactors=[core.listen("hook", "hook", listener.serve)])
