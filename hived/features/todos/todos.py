"""The team's todos."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from hive_protocol.draft import Draft
from hive_protocol.projections import todos
from hive_protocol.projections.todos import TodoArchived, TodoCommented, TodoCompleted, TodoCreated, TodoUpdated
from hive_protocol.registers import Write
from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.device.ids import new_id
from hived.core.device.secrets import Secrets
from hived.core.git import attempt, remote_of, without_credentials
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer
from hived.core.wording import printable

Title = Annotated[str, Meta(pattern=r"\S", max_length=500)]


class Todos:
    def __init__(self, writer: Writer, secrets: Secrets) -> None:
        self._writer = writer
        self._secrets = secrets

    @command("todo.add", Who.ANYONE, tool="todo_create")
    async def add(self, caller: Caller, *, title: Title, body: str = "", assignee: str = "") -> reports.Todo:
        """Add a todo, which the whole team sees."""
        id, project = new_id(), await _label(caller.project)

        def add(draft: Draft) -> None:
            draft.append(TodoCreated(id, self._masked(title), project))
            for field, value in {"body": body, "assignee": assignee}.items():
                if value:
                    draft.append(TodoUpdated(id, field, self._masked(value)))

        await self._writer.append(add)
        return self._get(id)

    @command("todo.list", Who.ANYONE, tool="todo_list")
    async def list_todos(
        self, caller: Caller, *, everything: Annotated[bool, Meta(description="Done and archived too.")] = False
    ) -> list[reports.Todo]:
        """List this project's todos."""
        state, project = self._writer.replica.state, await _label(caller.project)
        created = (write for (id,) in state.registers(TodoCreated.table) if (write := todos.creation(state, id)))
        comments = todos.comments(state)
        found = [self._report(w, comments) for w in sorted(created, key=lambda write: (write.depth, write.id))]
        return [
            todo
            for todo in found
            if _is_of(todo, project) and (everything or not (todo["archived"] or todo["status"] == "done"))
        ]

    @command("todo.show", Who.ANYONE)
    async def show(self, caller: Caller, *, id: str) -> reports.Todo:
        return self._get(id)

    @command("todo.update", Who.ANYONE, tool="todo_update")
    async def update(
        self,
        caller: Caller,
        *,
        id: str,
        title: Title | None = None,
        body: str | None = None,
        assignee: str | None = None,
        status: Literal["open", "doing", "done"] | None = None,
        comment: str | None = None,
        archived: bool | None = None,
    ) -> reports.Todo:
        """Edit, complete, comment on or archive a todo."""
        todo, comment_id = self._get(id), new_id()
        if caller.agent and caller.agent.is_locked and not _is_of(todo, await _label(caller.project)):
            raise HiveError(f"the todo {id} is another project's", "stay in your own")
        texts = {"title": title, "body": body, "assignee": assignee, "status": status}
        if not comment and archived is None and all(text is None for text in texts.values()):
            raise HiveError("nothing was given to change", "give a field, or a comment")

        def update(draft: Draft) -> None:
            for field, text in texts.items():
                if text is not None:
                    kind = TodoCompleted if (field, text) == ("status", "done") else TodoUpdated
                    draft.append(kind(todo["id"], field, self._masked(text)))
            if archived is not None:
                draft.append((TodoArchived if archived else TodoUpdated)(todo["id"], "archived", archived))
            if comment:
                by = caller.agent.name if caller.agent else ""
                draft.append(TodoCommented(todo["id"], comment_id, self._masked(comment), by))

        await self._writer.append(update)
        return self._get(id)

    async def linkable(self, project: Path, id: str) -> str:
        todo = self._get(id)
        if todo["archived"] or not _is_of(todo, await _label(project)):
            raise HiveError(f"the todo {id} is archived, or another project's", "see `hive todo list`")
        return todo["id"]

    def _masked(self, text: str) -> str:
        return self._secrets.mask(printable(text))

    def _get(self, id: str) -> reports.Todo:
        if (write := todos.creation(self._writer.replica.state, id.lower())) is None:
            raise HiveError(f"there is no todo {id}", "see `hive todo list`")
        return self._report(write, todos.comments(self._writer.replica.state))

    def _report(self, write: Write[TodoCreated], comments: dict[str, list[Write[TodoCommented]]]) -> reports.Todo:
        id, name_of = write.event.todo, self._writer.replica.membership.name_of
        fields = todos.fields(self._writer.replica.state, id)
        return reports.Todo(
            id=id,
            title=str(fields.get("title", write.event.title)),
            body=str(fields.get("body", "")),
            status=str(fields.get("status", "open")),
            assignee=str(fields.get("assignee", "")),
            archived=fields.get("archived") is True,
            project=write.event.project,
            author=name_of(write.author),
            comments=[
                reports.Comment(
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


def _is_of(todo: reports.Todo, project: str) -> bool:
    return not project or todo["project"] in ("", project)
