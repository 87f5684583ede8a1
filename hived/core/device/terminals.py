"""The variables of the person's latest terminal in each folder.

The daemon is the same whoever started it: it drops their variables, and takes each caller's from the request.
"""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from hived.api.caller import Caller
from hived.api.environment import VARIABLE_NAME, Environment, Layer, Variables
from hived.core.device.private import Document
from hived.core.device.settings import Settings
from hived.core.runtime.changes import Changes, Topic

DAEMONS_OWN = re.compile(
    r"HOME|USER|LOGNAME|SHELL|PATH|LANG|LC_\w+|TZ|TMPDIR|TMUX_TMPDIR|HIVE_HOME|HIVE_TMUX_SOCKET|XDG_\w+_HOME|PYTHON\w+"
)
"""What a daemon that was started on demand keeps: whose it is, and what it needs to run."""

_OF_ONE_SHELL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|TERM(_PROGRAM\w*|_SESSION_ID)?|TMUX|TMUX_PANE|PYTHONEXECUTABLE"
    r"|HIVE_(AGENT|BRIEF|PROCESS|SESSION|WORKSPACE|PORT|PORT_LAST)|CLAUDECODE|CLAUDE_CODE_(ENTRYPOINT|SESSION_ID|SSE_PORT)"
    r"|CODEX_(SANDBOX\w*|THREAD_ID)|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY)"
)
"""These describe the process that has them, and would mislead any other."""


def portable(variables: Variables) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if re.fullmatch(VARIABLE_NAME, name) and not _OF_ONE_SHELL.fullmatch(name) and "\0" not in value
    }


class _Seen(NamedTuple):
    layer: Layer
    is_terminal: bool


class Terminals:
    def __init__(self, settings: Document[Settings], changes: Changes) -> None:
        self._settings = settings
        self._changes = changes
        self._own = Layer("the environment of hived", portable(os.environ))
        self._by_folder: dict[Path | None, _Seen] = {}
        self._portable = functools.lru_cache(16)(lambda pairs: portable(dict(pairs)))

    async def note(self, folder: Path | None, variables: Variables, *, is_terminal: bool) -> None:
        """A person gave a command. One from a script stands in for a terminal only until there is one."""
        known, kept = self._by_folder.get(folder), self._kept(variables)
        if (known and known.is_terminal and not is_terminal) or (known and known == _seen(kept, is_terminal)):
            return
        self._by_folder.pop(folder, None)
        self._by_folder[folder] = _seen(kept, is_terminal)
        self._changes.fire(Topic.TERMINALS)
        # The PATH alone is saved, so that programs are found after a reboot.
        if is_terminal and (path := kept.get("PATH")):
            async with self._settings.edit() as settings:
                settings.path = path

    @property
    def has_seen_any(self) -> bool:
        return bool(self._by_folder)

    def of(self, *folders: Path | None, own: Layer | None = None) -> Environment:
        """A caller's own variables, over those of the latest terminal in the first of some folders that has had one."""

        def terminal() -> Layer | None:
            return next((self._by_folder[folder].layer for folder in folders if folder in self._by_folder), None)

        daemons = Layer(
            self._own.source, {name: value for name, value in self._own.variables.items() if name != "PATH"}
        )
        layers = [layer for layer in (own, terminal(), daemons) if layer]
        known_path = any("PATH" in layer.variables for layer in layers)
        paths = [self._settings.value.path, "" if known_path else self._own.variables.get("PATH", os.defpath)]
        return Environment(layers, os.pathsep.join(paths), terminal)

    def of_caller(self, caller: Caller) -> Environment:
        return caller.environment or self.of(caller.folder, caller.project)

    def for_project(self, caller: Caller, project: Path) -> Environment:
        """One project's variables do not follow a caller into another."""
        return self.of_caller(caller) if caller.project == project else self.of(project)

    def latest(self, *preferred: Path) -> Environment:
        """The environment for what belongs to no project, such as a notification."""
        return self.of(*preferred, *reversed(self._by_folder))

    def layer(self, source: str, variables: Variables) -> Layer:
        return Layer(source, self._kept(variables))

    def _kept(self, variables: Variables) -> Variables:
        return self._portable(tuple(variables.items()))


def _seen(variables: Variables, is_terminal: bool) -> _Seen:
    return _Seen(
        Layer(f"your latest {'terminal' if is_terminal else 'command'} in this project", variables), is_terminal
    )
