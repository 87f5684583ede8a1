"""An agent's screen, whole, and the keys that answer its prompt."""

import asyncio
import re

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from hived.api.agents import AgentReport
from hived.api.crew import AgentScreen, AnswerAgent, PreviewAgent
from hived.api.errors import HiveError
from hived.base.wording import plain
from hived.tui.daemon import AsyncDaemon
from hived.tui.text import block, line

REFRESH_S = 0.3
_KEYS = {
    "up": "Up",
    "down": "Down",
    "left": "Left",
    "right": "Right",
    "tab": "Tab",
    "space": "Space",
    "enter": "Enter",
    "backspace": "Escape",
}
_ANSWERING = "digits, letters, arrows, enter: answer   backspace: its esc   esc: close"


class AgentPage(ModalScreen[None]):
    def __init__(self, daemon: AsyncDaemon, agent: AgentReport) -> None:
        super().__init__()
        self._daemon = daemon
        self._agent = agent
        self._token: str | None = None
        self._text, self._keys = Static(), Static(classes="keys")
        self._scroll = VerticalScroll(self._text, can_focus=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="page"):
            yield from (Static(line(self._agent["address"], "bold")), self._scroll, self._keys)

    async def on_mount(self) -> None:
        self._scroll.anchor()
        await self._show()
        self.set_interval(REFRESH_S, self._show)

    async def _show(self) -> None:
        try:
            screen = await self._daemon.read(PreviewAgent(agent=self._agent["agent_id"], whole=True))
        except HiveError as error:
            screen = AgentScreen(text=error.sentence(), token=None)
        self._text.update(pane(screen["text"]))
        self._keys.update(_ANSWERING if screen["token"] else "page up, page down: scroll   esc: close")
        self._token = screen["token"]

    async def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        key = _KEYS.get(event.key) or (event.key if re.fullmatch("[0-9a-z]", event.key) else None)
        if event.key == "escape":
            self.dismiss()
        elif event.key in ("pageup", "pagedown"):
            (self._scroll.scroll_page_up if event.key == "pageup" else self._scroll.scroll_page_down)(animate=False)
        elif key and self._token:
            try:
                await self._daemon.do(AnswerAgent(agent=self._agent["agent_id"], key=key, token=self._token))
            except HiveError as error:
                self.notify(plain(error.sentence()), severity="error", markup=False)
            await asyncio.sleep(REFRESH_S / 2)
            await self._show()


def pane(text: str) -> Text:
    """A pane is wider than this screen, so its rules and its padding are shortened."""
    return block(re.sub(r"([─╌ ])\1{40,}", lambda run: run[1] * 40, text))
