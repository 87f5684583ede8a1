"""Adding, changing, listing and taking todos."""

from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections.board import TodoState
from hive_protocol.projections.sessions import CheckResult
from hive_protocol.projections.todos import (
    HeldStage,
    TodoArchived,
    TodoBlocked,
    TodoCommented,
    TodoCreated,
    TodoLanded,
    TodoRanked,
    TodoStaged,
    TodoUpdated,
)
from hived.api.caller import Caller
from hived.api.errors import HiveError, HiveWarning
from hived.api.todos import AddTodo, ClaimNextTodo, ListTodos, ShowTodo, Todo, UpdateTodo
from hived.base.wording import printable
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.core.runtime.pacing import paced
from hived.work.todos.claims import Claims
from hived.work.todos.following import CurrentBoard
from hived.work.todos.names import Assignees
from hived.work.todos.reports import report


class Todos:
    def __init__(self, core: Core, board: CurrentBoard, assignees: Assignees, claims: Claims) -> None:
        self._writer = core.writer
        self._repositories = core.repositories
        self._board = board
        self._assignees = assignees
        self._claims = claims

    @AddTodo.handler
    async def add(self, caller: Caller, request: AddTodo) -> Todo:
        id, project = new_id(), await self._repositories.shared_name(caller.project)
        assignee, notes = self._assignees.resolve(caller, request.assignee)

        def add(draft: Draft) -> None:
            draft.append(TodoCreated(id, printable(request.title), project, caller.agent.name if caller.agent else ""))
            self._write(draft, caller, id, body=request.body or None, assignee=assignee or None)
            self._arrange(draft, id, request.priority, request.blocked_by)

        await self._writer.append(add)
        return self._report(id, notes)

    @ListTodos.handler
    async def list_todos(self, caller: Caller, request: ListTodos) -> list[Todo]:
        project, board = await self._repositories.shared_names(caller.project), self._board()
        found = [todo for todo in board.todos.values() if is_of(todo, project)]
        found = [todo for todo in found if (request.everything or not todo.is_finished)]
        if request.assignee is not None:
            found = self._assigned(caller, request.assignee, found)
        found.sort(key=lambda todo: todo.rank)
        found = [todo for todo in found if not request.ready or board.is_ready(todo)][request.offset :]
        return await paced(report(board, todo, self._writer.key) for todo in found)

    @ShowTodo.handler
    async def show(self, caller: Caller, request: ShowTodo) -> Todo:
        return self._report(request.id)

    @ClaimNextTodo.handler
    async def claim_next(self, caller: Caller, request: ClaimNextTodo) -> Todo | None:
        project = await self._repositories.shared_names(caller.project)
        names, holder = self._assignees.served_by(caller), self._assignees.holder(caller)
        # A handoff's work is on a branch, which only a new session fetches.
        claimed, is_told = await self._claims.take_next(caller, project, names, holder, lambda todo: not todo.handoff)
        notes = ["this claim is not in the mailbox yet, so a teammate may take it too; the inbox would say so"]
        return self._report(claimed, (notes if (not is_told) else [])) if claimed else None

    @UpdateTodo.handler
    async def update(self, caller: Caller, request: UpdateTodo) -> Todo:
        if all(value in (None, ()) for name, value in vars(request).items() if name not in ("id", "comment")) and (
            not request.comment
        ):
            raise HiveError("nothing was given to change", "give a field, or a comment")
        if caller.agent and caller.agent.read_only and (request.status or request.archived is not None):
            raise HiveError("you are read-only, and cannot take, finish or archive a todo", "leave a comment on it")
        if request.status == "doing":
            await self._claims.fetch()
        todo, comment_id, agent = self.get(request.id), new_id(), caller.agent.name if caller.agent else ""
        if (
            caller.agent
            and caller.agent.is_locked
            and not is_of(todo, await self._repositories.shared_names(caller.project))
        ):
            raise HiveError(f"the todo {todo.id} is another project's", "stay in your own")
        assignee, notes = (None, []) if request.assignee is None else self._assignees.resolve(caller, request.assignee)
        id, waiting = todo.id, self._held_up_by(todo.id)

        def update(draft: Draft) -> str | None:
            self._write(draft, caller, id, title=request.title, body=request.body, assignee=assignee)
            self._arrange(draft, id, request.priority, request.blocked_by, request.not_blocked_by)
            if request.archived is not None:
                draft.append(
                    (TodoArchived if request.archived else TodoUpdated)(id, "archived", request.archived, agent)
                )
            if request.comment:
                draft.append(TodoCommented(id, comment_id, printable(request.comment), agent))
            return self._set_status(draft, caller, id, request.status) if request.status else None

        refusal = await self._writer.append(update)
        result = self._report(id, [*notes, *filter(None, [refusal])])
        if assignee and (holder := result["claimed_by"]) and not request.status:
            result["notes"].append(f"{holder} still holds it; the status open ends that claim")
        result["unblocked"] = [other.id for other in self._freed(waiting)]
        result["notes"] += map(_unblocked, self._freed(waiting))
        return result

    def held_by(self, session: str) -> list[TodoState]:
        """The todos that a session of this device holds, or an agent in it, best first."""
        claimed = (todo for todo in self._board().claimed_on(self._writer.key) if not todo.is_finished)
        held = (
            t for t in claimed if (t.claims[0].author, t.claims[0].event.holder.session) == (self._writer.key, session)
        )
        return sorted(held, key=lambda todo: todo.rank)

    async def complete_held(self, session: str, commit: str = "", checks: tuple[CheckResult, ...] = ()) -> list[str]:
        """Complete the todos of a session whose work has landed. Returns notes."""
        ids = [todo.id for todo in self.held_by(session)]
        waiting = dict.fromkeys(other for id in ids for other in self._held_up_by(id))

        def complete(draft: Draft) -> None:
            for id in ids:
                if commit:
                    draft.append(TodoLanded(id, commit, checks))
                self._claims.complete(draft, id)

        await self._writer.append(complete)
        return [*(f"the todo {id} is done" for id in ids), *map(_unblocked, self._freed(waiting))]

    async def stage_held(self, session: str, stage: HeldStage, reason: str) -> None:
        """Move the todos of a session, and keep their figures."""

        def stage_all(draft: Draft) -> None:
            for todo in self.held_by(session):
                before = todo.staged.event if todo.staged else TodoStaged(todo.id, stage)
                self._claims.stage(draft, replace(before, stage=stage, reason=reason, replaces=()))

        if self.held_by(session):
            await self._writer.append(stage_all)

    def get(self, id: str) -> TodoState:
        if (todo := self._board().todos.get(id.strip().lower())) is None:
            raise HiveError(f"there is no todo {id}", "see `hive todo list`")
        return todo

    async def linkable(self, project: Path, id: str) -> TodoState:
        await self._claims.fetch()
        todo = self.get(id)
        if todo.is_archived or not is_of(todo, await self._repositories.shared_names(project)):
            raise HiveError(f"the todo {id} is archived, or another project's", "see `hive todo list`")
        return todo

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        return self._cycles() + self._left_behind()

    def _left_behind(self) -> list[HiveWarning]:
        board, found = self._board(), []
        present = {member.name.casefold() for member in board.membership.present()}
        for name in sorted({member.name.casefold() for member in board.membership.members.values()} - present):
            todos = (board.todos[id] for id in sorted(board.concerning(b"", [name])))
            if ids := [todo.id for todo in todos if not todo.is_finished and todo.text("assignee").casefold() == name]:
                found.append(
                    HiveWarning(
                        "todo-assignee",
                        f"{name} was removed, and is still assigned {', '.join(ids[:10])}",
                        f"free each with `hive todo update {ids[0]} --assignee nobody`",
                    )
                )
        return found

    def _cycles(self) -> list[HiveWarning]:
        board = self._board()
        groups = {tuple(sorted(group)) for group in set(board.cycles.values())}
        return [
            HiveWarning(
                "todo-cycle",
                f"the todos {', '.join(group[:10])} wait for each other since a merge, so none blocks another",
                f"break that with `hive todo update {group[0]} --not-blocked-by "
                f"{next(id for id in board.todos[group[0]].blockers if id in group)}`",
            )
            for group in sorted(groups)
            if sum(not board.todos[id].is_finished for id in group) > 1
        ]

    def _report(self, id: str, notes: Iterable[str] = ()) -> Todo:
        result = report(self._board(), self.get(id), self._writer.key)
        result["notes"] += notes
        return result

    def _held_up_by(self, id: str) -> list[str]:
        board = self._board()
        return [other.id for other in board.dependents(id) if id in board.waiting_for(other)]

    def _freed(self, ids: Iterable[str]) -> list[TodoState]:
        board = self._board()
        todos = (board.todos[id] for id in ids if id in board.todos)
        return [todo for todo in todos if not todo.is_finished and not board.waiting_for(todo)]

    def _assigned(self, caller: Caller, typed: str, todos: list[TodoState]) -> list[TodoState]:
        """An assignee that is no longer anyone's name is still found."""
        wanted = {typed.casefold()}
        if typed.casefold() == "me":
            wanted = set(map(str.casefold, self._assignees.of(caller)))
        elif all(todo.text("assignee").casefold() not in wanted for todo in todos):
            wanted = {self._assignees.resolve(caller, typed)[0].casefold()}
        return [todo for todo in todos if todo.text("assignee").casefold() in wanted]

    def _write(self, draft: Draft, caller: Caller, id: str, **fields: str | None) -> None:
        for field, text in fields.items():
            if text is not None:
                draft.append(TodoUpdated(id, field, printable(text), caller.agent.name if caller.agent else ""))

    def _set_status(self, draft: Draft, caller: Caller, id: str, status: str) -> str | None:
        """Returns a note, if it did something else instead."""
        todo = self._board().pending(draft, id) or self.get(id)
        if status == "done" and caller.agent and not todo.is_finished and self._claims.is_done_by_landing(draft, todo):
            if not caller.agent.is_unattended:
                self._claims.stage(draft, TodoStaged(id, "needs-you", "its agent says that it is ready to land"))
            return "a session holds it, so it is done when that work has landed; the user sees to that"
        if status == "done":
            self._claims.complete(draft, id, caller.agent.name if caller.agent else "")
            return None
        if status == "open" or todo.is_finished:  # A claim by itself makes it `doing`.
            self._write(draft, caller, id, status="open")
        holder = self._assignees.holder(caller)
        if status == "doing":
            if refusal := self._claims.take(draft, id, holder, self._assignees.spawner(caller, id)):
                raise HiveError(refusal, "take another with `hive todo next`")
        else:
            self._claims.free(draft, todo, holder)
        return None

    def _arrange(
        self, draft: Draft, id: str, priority: int | None, blockers: Iterable[str], lifted: Iterable[str] = ()
    ) -> None:
        if priority is not None:
            draft.append(TodoRanked(id, priority))
        for other in dict.fromkeys(one.strip().lower() for one in lifted):
            if other not in self.get(id).blockers:
                raise HiveError(f"the todo {id} does not wait for {other}", f"see `hive todo show {id}`")
            draft.append(TodoBlocked(id, other, False))
        for other in dict.fromkeys(self.get(one).id for one in blockers):
            if chain := self._board().path(draft, other, id):
                shown = chain if len(chain) <= 10 else [*chain[:5], "...", *chain[-4:]]
                raise HiveError(
                    f"that would make a cycle, in which each waits for the next: {', '.join([id, *shown])}",
                    "leave it out, or first lift another with --not-blocked-by",
                )
            draft.append(TodoBlocked(id, other, True))


def is_of(todo: TodoState, project: Collection[str]) -> bool:
    """`project` holds the names of one repository, or none to stand for all."""
    return not project or not todo.project or todo.project in project


def _unblocked(todo: TodoState) -> str:
    return f"that unblocked {todo.id}: {todo.title}"
