"""The three things that open over a view: a question, a confirmation and a page to read."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from hived.tui.text import line


class Question(ModalScreen[str | None]):
    BINDINGS = [("escape", "dismiss")]

    def __init__(self, question: str, *, answer: str = "", is_secret: bool = False) -> None:
        super().__init__()
        self._question = question
        self._input = Input(answer, password=is_secret, compact=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(line(self._question, "bold"))
            yield self._input
            yield Static("enter: go on   esc: cancel", classes="keys")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class TextPage(ModalScreen[bool]):
    BINDINGS = [("escape,q,enter,question_mark", "dismiss(False)")]
    KEYS = "esc: close"
    FRAME = "dialog"

    def __init__(self, text: Text) -> None:
        super().__init__()
        self.text = text

    def compose(self) -> ComposeResult:
        with Vertical(classes=self.FRAME):
            yield VerticalScroll(Static(self.text))
            yield Static(self.KEYS, classes="keys")


class Confirmation(TextPage):
    BINDINGS = [("y", "dismiss(True)"), ("n", "dismiss(False)")]
    KEYS = "y: yes   n: no"


class WidePage(TextPage):
    BINDINGS = [("j", "scroll(1)"), ("k", "scroll(-1)"), ("space", "scroll(20)")]
    KEYS = "j k space: scroll   esc: close"
    FRAME = "page"

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
