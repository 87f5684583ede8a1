"""The council."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.feature import Feature, FeaturePrompt
from hived.core.runtime.tasks import Reactor
from hived.work.agents.feature import AgentsFeature
from hived.work.council.commands import CouncilCommands, opening
from hived.work.council.driving import RunDriver
from hived.work.council.limits import RoleLimits
from hived.work.council.store import RunStore
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class CouncilFeature(Feature):
    commands: CouncilCommands


def build(core: Core, agents: AgentsFeature, sessions: SessionsFeature, todos: TodosFeature) -> CouncilFeature:
    store = RunStore(core.writer, core.device, core.configs, sessions.store)
    driver = RunDriver(store, core.configs, agents, core.tasks)
    arguments = {"goal": "What to achieve", "run": "Or a run to go on with"}
    commands = CouncilCommands(core.writer, core.configs, store, driver, sessions, todos)
    return CouncilFeature(
        commands=commands,
        handlers=[commands],
        needs=[commands.needs],
        reactors=[Reactor("resume council runs", driver.resume)],
        limits=[RoleLimits(store).limit],
        prompts=[FeaturePrompt("council", "Put a task through the council", arguments, opening)],
    )
