"""The agents that this device runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.status import FindingReport
from hived.base.tmux import Tmux
from hived.core.core import Core
from hived.core.device.terminals import Terminals
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.team.feature import TeamFeature
from hived.work.agents import programs
from hived.work.agents.attention import AgentAttention
from hived.work.agents.launching import Launcher
from hived.work.agents.monitor import LOOK_S, AgentMonitor
from hived.work.agents.pane_input import PaneInput
from hived.work.agents.panes import Panes
from hived.work.agents.reporting import AgentReports
from hived.work.agents.store import AgentStore
from hived.work.agents.turns import HeadlessTurns


@dataclass(frozen=True, kw_only=True)
class AgentsFeature(Feature):
    store: AgentStore
    launcher: Launcher
    monitor: AgentMonitor
    reports: AgentReports
    attention: AgentAttention
    panes: Panes
    input: PaneInput
    turns: HeadlessTurns
    tmux: Tmux
    terminals: Terminals


def build(core: Core, team: TeamFeature, is_guarding: Callable[[], bool]) -> AgentsFeature:
    """`is_guarding` tells whether a policy rules agents' own tools."""
    store, panes, terminals = AgentStore(core.writer, core.device), Panes(core.tmux), core.device.terminals
    launcher, monitor = Launcher(core, store, is_guarding), AgentMonitor(core.writer, store, core.tmux, core.changes)

    reports = AgentReports(core.writer, store, monitor, core.changes, team.routes.is_reachable)
    pane_input = PaneInput(core.device.private, store, monitor, core.tmux)
    attention = AgentAttention(core, store, monitor, reports)

    async def repair() -> None:
        with suppress(HiveError):
            await panes.end_agents(await store.repair())

    async def check(caller: Caller) -> list[FindingReport]:
        if caller.project is None:
            return []
        agents = (await core.configs.of(caller.project)).agents
        names = dict.fromkeys([agents.default, *agents.allow, *agents.profiles])
        return [programs.examine(agents, name, caller.project, terminals.of_caller(caller)) for name in names]

    return AgentsFeature(
        store=store,
        launcher=launcher,
        monitor=monitor,
        reports=reports,
        attention=attention,
        panes=panes,
        input=pane_input,
        turns=HeadlessTurns(core.writer, core.device, store, monitor, launcher),
        tmux=core.tmux,
        terminals=terminals,
        handlers=[monitor],
        needs=[attention.needs],
        reactors=[
            Reactor("repair agents", repair, before_ready=True),
            Reactor("look at agents", monitor.keep_looking, [Topic.AGENTS], busy_gap_s=LOOK_S),
            Reactor("announce agents", attention.announce_new, [Topic.AGENT_STATES], settle_s=0.2),
            Reactor("deliver messages", pane_input.deliver, [Topic.MESSAGES, Topic.AGENTS, Topic.AGENT_STATES]),
        ],
        checks={"agents": check},
    )
