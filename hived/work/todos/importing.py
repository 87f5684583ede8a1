"""`hive todo import`. An item's id follows from its title and its place, so no device adds it a second time."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from hive_protocol.draft import Draft
from hive_protocol.projections.todos import TodoBlocked, TodoCreated, TodoUpdated
from hived.api.caller import Caller
from hived.api.todos import ImportedPlan, ImportPlan
from hived.base.texts import parsed_in_thread
from hived.base.wording import plain, printable
from hived.core.core import Core
from hived.core.device.ids import id_for
from hived.work.todos.following import CurrentBoard
from hived.work.todos.names import Assignees
from hived.work.todos.plans import PlanItem, read_plan
from hived.work.todos.reports import report

NOTES = 50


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
            added=[one for one in todos if one["id"] in new],
            known=[one for one in todos if one["id"] not in new],
            notes=list(itertools.islice(self._doubts(project, dict(zip(ids, items, strict=True)), new), NOTES)),
        )

    def _ids(self, project: str, items: list[PlanItem]) -> list[str]:
        """Namesakes in one place share out its ids. One that has the details of a known todo takes that todo's."""
        namesakes, ids, known = defaultdict[str, list[int]](list), dict[int, str](), self._board().todos
        for at, item in enumerate(items):
            namesakes[_folded("\n".join((project, *item.titles)))].append(at)
        for place, group in namesakes.items():
            title, free = self._as_stored(items[group[0]].titles[-1]), list[str]()
            for turn in itertools.count(1):
                id = self._id(f"{place}\0{turn}", title, {*ids.values(), *free})
                if turn > len(group) and id not in known:
                    break
                free.append(id)
            for at in group:
                body = self._as_stored(items[at].body)
                if same := next((id for id in free if id in known and known[id].text("body") == body), None):
                    ids[at] = free.pop(free.index(same))
            ids |= zip([at for at in group if at not in ids], free, strict=False)
        return [ids[at] for at in range(len(items))]

    def _id(self, place: str, title: str, taken: set[str]) -> str:
        """An id that some other todo has by chance is passed over."""
        known, ids = self._board().todos, (id_for(f"{place}\0{number}") for number in itertools.count())
        return next(
            id
            for id in ids
            if id not in taken and (id not in known or _folded(known[id].created.event.title) == _folded(title))
        )

    def _doubts(self, project: str, items: dict[str, PlanItem], new: set[str]) -> Iterator[str]:
        """An edited plan cannot be told from another plan with some of the same titles, so the person decides."""
        known = self._board().todos
        others = {
            _folded(todo.title): id
            for id, todo in known.items()
            if id not in items and not todo.is_finished and todo.created.event.project == project
        }
        for id, item in items.items():
            title = plain(known[id].title)
            if id not in new and item.body and known[id].text("body") != self._as_stored(item.body):
                yield f"`{title}` is the todo {id}, which keeps its own details; edit that, or give this another title"
            elif id in new and (other := others.get(_folded(known[id].title))):
                yield f"`{title}` is also the title of {other}; `hive todo update {other} --archive` drops that"

    def _as_stored(self, text: str) -> str:
        return self._writer.screen.mask(printable(text))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
