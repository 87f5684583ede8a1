"""`hive work` and `hive review`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import ParkedCalls, SessionUsage
from hived.team.feature import TeamFeature
from hived.work.agents.feature import AgentsFeature
from hived.work.council.feature import CouncilFeature
from hived.work.landing.feature import LandingFeature
from hived.work.queue.choosing import TodoChoice
from hived.work.queue.confining import Confiner
from hived.work.queue.delivering import Delivering
from hived.work.queue.driving import TaskDriver
from hived.work.queue.reviews import Reviews
from hived.work.queue.runners import Runners
from hived.work.queue.scheduling import Scheduler
from hived.work.queue.steps import Steps
from hived.work.queue.store import QueueStore
from hived.work.queue.turns import UnattendedTurns
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class QueueFeature(Feature):
    runners: Runners


def build(
    core: Core,
    team: TeamFeature,
    agents: AgentsFeature,
    todos: TodosFeature,
    sessions: SessionsFeature,
    landing: LandingFeature,
    council: CouncilFeature,
    usage: SessionUsage,
    parked_calls: ParkedCalls,
    unreadable: Callable[[Path], list[str]],
) -> QueueFeature:
    """`unreadable` gives the globs that the policy always denies to read in a project."""
    store, confiner = QueueStore(core.device.private), Confiner(core, sessions.store, unreadable)
    choice, turns = TodoChoice(core, store, todos), UnattendedTurns(core, agents, sessions.store, confiner)
    delivering = Delivering(core, todos.todos, sessions, landing, confiner)
    steps = Steps(todos.todos, sessions, turns, delivering, council.commands, usage, parked_calls)
    driver = TaskDriver(
        core, team.peers, store, steps, choice, agents, todos, sessions, landing.finisher, confiner, parked_calls
    )
    scheduler = Scheduler(core, team.peers, store, todos, choice, driver, delivering, parked_calls)
    runners = Runners(core, store, todos, sessions.store, choice, turns, driver, scheduler)
    return QueueFeature(
        runners=runners,
        handlers=[runners, Reviews(core, store, todos.todos, sessions, driver, choice, usage, parked_calls)],
        approvals=[choice.waiting],
        needs=[runners.needs],
        reactors=[
            Reactor(
                "tend todos", scheduler.tend, [Topic.QUEUE, Topic.TODOS, Topic.APPROVALS, Topic.POLICY], settle_s=0
            ),
            Reactor("take todos", scheduler.take_todos, [Topic.QUEUE, Topic.TODOS], settle_s=0.005),
            Reactor("look for merged pull requests", scheduler.look_for_merges, [Topic.LANDINGS]),
        ],
    )
