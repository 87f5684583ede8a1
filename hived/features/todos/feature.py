"""Todos that teammates and agents share."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.features.todos.todos import Todos


@dataclass(frozen=True, kw_only=True)
class TodosFeature(Feature):
    todos: Todos


def build(core: Core) -> TodosFeature:
    todos = Todos(core.writer, core.device.secrets)
    return TodosFeature(todos=todos, handlers=[todos])
