"""The team's todos."""

import re
from pathlib import Path

from hive_protocol.draft import Draft
from hive_protocol.projections import todos
from hive_protocol.projections.todos import TodoArchived, TodoCommented, TodoCompleted, TodoCreated, TodoUpdated
from hive_protocol.registers import Write
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.todos import AddTodo, Comment, ListTodos, ShowTodo, Todo, UpdateTodo
from hived.core.device.ids import new_id
from hived.core.device.secrets import Secrets
from hived.core.git import attempt, remote_of, without_credentials
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer
from hived.core.wording import printable


class Todos:
    def __init__(self, writer: Writer, secrets: Secrets) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._secrets = secrets

    @AddTodo.handler
    async def add(self, caller: Caller, request: AddTodo) -> Todo:
        id, project = new_id(), await _label(caller.project)

        def add(draft: Draft) -> None:
            draft.append(TodoCreated(id, self._masked(request.title), project))
            for field, value in {"body": request.body, "assignee": request.assignee}.items():
                if value:
                    draft.append(TodoUpdated(id, field, self._masked(value)))

        await self._writer.append(add)
        return self._get(id)

    @ListTodos.handler
    async def list_todos(self, caller: Caller, request: ListTodos) -> list[Todo]:
        state, project = self._replica.state, await _label(caller.project)
        created = (write for (id,) in state.registers(TodoCreated.table) if (write := todos.creation(state, id)))
        comments = todos.comments(state)
        found = [self._report(w, comments) for w in sorted(created, key=lambda write: (write.depth, write.id))]
        return [
            todo
            for todo in found
            if _is_of(todo, project) and (request.everything or not (todo["archived"] or todo["status"] == "done"))
        ]

    @ShowTodo.handler
    async def show(self, caller: Caller, request: ShowTodo) -> Todo:
        return self._get(request.id)

    @UpdateTodo.handler
    async def update(self, caller: Caller, request: UpdateTodo) -> Todo:
        id, archived, comment_id = request.id, request.archived, new_id()
        own_project = await _label(caller.project) if caller.agent and caller.agent.is_locked else ""
        texts = {"title": request.title, "body": request.body, "assignee": request.assignee, "status": request.status}
        if not request.comment and archived is None and all(text is None for text in texts.values()):
            raise HiveError("nothing was given to change", "give a field, or a comment")

        def update(draft: Draft) -> None:
            if not _is_of(todo := self._get(id), own_project):
                raise HiveError(f"the todo {id} is another project's", "stay in your own")
            for field, text in texts.items():
                if text is not None:
                    kind = TodoCompleted if (field, text) == ("status", "done") else TodoUpdated
                    draft.append(kind(todo["id"], field, self._masked(text)))
            if archived is not None:
                draft.append((TodoArchived if archived else TodoUpdated)(todo["id"], "archived", archived))
            if request.comment:
                by = caller.agent.name if caller.agent else ""
                draft.append(TodoCommented(todo["id"], comment_id, self._masked(request.comment), by))

        await self._writer.append(update)
        return self._get(request.id)

    async def linkable(self, project: Path, id: str) -> str:
        todo = self._get(id)
        if todo["archived"] or not _is_of(todo, await _label(project)):
            raise HiveError(f"the todo {id} is archived, or another project's", "see `hive todo list`")
        return todo["id"]

    def _masked(self, text: str) -> str:
        return self._secrets.mask(printable(text))

    def _get(self, id: str) -> Todo:
        if (write := todos.creation(self._replica.state, id.lower())) is None:
            raise HiveError(f"there is no todo {id}", "see `hive todo list`")
        return self._report(write, todos.comments(self._replica.state))

    def _report(self, write: Write[TodoCreated], comments: dict[str, list[Write[TodoCommented]]]) -> Todo:
        id, name_of = write.event.todo, self._replica.membership.name_of
        fields = todos.fields(self._replica.state, id)
        return Todo(
            id=id,
            title=str(fields.get("title", write.event.title)),
            body=str(fields.get("body", "")),
            status=str(fields.get("status", "open")),
            assignee=str(fields.get("assignee", "")),
            archived=fields.get("archived") is True,
            project=write.event.project,
            author=name_of(write.author),
            comments=[
                Comment(
                    author=" on ".join(filter(None, [comment.event.agent, name_of(comment.author)])),
                    time=iso_time(comment.time_ms),
                    text=comment.event.text,
                )
                for comment in comments.get(id, ())
            ],
        )


async def _label(project: Path | None) -> str:
    """The same for each teammate's checkout of a repository, whether they cloned it over ssh or https."""
    if project is None:
        return ""
    url = without_credentials(await remote_of(project) or "")
    hosted = re.fullmatch(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]/?(.+?)(?:\.git)?/?", url)
    if hosted and ":" in url and not url.startswith("file:"):
        return f"{hosted[1]}/{hosted[2]}".lower()
    # A path differs between machines, but the first commit does not.
    return (await attempt(project, "rev-list", "--first-parent", "--max-parents=0", "HEAD") or "")[:12]


def _is_of(todo: Todo, project: str) -> bool:
    return not project or todo["project"] in ("", project)
