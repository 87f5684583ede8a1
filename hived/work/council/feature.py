"""The council."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature, FeaturePrompt
from hived.core.runtime.tasks import Reactor
from hived.work.agents.feature import AgentsFeature
from hived.work.council.commands import CouncilCommands, opening
from hived.work.council.driving import RunDriver
from hived.work.council.limits import RoleLimits
from hived.work.council.store import RunStore
from hived.work.sessions.feature import SessionsFeature


def build(core: Core, agents: AgentsFeature, sessions: SessionsFeature) -> Feature:
    store = RunStore(core.writer, core.device, core.configs, sessions.store)
    driver = RunDriver(store, core.configs, agents, core.tasks)
    arguments = {"goal": "What to achieve", "run": "Or a run to go on with"}
    return Feature(
        handlers=[CouncilCommands(core.writer, core.configs, store, driver, sessions.starter)],
        reactors=[Reactor("resume council runs", driver.resume)],
        limits=[RoleLimits(store).limit],
        prompts=[FeaturePrompt("council", "Put a task through the council", arguments, opening)],
    )
