"""What front ends do about hooks without a daemon."""

import os
import shlex
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.paths import Home
from hived.clients.agents.hooks import hook_commands, managed_guard
from hived.clients.agents.known import HARNESSES
from hived.clients.settings_file import SettingsFile


def write_managed(system: Path) -> list[str]:
    """Add the hook to each agent's system settings, below a folder that stands for /etc. Returns the files."""
    files: dict[str, SettingsFile] = {}
    for name, harness in HARNESSES.items():
        for addition in harness.hooks.system_additions(system, managed_guard(name, harness.hooks.silence)):
            if not (file := files.setdefault(addition.file, SettingsFile(Path(addition.file)))).holds(addition):
                file.add(addition)
    for path, file in files.items():
        if not file.replace(file.edited(), new_mode=0o644):
            raise HiveError(f"another program is writing {path}", "try again")
    return list(files)


def become_hook(home: Home, program: str) -> None:
    """Turn this process into the hook, for a committed file that can name no path."""
    words = shlex.split(hook_commands(home, program, source="committed").guard)
    os.execv(words[0], words)
