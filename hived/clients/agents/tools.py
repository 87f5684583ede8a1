"""What an agent's tool would do, read from its input."""

import functools
import re
from collections.abc import Callable, Iterator

from hived.base.rpc import Json
from hived.base.texts import folded
from hived.clients.files import texts
from hived.policy.actions import Action, Fetch, FileUse, Search, ShellLine, Unclear
from hived.policy.utilities import patched

ToolReader = Callable[[Json], list[Action]]

_PATH_KEY = re.compile(r"\w*(path|file|filename|dir|directory|folder)s?|source|destination|src|dest|target")
_WRITING = re.compile("write|edit|create|delete|remove|move|rename|patch|replace|save|append|insert|copy|upload")
_READING = re.compile("read|view|get|list|search|find|show|open|info|tree|stat|diff|log")
_GUESSED_VALUES = 2000


def runs(key: str, folder_key: str = "") -> ToolReader:
    return lambda given: _required(given, key, lambda text: [ShellLine(text, _first(given, folder_key))])


def uses(key: str, *, reads: bool = False, writes: bool = False) -> ToolReader:
    """An edit both writes and reads, since it shows a part of the file."""

    def read(path: str) -> list[Action]:
        return [*([FileUse("write", path)] if writes else []), *([FileUse("read", path)] if reads else [])]

    return lambda given: _required(given, "path" if key not in given else key, read)


reads = functools.partial(uses, reads=True)
writes = functools.partial(uses, writes=True)
edits = functools.partial(uses, reads=True, writes=True)


def fetches(key: str) -> ToolReader:
    return lambda given: _required(given, key, lambda url: [Fetch(url)])


def searches(path_key: str, glob_key: str) -> ToolReader:
    def read(given: Json) -> list[Action]:
        globs = tuple(one for text in texts(given.get(glob_key)) for one in re.findall(r"(?:\{[^}]*\}|[^\s,])+", text))
        return [Search(_first(given, "pattern"), path or ".", globs) for path in texts(given.get(path_key)) or ["."]]

    return read


def patches(given: Json) -> list[Action]:
    return [*patched("\n".join(texts(list(given.values()))))] or [Unclear("its patch names no file")]


def nothing(given: Json) -> list[Action]:
    """This is for a tool that shows only names, or whose input only looks like a path or a command."""
    return []


def guess(tool: str, given: Json) -> list[Action]:
    """Read a tool that hive does not know, by the paths, commands and addresses in its input."""
    actions, name = list[Action](), tool.lower()
    may_write = bool(_WRITING.search(name)) or not _READING.search(name)
    for number, (key, text) in enumerate(_values(given)):
        if number == _GUESSED_VALUES:
            return [*actions, Unclear(f"its input has over {_GUESSED_VALUES:,} values")]
        if re.fullmatch("(shell)?(command|cmd)(line|s)?", key):
            actions.append(ShellLine(text))
        elif re.fullmatch(r"(?i)(https?|wss?|ftp)://\S+", text):
            actions += [Fetch(text)] if re.search("(url|uri|href|link|address|endpoint)s?$", key) else []
        elif (_PATH_KEY.fullmatch(key) or text.startswith("file://")) and text and "\n" not in text:
            actions += [FileUse("read", text), *([FileUse("write", text, is_certain=False)] if may_write else [])]
    return actions


def _values(given: Json) -> Iterator[tuple[str, str]]:
    pending: list[tuple[str, object]] = [("", given)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            pending += [(folded(str(name)), one) for name, one in reversed(value.items())]
        elif isinstance(value, list):
            pending += [(key, one) for one in reversed(value)]


def _first(given: Json, key: str) -> str:
    return next(iter(texts(given.get(key))), "")


def _required(given: Json, key: str, action: Callable[[str], list[Action]]) -> list[Action]:
    value = given.get(key)
    return action(value) if isinstance(value, str) else guess("", given) or [Unclear(f"its {key} is not text")]
