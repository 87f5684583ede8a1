"""Who can answer a question about a call, going by the process that made it."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from hived.api.environment import is_in_ci
from hived.clients.agents.hooking import Hooks
from hived.govern.enforcing.enforcer import Answerer

_ANCESTORS = 6


def answerer(hooks: Hooks, hook_pid: int) -> Answerer:
    """In doubt the call is held, since some programs run or hang on a question that they cannot show."""
    with suppress(psutil.Error, OSError, SystemError):
        hook = psutil.Process(hook_pid)
        if is_in_ci(hook.environ()):
            return "nobody"
        for process in hook.parents()[:_ANCESTORS] if hooks.headless_flags else ():
            words = process.cmdline()
            if words and Path(words[0]).name not in ("sh", "bash", "zsh", "dash"):
                is_headless = any(word.partition("=")[0] in hooks.headless_flags for word in words[1:])
                return (
                    "prompt"
                    if hooks.client.name in " ".join(words[:3]) and not is_headless and _has_keyboard(process)
                    else "hive"
                )
    return "hive"


def _has_keyboard(process: psutil.Process) -> bool:
    stdin = Path(f"/proc/{process.pid}/fd/0")
    return bool(process.terminal()) and (not stdin.exists() or os.path.realpath(stdin) == process.terminal())
