"""Which todos a runner may take. Text that its person has not written, or trusted with `--from`, needs their yes."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from hive_protocol.projections.board import TodoState
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.wording import printable, quoted_lines
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.team.members import find_person
from hived.work.queue.store import Orders, QueuedTask, QueueStore
from hived.work.todos.feature import TodosFeature
from hived.work.todos.reports import TodoText, brief, byline, texts_of
from hived.work.todos.todos import is_of

ANYONE = "anyone"
Standing = Literal["trusted", "asking", "refused"]


class TodoChoice:
    def __init__(self, core: Core, store: QueueStore, todos: TodosFeature) -> None:
        self._key = core.writer.key
        self._replica = core.writer.replica
        self._people = core.people
        self._repositories = core.repositories
        self._store = store
        self._board = todos.board
        self._assignees = todos.assignees

    def authors(self, names: Iterable[str]) -> tuple[str, ...]:
        """The devices of the people whom `--from` names."""
        people, found = self._people(), set[str]()
        for name in names:
            if name.lower() == ANYONE:
                return (ANYONE,)
            key = self._key if name.lower() == "me" else find_person(people, self._replica.membership, name)
            found.update(people.devices(key))
        return tuple(sorted(found))

    async def open_to(self, project: Path) -> list[TodoState]:
        """The project's unfinished todos that are assigned to this person or to nobody."""
        names, served = (
            await self._repositories.shared_names(project),
            {"", *map(str.casefold, self._assignees.served_by(Caller()))},
        )
        todos = (todo for todo in self._board().todos.values() if not todo.is_finished and is_of(todo, names))
        return [todo for todo in todos if todo.text("assignee").casefold() in served]

    def standing(self, todo: TodoState, orders: Orders) -> Standing:
        if not any(self._foreign(todo, orders)):
            return "trusted"
        shown, is_yes = self._store.answers.get(todo.id, ("", False))
        return "asking" if shown != _digest(todo) else "trusted" if is_yes else "refused"

    def task_for(self, todo: TodoState, project: str, orders: Orders) -> QueuedTask:
        text = brief(self._board(), todo, self._key, is_trusted=True)
        return QueuedTask(
            todo.id, project, orders, text, todo.title, todo.text("body"), tuple(map(_hash, texts_of(todo)))
        )

    def with_news(self, task: QueuedTask) -> QueuedTask:
        """Pass on what trusted people have written since a todo was taken. Others' comments are only mail."""
        todo = self._board().todos[task.todo]
        news = [
            text
            for text in texts_of(todo)
            if _hash(text) not in task.heard and not (text.agent and text.what == "comment")
        ]
        foreign = set(self._foreign(todo, task.orders))
        task = replace(task, heard=(*task.heard, *map(_hash, news)))
        if trusted := [one for one in news if one not in foreign]:
            said = "\n\n".join(f"The todo has a new {one.what}:\n{one.text[:10_000]}" for one in trusted)
            fields = {one.what: one.text for one in trusted}
            task = replace(task, title=fields.get("title", task.title), details=fields.get("body", task.details))
            task = task.told(f"{task.message if task.step == 'work' else ''}\n\n{said}".strip())
        if any(one.what != "comment" for one in foreign.intersection(news)):
            return task.parked("edited", "Its agent has not been given their text.")
        return task.parked("blocked") if task.step == "land" and self._board().waiting_for(todo) else task

    async def waiting(self) -> Iterable[ApprovalRequest]:
        return [
            self._as_approval(todo, runner.orders, Path(project))
            for project, runner in list(self._store.runners.items())
            if runner.state == "on"
            for todo in await self.open_to(Path(project))
            if todo.status == "open" and self.standing(todo, runner.orders) == "asking"
        ]

    def _foreign(self, todo: TodoState, orders: Orders) -> Iterator[TodoText]:
        own = self._people().devices(self._key)
        for text in texts_of(todo) if ANYONE not in orders.authors else ():
            if text.device.hex() not in orders.authors and (text.agent or text.device.hex() not in own):
                yield text

    def _as_approval(self, todo: TodoState, orders: Orders, project: Path) -> ApprovalRequest:
        board, digest = self._board(), _digest(todo)
        authors = ", ".join(dict.fromkeys(byline(board, one.agent, one.device) for one in self._foreign(todo, orders)))
        lines = [f"An unattended agent on this device would take the todo {todo.id} as your own instruction."]
        lines += [
            f"{one.what}, by {byline(board, one.agent, one.device)}:\n{quoted_lines(one.text)}"
            for one in texts_of(todo)
        ]

        async def answer(is_yes: bool) -> None:
            if todo.id not in self._board().todos:
                raise HiveError(f"there is no todo {todo.id}", "see `hive todo list`")
            done = (id for id in self._store.answers if id not in board.todos or board.todos[id].is_finished)
            await self._store.answers.put({**dict.fromkeys(done), todo.id: (digest, is_yes)})

        async def grant(approver: Caller) -> list[str]:
            await answer(True)
            return []

        summary = f"run the todo {todo.id}, with text by {authors}"
        return ApprovalRequest(
            f"todo:{todo.id}", summary, printable("\n".join(lines)), grant, lambda: answer(False), project
        )


def _hash(text: TodoText) -> str:
    return hashlib.sha256(repr(text).encode(errors="replace")).hexdigest()[:16]


def _digest(todo: TodoState) -> str:
    return hashlib.sha256(repr(texts_of(todo)).encode(errors="replace")).hexdigest()
