"""The board: this person's inbox, and below it the project's todos, stage by stage."""

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from hived.api.inbox import InboxItem, ListInbox, MarkRead
from hived.api.queue import LandReviewed, RequestChanges, ShowReview
from hived.api.sessions import NewSession
from hived.api.todos import AddTodo, ListTodos, ShowTodo, Todo, UpdateTodo
from hived.base.phrases import todo_state
from hived.base.wording import local_time
from hived.client import HiveError
from hived.tui.reviewing import ReviewPage
from hived.tui.text import cut, line, sheet, state
from hived.tui.view import TableRow, TableView, action, with_notes

SHOWN = 500
_STAGES = ("needs-you", "reviewing", "checking", "working", "queued", "blocked", "done")


class TodoRow(NamedTuple):
    item: InboxItem | None
    todo: str | None


class TodosView(TableView[TodoRow]):
    COLUMNS = ("Todo", "Stage", "Who", "What")
    EMPTY = "No todos, and nothing in your inbox. Press n to add one."
    BINDINGS = [
        Binding("v", "review", "Review", tooltip="read its work, comment on lines, and land it or send it back"),
        Binding("w", "answer", "Answer", tooltip="answer its agent, or ask for changes"),
        Binding("m", "mark_read", "Read", tooltip="mark an item of the inbox as read"),
        Binding("n", "new", "New", tooltip="add a todo"),
        Binding("s", "start", "Start", tooltip="claim it, and start a session on it"),
        Binding("c", "comment", "Comment", tooltip="comment on it; @NAME reaches that inbox"),
        Binding("a", "assign", "Assign", tooltip="assign it to a member, an agent, me or nobody"),
        Binding("d", "done", "Done", tooltip="complete it"),
    ]

    async def fetch(self) -> list[TableRow]:
        items, todos = await self.daemon.read(ListInbox()), await self.daemon.read(ListTodos())
        items = [one for one in items if "command" in one and not one["todo"]] + [
            one for one in items[::-1] if "command" not in one
        ]
        todos.sort(key=lambda todo: _STAGES.index(todo["stage"]))
        return [*map(_item_row, items[:SHOWN]), *map(_todo_row, todos[:SHOWN])]

    async def describe(self, subject: TodoRow) -> Text:
        item, id = subject
        parts = [sheet(f"{item['author']} {item['summary']}", item["text"], item.get("command"))] if item else []
        parts += [_sheet(await self.daemon.read(ShowTodo(id=id)))] if id else []
        return Text("\n\n").join(parts)

    @property
    def _todo(self) -> str:
        if (id := self.subject.todo) is None:
            raise HiveError("select a todo first")
        return id

    @action
    async def action_review(self) -> str | None:
        id = self._todo
        review = await self.daemon.read(ShowReview(todo=id))
        if review is None or (answer := await self.app.push_screen_wait(ReviewPage(review))) is None:
            return None
        if answer.verb == "changes":
            more = await self.ask("Anything else for its agent?" if answer.comments else "What should change?")
            await self.daemon.do(RequestChanges(todo=id, text="\n".join([*answer.comments, more]).strip()))
            return "Its agent has it again."
        await self.confirm(
            "Land this work, and drop your comments?" if answer.comments else "Land this work?", review["title"]
        )
        self.tell(f"Landing {id}...")
        landed = await self.daemon.do(LandReviewed(todo=id))
        return f"Landed as {landed['commit'][:10]}." if landed["commit"] else landed["reason"]

    @action
    async def action_answer(self) -> str:
        await self.daemon.do(RequestChanges(todo=self._todo, text=await self.ask("Tell its agent")))
        return "Its agent has it again."

    @action
    async def action_mark_read(self) -> None:
        if (item := self.subject.item) is None:
            raise HiveError("select an item of the inbox first")
        await self.daemon.do(MarkRead(ids=(item["id"],)))

    @action
    async def action_new(self) -> str:
        added = await self.daemon.do(AddTodo(title=await self.ask("The new todo's title")))
        return f"Added {added['id']}."

    @action
    async def action_start(self) -> str:
        id = self._todo
        name = await self.ask("The new session's name")
        self.tell(f"Cloning for {name}...")
        return with_notes(f"Started {name}. Press 1 to see it.", await self.daemon.do(NewSession(name=name, todo=id)))

    @action
    async def action_comment(self) -> None:
        await self.daemon.do(UpdateTodo(id=self._todo, comment=await self.ask("Your comment")))

    @action
    async def action_assign(self) -> str:
        changed = await self.daemon.do(UpdateTodo(id=self._todo, assignee=await self.ask("A name, me or nobody")))
        return with_notes(f"It is for {changed['assignee'] or 'anyone'}.", changed)

    @action
    async def action_done(self) -> str:
        todo = await self.daemon.read(ShowTodo(id=self._todo))
        await self.confirm("Complete this todo?", todo["title"])
        return with_notes("It is done.", await self.daemon.do(UpdateTodo(id=todo["id"], status="done")))


def _item_row(item: InboxItem) -> TableRow:
    cells = [
        item["todo"],
        line(item["kind"], "bold yellow"),
        cut(item["author"], 16),
        cut(item["text"] or item["summary"], 60),
    ]
    return TableRow(item["id"], cells, TodoRow(item, item["todo"]))


def _todo_row(todo: Todo) -> TableRow:
    cells = [
        todo["id"],
        state(todo["stage"]),
        cut((todo["claimed_by"] or todo["assignee"]).rpartition(" on ")[2], 16),
        cut(todo["title"], 60),
    ]
    return TableRow(todo["id"], cells, TodoRow(None, todo["id"]))


def _sheet(todo: Todo) -> Text:
    handoff = todo["handoff"]
    return sheet(
        todo["title"],
        todo["body"],
        handoff and f"{handoff['author']} handed it off: {handoff['note']}",
        "\n".join(f"{local_time(one['time'])} {one['author']}: {one['text']}" for one in todo["comments"]),
        state=f"{todo_state(todo)}, priority {todo['priority']}",
        reason=todo["reason"],
        assignee=todo["assignee"],
        added_by=todo["author"],
    )
