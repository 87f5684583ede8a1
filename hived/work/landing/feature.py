"""`hive session land` and `handoff`, and `hive agent merge`."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.work.crew.feature import CrewFeature
from hived.work.landing.handoff import SessionHandoffs
from hived.work.landing.landing import Landings
from hived.work.landing.merging import WorkerMerges
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature


def build(core: Core, todos: TodosFeature, sessions: SessionsFeature, crew: CrewFeature) -> Feature:
    landings = Landings(core, sessions, crew.messaging, todos.todos)
    return Feature(handlers=[landings, WorkerMerges(core, sessions, crew), SessionHandoffs(core, sessions, todos)])
