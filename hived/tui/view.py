"""What all views are: a list that the daemon fills, the detail of its current row, and keys that act on that."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.widgets import DataTable, Static

from hived.api.command import Outcome
from hived.api.sessions import SessionReport
from hived.api.todos import Todo
from hived.client import ConfirmationError, HiveError
from hived.tui.daemon import AsyncDaemon
from hived.tui.dialogs import Confirmation, Question
from hived.tui.text import block, line, sheet

T = TypeVar("T")
V = TypeVar("V", bound="TableView[Any]")
R = TypeVar("R")
P = ParamSpec("P")


class TableRow(NamedTuple):
    key: str
    cells: Sequence[object]
    subject: Any


class _DeclinedError(Exception):
    """The user backed out of a dialog."""


def action(method: Callable[Concatenate[V, P], Awaitable[str | None]]) -> Callable[Concatenate[V, P], None]:
    """Run a key's work in the background. What it returns, or the daemon's refusal, is shown as a notice."""

    def start(view: V, /, *args: P.args, **kwargs: P.kwargs) -> None:
        async def run() -> None:
            try:
                if said := await method(view, *args, **kwargs):
                    view.tell(said)
            except HiveError as error:
                view.notify(block(error.sentence()).plain, severity="error", timeout=12, markup=False)
            except _DeclinedError:
                pass

        view.run_worker(run())

    functools.update_wrapper(start, method)
    return start


class _List(DataTable[Text]):
    BINDINGS = [("j", "cursor_down"), ("k", "cursor_up"), ("g", "scroll_top"), ("G", "scroll_bottom")]


class TableView(Container, Generic[T]):
    COLUMNS: ClassVar[tuple[str, ...]]
    EMPTY: ClassVar[str]
    """What to do first."""

    def __init__(self, daemon: AsyncDaemon) -> None:
        super().__init__(id=self.name_in_tabs())
        self.daemon = daemon
        self.rows: list[TableRow] = []
        self.list = _List(cursor_type="row", cursor_foreground_priority="renderable")
        self.detail = Static()
        self.detail_pane = VerticalScroll(self.detail)
        """An answer can arrive while the UI quits, when no query would find this any more."""

    @classmethod
    def name_in_tabs(cls) -> str:
        return cls.__name__.removesuffix("View").lower()

    async def fetch(self) -> list[TableRow]:
        raise NotImplementedError

    async def describe(self, subject: T) -> Text:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.detail_pane

    @property
    def current(self) -> TableRow | None:
        return self.rows[self.list.cursor_row] if self.list.cursor_row < len(self.rows) else None

    @property
    def subject(self) -> T:
        if self.current is None:
            raise HiveError("nothing is selected")
        subject: T = self.current.subject
        return subject

    async def reload(self) -> None:
        rows, before, current = await self.fetch(), self.rows, self.current
        if not self.list.is_attached:
            return
        self.rows, keys = rows, [row.key for row in rows]
        if [row[:2] for row in rows] != [row[:2] for row in before]:
            place = keys.index(current.key) if current and current.key in keys else self.list.cursor_row
            scrolled = self.list.scroll_y
            cells = [[cell if isinstance(cell, Text) else line(cell) for cell in row.cells] for row in rows]
            self.list.clear(columns=True)
            for number, title in enumerate(self.COLUMNS):  # the table would first draw them as wide as their titles
                widths = (row[number].cell_len for row in cells if number < len(row))
                self.list.add_column(title, width=max([len(title), *widths]))
            self.list.add_rows(cells)
            self.list.scroll_y = self.list.scroll_target_y = scrolled
            self.list.move_cursor(row=place)
        self.set_class(not rows, "empty")
        await self.show_detail()

    async def show_detail(self) -> None:
        current = self.current
        try:
            text = await self.describe(current.subject) if current else Text(self.EMPTY)
        except HiveError as error:
            text = line(error.sentence(), "red")
        if current is self.current:
            self.detail.update(text)

    def on_data_table_row_highlighted(self) -> None:
        if self.display:
            work: Any = self.show_detail
            self.run_worker(work, group="detail", exclusive=True)

    def tell(self, text: str) -> None:
        self.notify(block(text).plain, markup=False)

    async def ask(self, question: str, **options: Any) -> str:
        if (answer := await self.app.push_screen_wait(Question(question, **options))) is None:
            raise _DeclinedError
        return answer

    async def confirm(self, question: str, detail: str = "") -> None:
        if not await self.app.push_screen_wait(Confirmation(sheet(question, block(detail, is_diff=True)))):
            raise _DeclinedError

    async def confirmed(self, attempt: Callable[[bool], Awaitable[R]]) -> R:
        """Try, and if the daemon wants confirmation, show its preview, ask, and try again."""
        try:
            return await attempt(False)
        except ConfirmationError as error:
            await self.confirm(error.message, error.preview)
        return await attempt(True)


def with_notes(done: str, outcome: Outcome | SessionReport | Todo) -> str:
    return "\n".join([done, *outcome["notes"]])
