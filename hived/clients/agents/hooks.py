"""The commands by which an agent's program calls `hived/hook.py`, and the files in `HIVE_HOME` that they use.

A command names no installation of hive: the script does, and each daemon writes that anew. So the commands outlive
an upgrade, and so does the trust that a person has given them. They take no variable from a project's settings.
"""

import os
import shlex
import sys
from pathlib import Path

from hived import hook
from hived.base.atomic import write_atomically
from hived.base.paths import Folder, Home
from hived.base.rpc import as_object
from hived.clients.agents.harness import HookCommands

_GUARD = (
    f'(. "$0/hook.sh"); case $? in {hook.ANSWERED}) exit 0;; {hook.BLOCKED}) exit 2;; esac; '
    'test -e "$0/off" && printf %s "$2" && exit 0; '
    'echo "hive cannot run, so this is blocked. The user can run: hive up. '
    'If they have uninstalled hive, this frees their agents: mkdir -p \\"$0/off\\"" >&2; exit 2'
)
_REPORT = '(. "$0/hook.sh") >/dev/null 2>&1; true'
_FIND_HOME = (
    'for home in "$HOME/Library/Application Support/hive" "$HIVE_HOME" "$XDG_DATA_HOME/hive" '
    '"$HOME/.local/share/hive"; '
    'do test -e "$HOME/.local/share/hive/hook.sh" || test ! -e "$home/hook.sh" || break; done; '
    'exec /bin/sh -c "$0" "$home" "$@"'
)
_OF_RELEASE_2 = ('(. "$0/hook.sh") || test ! -e "$0/guarded"', "hive agent hook --guard")


def hook_commands(home: Home, program: str, silence: str = "", source: str = "user") -> HookCommands:
    """`silence` is what the program must be told when hive has nothing to say."""
    guard = ["/bin/sh", "-c", _GUARD, str(home.path), program, silence, source]
    return HookCommands(
        shlex.join(guard), shlex.join(["/bin/sh", "-c", _REPORT, str(home.path), program, "", "report"])
    )


def managed_guard(program: str, silence: str) -> str:
    """The command for the system's settings, which finds each user's own `HIVE_HOME`."""
    return shlex.join(["/bin/sh", "-c", _FIND_HOME, _GUARD, program, silence, "managed"])


def is_hives(group: object) -> bool:
    """Whether a group of hooks seems to hold just hive's guard. Nothing is trusted for that reason."""
    hooks = as_object(group).get("hooks")
    command = str(as_object(hooks[0]).get("command")) if isinstance(hooks, list) and len(hooks) == 1 else ""
    return any(mark in command for mark in (_GUARD[:40], *_OF_RELEASE_2))


def write_hook_files(folder: Folder, *, is_guarding: bool) -> None:
    """Blocks. Write whichever of the hook's files is missing or wrong."""
    home = folder.home
    if is_guarding:
        folder.unguarded_marker.unlink(missing_ok=True)
    else:
        _keep(folder.unguarded_marker, "")
    places = [str(path) for one in home.workspaces() for path in (one.path, one.socket("hook"))]
    start = shlex.join([sys.executable, "-I", "-S", hook.__file__, str(Path.home())])
    _keep(home.hook_script, f'exec {start} "$@" {shlex.join(places)}\n')
    if (home.path / "off").is_dir():
        (home.path / "off").rmdir()
    # The hooks that release 2 put into projects use these two files, until `hive setup` takes those hooks out.
    if (folder.path / "hook.sh").exists() or (folder.path / "guarded").exists():
        _keep(folder.path / "guarded", "")
        _keep(folder.path / "hook.sh", f'exec /bin/sh -c {shlex.join([_GUARD, str(home.path)])} "$1" "" project\n')


def _keep(path: Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != os.fsencode(text):
        write_atomically(path, os.fsencode(text))
