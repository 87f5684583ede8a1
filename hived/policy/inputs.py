"""Reading the input of a tool that hive does not know."""

import functools
import re
from collections.abc import Iterator

from hived.base.rpc import Json
from hived.base.texts import folded
from hived.policy.actions import Action, Fetch, FileUse, ShellLine, Unclear

_PATH_KEY = re.compile(r"\w*(path|file|filename|dir|directory|folder)s?|source|destination|src|dest|target")
_WRITING = re.compile("write|edit|create|delete|remove|move|rename|patch|replace|save|append|insert|copy|upload")
_READING = re.compile("read|view|get|list|search|find|show|open|info|tree|stat|diff|log")
_GUESSED_VALUES = 2000


def guess(tool: str, given: Json) -> list[Action]:
    """Read a tool that hive does not know, by the paths, commands and addresses in its input."""
    actions, name = list[Action](), tool.lower()
    may_write = bool(_WRITING.search(name)) or not _READING.search(name)
    for number, (key, text) in enumerate(texts_in(given)):
        if number == _GUESSED_VALUES:
            return [*actions, Unclear(f"its input has over {_GUESSED_VALUES:,} values")]
        if re.fullmatch("(shell)?(command|cmd)(line|s)?", key):
            actions.append(ShellLine(text))
        elif re.fullmatch(r"(?i)(https?|wss?|ftp)://\S+", text):
            actions += [Fetch(text)] if re.search("(url|uri|href|link|address|endpoint)s?$", key) else []
        elif is_path(key, text):
            actions += [FileUse("read", text), *([FileUse("write", text, is_certain=False)] if may_write else [])]
    return actions


def texts_in(given: Json) -> Iterator[tuple[str, str]]:
    pending: list[tuple[str, object]] = [("", given)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            pending += [(_folded(name), one) for name, one in reversed(value.items())]
        elif isinstance(value, list):
            pending += [(key, one) for one in reversed(value)]


def is_path(key: str, text: str) -> bool:
    return (_is_path_key(key) or text.startswith("file://")) and text != "" and "\n" not in text


_folded = functools.lru_cache(4096)(lambda name: folded(str(name)[:100]))
_is_path_key = functools.lru_cache(4096)(lambda key: bool(_PATH_KEY.fullmatch(key)))
