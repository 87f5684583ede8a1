"""Trust in tools, and the team's policies."""

from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.govern.enforcing.policies import Policies
from hived.govern.record.feature import RecordFeature
from hived.govern.rules.applying import PolicyCommands
from hived.govern.rules.checkout_file import CheckoutPolicies
from hived.govern.rules.explaining import Explaining
from hived.govern.rules.known_tools import KnownTools
from hived.govern.rules.notices import StarterNotice
from hived.govern.rules.trust import TrustCommands
from hived.govern.rules.trying import Trying
from hived.govern.rules.why import Why
from hived.govern.servers.feature import ServersFeature

CLOCK_S = 30.0
"""The wall clock can jump, as after a sleep."""


def build(core: Core, policies: Policies, servers: ServersFeature, scopes: Scopes, record: RecordFeature) -> Feature:
    tools, scope = KnownTools(core.writer, policies, servers.servers, servers.approved_tools), scopes.scope
    explaining = Explaining(core, policies, servers.servers, tools, scope)
    next_end_ms: int | None = None

    async def notice_endings() -> float | None:
        """When a rule's time runs out, lists and servers may change."""
        nonlocal next_end_ms
        if next_end_ms and now_ms() >= next_end_ms:
            core.changes.fire(Topic.POLICY)
        ends = (rule.until_ms for rule in policies.rules() if rule.until_ms and rule.until_ms > now_ms())
        next_end_ms = min(
            [*ends, *(one.event.until_ms for one in policies.grants() if one.event.until_ms > now_ms())], default=None
        )
        return next_end_ms and min(max(next_end_ms - now_ms(), 1) / 1000, CLOCK_S)

    return Feature(
        handlers=[
            TrustCommands(core.writer, servers.servers, tools, scope),
            PolicyCommands(core, policies, tools),
            explaining,
            Trying(core, policies, record),
            StarterNotice(core, policies),
            Why(core, policies, tools, explaining),
        ],
        reactors=[Reactor("notice rules running out", notice_endings, [Topic.POLICY])],
        warnings=[CheckoutPolicies(core, policies).warnings],
        checks={"policy": tools.check},
    )
