"""Todos that teammates and agents share."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.team.feature import TeamFeature
from hived.work.agents.feature import AgentsFeature
from hived.work.todos.claims import Claims
from hived.work.todos.following import CurrentBoard
from hived.work.todos.importing import PlanImports
from hived.work.todos.names import Assignees
from hived.work.todos.todos import Todos


@dataclass(frozen=True, kw_only=True)
class TodosFeature(Feature):
    board: CurrentBoard
    assignees: Assignees
    claims: Claims
    todos: Todos


def build(core: Core, team: TeamFeature, agents: AgentsFeature) -> TodosFeature:
    board, assignees = CurrentBoard(core.writer.replica), Assignees(core, agents)
    core.cleanup.enter_context(core.writer.commits.listening(board.follow))
    claims = Claims(core.writer, board, agents, team.peers)
    todos = Todos(core, board, assignees, claims)
    ending = [Topic.TODOS, Topic.SESSIONS, Topic.AGENTS, Topic.AGENT_STATES]
    return TodosFeature(
        board=board,
        assignees=assignees,
        claims=claims,
        todos=todos,
        handlers=[todos, PlanImports(core, board, assignees)],
        reactors=[Reactor("release claims", claims.release_ended, ending, busy_gap_s=0.25)],
        warnings=[todos.warnings],
    )
