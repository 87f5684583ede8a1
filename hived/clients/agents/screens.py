"""Reading a terminal program's screen. Each harness says which marks its own has."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

ScreenState = Literal["dialog", "working", "draft", "empty", "unknown"]

_BOTTOM_LINES = 16
_STYLE = re.compile(r"\x1b\[([\d;:]*)m")
_KEYS = re.compile(r"esc to (cancel|go back|exit|decline)\W*($|·)|enter to (confirm|select)|esc back", re.IGNORECASE)
_CHOICE = re.compile(r"^\W*[\u276f\u203a] \d\. |^\W+\u276f \S")
_DIALOG = re.compile(f"{_KEYS.pattern}|{_CHOICE.pattern}", re.IGNORECASE)
"""Any program's, since Enter on one that goes unrecognised would approve it."""
_QUESTION = re.compile(r"[(\[]y(es)?/n(o)?[)\]]|\(y\)es|do you want to|press enter to", re.IGNORECASE)


class ScreenMarks(NamedTuple):
    prompt: str
    """The character that its input box starts with."""
    busy: str
    """Words that it shows while it works. Above the box they may be part of a message."""
    spinner: str
    """A regular expression for the line that it shows above the box while it works."""


def read_boxed(styled: Sequence[str], marks: ScreenMarks) -> ScreenState:
    """Read the screen of a program that draws its input box between two rules. The lines have their escape codes."""
    lines = [pair for pair in zip(map(unstyled, styled), _typed(styled), strict=True) if pair[0].strip()]
    texts = [text for text, _ in lines]
    top, end = [0, 0, *(number for number, text in enumerate(texts) if text.startswith("──"))][-2:]
    has_box = end > top + 1 and texts[top].startswith("──") and texts[top + 1].startswith(marks.prompt)
    if not has_box or len(lines) - end >= _BOTTOM_LINES:
        if any(map(_DIALOG.search, texts[-_BOTTOM_LINES:])):
            return "dialog"
        return "working" if any(marks.busy in text for text in texts[-8:]) else "unknown"
    above, box, below = texts[:top][-_BOTTOM_LINES:], texts[top + 1 : end], texts[end:]
    # A dialog may stand above the box, where a message may also say anything. So there it takes both of its marks.
    is_asking = any(map(_KEYS.search, above[-3:] + box)) and any(map(_CHOICE.search, above + box))
    if is_asking or any(map(_DIALOG.search, below)):
        return "dialog"
    if any(marks.busy in text for text in below) or any(re.match(marks.spinner, text) for text in above[-8:]):
        return "working"
    return (
        "draft" if "".join(typed for _, typed in lines[top + 1 : end]).strip().lstrip(marks.prompt).strip() else "empty"
    )


def asks(styled: Sequence[str]) -> bool:
    """Whether any other program seems to wait for a yes or a no."""
    last = next((text for text in map(unstyled, reversed(styled)) if text.strip()), "")
    return bool(_QUESTION.search(last) or _DIALOG.search(last))


def unstyled(line: str) -> str:
    return _STYLE.sub("", line)


def _typed(styled: Sequence[str]) -> list[str]:
    """Each line without its dim text, which is a placeholder, nor a cursor drawn on the start of one."""
    lines, is_dim = [], False
    for line in styled:
        kept, *rest = _STYLE.split(re.sub(r"\x1b\[7m(?:\x1b\[\d+m)*.(?=(\x1b\[[\d;]*m)*\x1b\[(0;)?2m)", "", line))
        kept = "" if is_dim else kept
        for codes, text in zip(rest[::2], rest[1::2], strict=True):
            for code in re.sub(r"[345]8;(5;\d+|2(;\d+){3})", "39", codes).split(";"):
                is_dim = code == "2" or (is_dim and code not in ("", "0", "22"))
            kept += "" if is_dim else text
        lines.append(kept)
    return lines
