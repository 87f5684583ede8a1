"""The frame around the views, and the loop that keeps the visible one current."""

import asyncio
from typing import Any

from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import ContentSwitcher, Footer, Static, Tab, Tabs

from hived.api.approvals import ListApprovals
from hived.api.status import GetStatus
from hived.base.wording import plain
from hived.client import DaemonGoneError, HiveError
from hived.client.front import CommandClient
from hived.tui.approvals import ApprovalsView
from hived.tui.bar import GONE, bar
from hived.tui.council import CouncilView
from hived.tui.daemon import AsyncDaemon
from hived.tui.dialogs import TextPage
from hived.tui.log import LogView
from hived.tui.policy import PolicyView
from hived.tui.record import RecordView
from hived.tui.sessions import SessionsView
from hived.tui.team import TeamView
from hived.tui.text import line, sheet
from hived.tui.todos import TodosView
from hived.tui.tools import ToolsView
from hived.tui.usage import UsageView
from hived.tui.view import TableView

VIEWS: tuple[type[TableView[Any]], ...] = (
    SessionsView,
    ToolsView,
    ApprovalsView,
    LogView,
    CouncilView,
    TeamView,
    PolicyView,
    TodosView,
    UsageView,
    RecordView,
)
REST_S = 0.1
_EVERYWHERE = "0-9  go to a view\nj k  move, as do the arrows\ng G  first and last\ntab  scroll the detail\n  q  quit"


class HiveApp(App[None]):
    TITLE = "hive"
    CSS_PATH = "hive.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS = [
        *(Binding(str((n + 1) % 10), f"show('{view.name_in_tabs()}')", show=False) for n, view in enumerate(VIEWS)),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, hive: CommandClient) -> None:
        super().__init__()
        self._daemon = AsyncDaemon(hive)
        self._views: dict[str, TableView[Any]] = {view.name_in_tabs(): view(self._daemon) for view in VIEWS}
        self._tabs = Tabs(*(Tab(f"{n % 10} {name.capitalize()}", id=name) for n, name in enumerate(self._views, 1)))
        self._switcher = ContentSwitcher(*self._views.values(), initial="sessions")
        self._stale = asyncio.Event()
        self._noticed: set[str] = set()
        self.bar = Static(id="bar")

    @property
    def view(self) -> TableView[Any]:
        return self._views[self._switcher.current or ""]

    def compose(self) -> ComposeResult:
        self._tabs.can_focus = False
        yield from (self.bar, self._tabs, self._switcher, Footer(compact=True))

    def on_mount(self) -> None:
        self.run_worker(self._daemon.follow_changes(self._stale.set))
        self.run_worker(
            self._daemon.follow_events(lambda: self._stale.set() if self.view.id in ("log", "usage") else None)
        )
        self.run_worker(self._keep_current())

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        self.action_show(self._tabs.active)

    def action_show(self, name: str) -> None:
        self._tabs.active = self._switcher.current = name
        self.view.list.focus()
        self._stale.set()

    def action_help(self) -> None:
        bindings = [binding for binding in self.view.BINDINGS if isinstance(binding, Binding)]
        keys = "\n".join(f"{self.get_key_display(binding):>3}  {binding.tooltip}" for binding in bindings)
        self.push_screen(TextPage(sheet(self.view.name_in_tabs().capitalize(), keys, _EVERYWHERE)))

    async def _keep_current(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                self.bar.update(bar(status := await self._daemon.read(GetStatus())))
                await self._notice_held_calls(status["approvals"])
                await self.view.reload()
            except DaemonGoneError:
                self.bar.update(GONE)
            except HiveError as error:
                self.view.detail.update(line(error.sentence(), "red"))
            await asyncio.sleep(REST_S)

    async def _notice_held_calls(self, waiting: int) -> None:
        approvals = await self._daemon.read(ListApprovals()) if waiting else []
        held = {one["token"]: one["summary"] for one in approvals if one["item"].startswith("call:")}
        for token in held.keys() - self._noticed if self.view.id != "approvals" else ():
            self.notify(f"{plain(held[token])}. Press 3 to answer.", severity="warning", timeout=15, markup=False)
            self.bell()
        self._noticed = set(held)
