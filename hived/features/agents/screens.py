"""Reading a terminal program's screen. Each harness says which marks its own has."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

ScreenState = Literal["dialog", "working", "draft", "empty", "unknown"]

_BOTTOM_LINES = 16
_STYLE = re.compile(r"\x1b\[([\d;:]*)m")
_DIALOG = re.compile(r"esc to (cancel|go back|exit)\W*($|·)|^\W*[\u276f\u203a] \d\. |enter to confirm", re.IGNORECASE)
"""Any program's, since Enter on one that goes unrecognised would approve it."""
_QUESTION = re.compile(r"[(\[]y(es)?/n(o)?[)\]]|\(y\)es|do you want to|press enter to", re.IGNORECASE)


class ScreenMarks(NamedTuple):
    prompt: str
    """The character that its input box starts with."""
    busy: str
    """Words that it shows while it works."""


def read_boxed(styled: Sequence[str], marks: ScreenMarks) -> ScreenState:
    """For a program that draws its input box between two rules. The lines have their escape codes."""
    lines = [pair for pair in zip(map(unstyled, styled), _typed(styled), strict=True) if pair[0].strip()]
    bottom = [text for text, _ in lines[-_BOTTOM_LINES:]]
    if any(map(_DIALOG.search, bottom)):
        return "dialog"
    if any(marks.busy in text for text in bottom[-8:]):
        return "working"
    rules = [number for number, (text, _) in enumerate(lines) if text.startswith("──")]
    box = lines[rules[-2] + 1 : rules[-1]] if len(rules) > 1 and len(lines) - rules[-1] < _BOTTOM_LINES else []
    if not box or not box[0][0].startswith(marks.prompt):
        return "unknown"
    return "draft" if "".join(typed for _, typed in box).strip().lstrip(marks.prompt).strip() else "empty"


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
