"""The page on which a person reads a todo's work, puts comments on lines, and lands it or sends it back."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from hived.api.queue import WorkReview
from hived.base.wording import colour_in_diff
from hived.tui.dialogs import Question
from hived.tui.text import line

LINES = 5000


class ReviewAnswer(NamedTuple):
    verb: Literal["land", "changes"]
    comments: list[str]


def placed_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line of a diff, with the file and the line that it stands at."""
    file, number, is_in_hunk = "", 0, False
    for text in diff.split("\n"):
        if text.startswith("diff --git "):
            file, is_in_hunk = text.rpartition(" b/")[2], False
        elif hunk := re.match(r"@@ \S+ \+(\d+)", text):
            number, is_in_hunk = int(hunk[1]), True
        yield text, f"{file}:{number}" if is_in_hunk else file
        number += text.startswith((" ", "+"))


class ReviewPage(ModalScreen[ReviewAnswer | None]):
    BINDINGS = [
        ("escape,q", "dismiss"),
        ("j", "move(1)"),
        ("k", "move(-1)"),
        ("c", "comment"),
        ("l", "answer('land')"),
        ("w", "answer('changes')"),
    ]

    def __init__(self, review: WorkReview) -> None:
        super().__init__()
        checks = (f"`{check['command']}` passed" for check in review["checks"])
        said = [review["reason"], *checks, *review["detail"].splitlines(), *review["reply"].splitlines()]
        said += ["This is only what is new since you last saw it."] if review["only_new"] else []
        diff = list(placed_lines(review["diff"]))
        rest = [(f"`hive review {review['todo']}` shows the rest.", "")] if diff[LINES:] else []
        self._title = f"{review['todo']}  {review['title']}"
        self._lines = [*((f"> {text}", "") for text in said), *diff[:LINES], *rest]
        self._comments: dict[int, str] = {}
        self._list = OptionList(*map(self._shown, range(len(self._lines))), compact=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="page"):
            yield Static(line(self._title, "bold"))
            yield self._list
            yield Static("j k: move   c: comment on this line   w: send back   l: land   esc: close", classes="keys")

    def _shown(self, at: int) -> Text:
        text = self._lines[at][0]
        parts = [line(text.expandtabs() or " ", colour_in_diff(text) or "")]
        return Text("\n").join(
            parts + ([line(f"  ^ {self._comments[at]}", "bold yellow")] if self._comments.get(at) else [])
        )

    def action_move(self, by: int) -> None:
        self._list.highlighted = min(max((self._list.highlighted or 0) + by, 0), len(self._lines) - 1)

    def action_comment(self) -> None:
        at = self._list.highlighted or 0

        def keep(text: str | None) -> None:
            if text is not None:
                self._comments[at] = text
                self._list.replace_option_prompt_at_index(at, self._shown(at))

        self.app.push_screen(
            Question(f"Your comment on {self._lines[at][1] or 'this'}", answer=self._comments.get(at, "")), keep
        )

    def action_answer(self, verb: Literal["land", "changes"]) -> None:
        comments = [
            f"{self._lines[at][1]}, at `{self._lines[at][0][1:].strip()}`: {text}" if self._lines[at][1] else text
            for at, text in sorted(self._comments.items())
            if text
        ]
        self.dismiss(ReviewAnswer(verb, comments))
