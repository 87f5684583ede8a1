"""`hive todo import`. An item's id follows from its title and its place, so no device adds it a second time."""

import itertools
import unicodedata
from collections import Counter

from hive_protocol.draft import Draft
from hive_protocol.projections.todos import TodoBlocked, TodoCreated, TodoUpdated
from hived.api.caller import Caller
from hived.api.todos import ImportedPlan, ImportPlan
from hived.base.texts import parsed_in_thread
from hived.base.wording import printable
from hived.core.core import Core
from hived.core.device.ids import id_for
from hived.work.todos.following import CurrentBoard
from hived.work.todos.names import Assignees
from hived.work.todos.plans import PlanItem, read_plan
from hived.work.todos.reports import report


class PlanImports:
    def __init__(self, core: Core, board: CurrentBoard, assignees: Assignees) -> None:
        self._writer = core.writer
        self._repositories = core.repositories
        self._board = board
        self._assignees = assignees

    @ImportPlan.handler
    async def import_plan(self, caller: Caller, request: ImportPlan) -> ImportedPlan:
        items = await parsed_in_thread(request.source, lambda: read_plan(request.content, request.source))
        project, agent = await self._repositories.shared_name(caller.project), caller.agent.name if caller.agent else ""
        assignee, _ = self._assignees.resolve(caller, request.assignee)
        ids = self._ids(project, items)

        def add(draft: Draft) -> set[str]:
            new = {id for id in ids if not self._board().pending(draft, id)}
            for id, item in zip(ids, items, strict=True):
                if id in new:
                    draft.append(TodoCreated(id, printable(item.titles[-1]), project, agent))
                    for field, text in (("body", item.body), ("assignee", assignee)):
                        if text:
                            draft.append(TodoUpdated(id, field, printable(text), agent))
                    if item.parent is not None:
                        draft.append(TodoBlocked(ids[item.parent], id, True))
            return new

        new, board = await self._writer.append(add), self._board()
        todos = [report(board, board.todos[id], self._writer.key) for id in ids]
        return ImportedPlan(
            added=[one for one in todos if one["id"] in new], known=[one for one in todos if one["id"] not in new]
        )

    def _ids(self, project: str, items: list[PlanItem]) -> list[str]:
        """An id that some other todo has by chance is passed over."""
        seen, ids, known = Counter[str](), list[str](), self._board().todos
        for item in items:
            seen[place := _folded("\n".join((project, *item.titles)))] += 1
            title = _folded(self._writer.screen.mask(printable(item.titles[-1])))
            for id in (id_for(f"{place}\0{seen[place]}\0{number}") for number in itertools.count()):
                if id not in ids and (id not in known or _folded(known[id].created.event.title) == title):
                    ids.append(id)
                    break
        return ids


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
