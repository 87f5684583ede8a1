"""`hive session land` and `handoff`, and `hive agent merge`."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.work.crew.feature import CrewFeature
from hived.work.landing.checking import LandingChecks
from hived.work.landing.finishing import Finisher
from hived.work.landing.handoff import SessionHandoffs
from hived.work.landing.landing import Landings
from hived.work.landing.merging import WorkerMerges
from hived.work.landing.path import LandingPath
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature


@dataclass(frozen=True, kw_only=True)
class LandingFeature(Feature):
    path: LandingPath
    finisher: Finisher


def build(core: Core, todos: TodosFeature, sessions: SessionsFeature, crew: CrewFeature) -> LandingFeature:
    finisher = Finisher(core, sessions, todos, checks := LandingChecks(core.device))
    path = LandingPath(core, sessions, checks, finisher)
    landings = Landings(path, finisher, sessions, crew.messaging, todos.todos)
    return LandingFeature(
        path=path,
        finisher=finisher,
        needs=[landings.needs],
        handlers=[
            landings,
            WorkerMerges(path, crew),
            SessionHandoffs(core, path, finisher, sessions, todos),
        ],
        reactors=[
            Reactor("undo interrupted landings", finisher.undo_after_crash, before_ready=True),
            Reactor("finish interrupted landings", finisher.finish_after_crash, [Topic.TERMINALS, Topic.LANDINGS]),
        ],
    )
