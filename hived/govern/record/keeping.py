"""What the record keeps of a call: enough to judge it again, and no secret or file's content."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from hived.base.wording import printable
from hived.policy.actions import Action, Fetch, FileUse, Search, ShellLine, ToolUse, Unclear

TEXT_CHARACTERS = 16_000
_VALUE_CHARACTERS = 400
_ITEMS = 50
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (ShellLine, Search, FileUse, Fetch, ToolUse, Unclear)}
_CONTENT_KEY = re.compile(r"(?i).*(contents?|text|body|edits|patch|diff|data|blob)|(new|old).*")
_SECRET_KEY = re.compile(r"(?i).*(token|secret|password|passwd|api_?key|authorization)")
_WRITTEN_DOCUMENT = re.compile(
    r"""^((?=[^\n]{0,500}\b(?:cat\b[^\n|]{0,500}>|tee\b|apply_?patch\b|git apply\b|patch\b))"""
    r"""[^\n]{0,500}?<<-?[ \t]*['"\\]?([\w.-]+)[^\n]*\n)(.*?)(^\t*\2$|\Z)""",
    re.MULTILINE | re.DOTALL,
)

Mask = Callable[[str], str]


def kept(actions: Sequence[Action], mask: Mask) -> tuple[str, bytes]:
    """A call in words, and its actions as they are stored."""
    safe = [_kept(action, mask) for action in actions[:_ITEMS]]
    return "; ".join(map(words_for, safe)), msgspec.json.encode([(type(one).__name__, *one) for one in safe])


def restored(stored: bytes) -> list[Action]:
    rows = msgspec.json.decode(stored)
    return [_KINDS[kind](*(tuple(one) if isinstance(one, list) else one for one in fields)) for kind, *fields in rows]


def risks_as_text(found: Mapping[str, bool]) -> str:
    """Only the risks that depend on the checkout's state are kept, since the others can be found again."""
    return " ".join(
        f"{'+' if found[risk] else '-'}{risk}" for risk in ("loses-work", "deletes-outside") if risk in found
    )


def risks_in(text: str | None) -> dict[str, bool]:
    return {word[1:]: word[0] == "+" for word in (text or "").split()}


def words_for(action: Action) -> str:
    match action:
        case ShellLine():
            return action.text
        case FileUse():
            return f"{action.verb} {action.path}"
        case Search():
            return " ".join(["search", action.path, *action.globs, "for", action.pattern])
        case Fetch():
            return f"fetch {action.url}"
        case ToolUse():
            return f"{action.server} {action.tool} {json.dumps(action.arguments, ensure_ascii=False)}"
    return f"something that hive cannot tell, as {action.why}"


def _kept(action: Action, mask: Mask) -> Action:
    def text(value: str) -> str:
        return mask(printable(value[:TEXT_CHARACTERS]))

    if isinstance(action, ToolUse):
        hints = {
            name: True for name in ("readOnlyHint", "destructiveHint") if (action.annotations or {}).get(name) is True
        }
        return ToolUse(text(action.server), text(action.tool), hints, _value("", action.arguments, text))
    if isinstance(action, ShellLine) and "<<" in action.text:
        action = action._replace(text=_WRITTEN_DOCUMENT.sub(_without_content, action.text[: 1 << 20]))
    fields = (
        text(one) if isinstance(one, str) else tuple(text(str(glob)) for glob in one) if isinstance(one, tuple) else one
        for one in action
    )
    result: Action = _KINDS[type(action).__name__](*fields)
    return result


def _without_content(document: re.Match[str]) -> str:
    """The names of a patch's files stay."""
    return document[1] + "".join(re.findall(r"^\*\*\* .*\n", document[3], re.MULTILINE) or ["...\n"]) + document[4]


def _value(key: str, value: Any, mask: Mask, depth: int = 0) -> Any:
    if (
        depth > 8
        or (value and _CONTENT_KEY.fullmatch(key[:64]))
        or (isinstance(value, str) and len(value) > _VALUE_CHARACTERS)
    ):
        return "..."
    if isinstance(value, str):
        return "${SECRET}" if _SECRET_KEY.fullmatch(key[:64]) else mask(value)
    if isinstance(value, dict):
        return {mask(name): _value(name, one, mask, depth + 1) for name, one in list(value.items())[:_ITEMS]}
    return [_value(key, one, mask, depth + 1) for one in value[:_ITEMS]] if isinstance(value, list) else value
