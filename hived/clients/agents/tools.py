"""What an agent's tool would do, read from its input."""

import functools
import re
from collections.abc import Callable

from hived.base.rpc import Json
from hived.clients.files import texts
from hived.policy.actions import Action, Fetch, FileUse, Search, ShellLine, Unclear
from hived.policy.inputs import guess
from hived.policy.utilities import patched

ToolReader = Callable[[Json], list[Action]]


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


def _first(given: Json, key: str) -> str:
    return next(iter(texts(given.get(key))), "")


def _required(given: Json, key: str, action: Callable[[str], list[Action]]) -> list[Action]:
    value = given.get(key)
    return action(value) if isinstance(value, str) else guess("", given) or [Unclear(f"its {key} is not text")]
