"""The commands by which a harness calls `hived/hook.py`, and the two files in `HIVE_HOME` that they use.

A command names no installation of hive: the script does, and each daemon writes that anew. So the commands outlive
an upgrade, and so does the trust that a person has given them.
"""

import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from hived import hook
from hived.base.atomic import write_atomically
from hived.base.paths import Folder
from hived.base.rpc import Json, as_object
from hived.clients.agents.harness import HookCommands

_GUARD = f'(. "$0/hook.sh") || test ! -e "$0/guarded" || {{ echo "{hook.UNANSWERED}" >&2; exit 2; }}'
_REPORT = '(. "$0/hook.sh") >/dev/null 2>&1; true'
_PORTABLE = "! command -v hive >/dev/null || hive agent hook --guard "


def hook_commands(folder: Folder, harness: str, project: Path) -> HookCommands:
    return HookCommands(
        *(shlex.join(["sh", "-c", line, str(folder.path), harness, str(project)]) for line in (_GUARD, _REPORT))
    )


def portable_guard(harness: str) -> str:
    """The hook for a file that git tracks. It starts the whole command line, and so is slower."""
    return shlex.join(["sh", "-c", _PORTABLE + harness])


def write_script(folder: Folder) -> None:
    """Blocks."""
    words = [sys.executable, "-I", "-S", hook.__file__, str(folder.socket("hook")), str(folder.guard_marker)]
    script = os.fsencode(f'exec {shlex.join(words)} "$@"\n')
    if not folder.hook_script.exists() or folder.hook_script.read_bytes() != script:
        write_atomically(folder.hook_script, script)


def guard_groups(settings: Json) -> list[Json]:
    groups = as_object(settings.get("hooks")).get("PreToolUse")
    return list(map(as_object, groups)) if isinstance(groups, list) else []


def is_hives(group: object) -> bool:
    """Whether a group of hooks holds just hive's guard. A checkout can hold anything, so all of it is compared."""
    with suppress(ValueError, TypeError, AttributeError):
        ((shell, flag, line, *places),) = (
            shlex.split(one.get("command") or "") for one in as_object(group).get("hooks", ())
        )
        is_portable = re.fullmatch(re.escape(_PORTABLE) + r"\w+", line)
        is_here = line == _GUARD and places and _is_workspace(Path(places[0]))
        return [shell, flag] == ["sh", "-c"] and bool(is_portable or is_here)
    return False


def _is_workspace(path: Path) -> bool:
    """Git does not record that a folder is private, so no checkout can bring one."""
    return path.is_absolute() and (path / "device.key").exists() and not path.stat().st_mode & 0o077
