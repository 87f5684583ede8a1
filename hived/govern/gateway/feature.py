"""What agents call."""

from collections.abc import Sequence

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.core.runtime.registry import Identify, Registry
from hived.core.work import AgentSignals
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.gateway.builtin import BuiltinPrompt, BuiltinTools
from hived.govern.gateway.calls import ToolCalls
from hived.govern.gateway.gate import ToolGate
from hived.govern.gateway.linear import linear_prompt
from hived.govern.gateway.listener import GatewayListener
from hived.govern.gateway.listing import ToolListing
from hived.govern.gateway.methods import GatewayServices
from hived.govern.gateway.paused import PausedCalls
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.feature import ServersFeature


def build(
    core: Core,
    enforcing: EnforcingFeature,
    agents: AgentSignals,
    servers: ServersFeature,
    identify: Identify,
    offering: Sequence[Feature],
) -> Feature:
    """`offering` are the features whose tools and prompts it offers beside the servers'."""
    gate = ToolGate(servers.servers, servers.approved_tools)
    router = ToolRouter(servers, gate, enforcing.policies, core.changes)
    calls = ToolCalls(core, enforcing, servers, router, gate)
    prompts = [BuiltinPrompt.of(prompt) for feature in offering for prompt in feature.prompts]
    registry = Registry(owner for feature in offering for owner in feature.handlers)
    builtin = BuiltinTools(
        registry, [linear_prompt(servers.servers, router, calls), *prompts], gate, enforcing.policies
    )
    services = GatewayServices(
        router,
        calls,
        builtin,
        PausedCalls(core.tasks),
        servers.servers,
        core.changes,
        servers.notices,
        agents.note_listed,
    )
    listener = GatewayListener(services, identify)
    return Feature(
        handlers=[calls, ToolListing(enforcing.policies, servers, router, gate, builtin)],
        reactors=[core.listen("gateway", "mcp", listener.serve)],
    )
