"""Starting a daemon on demand."""

import os
import re
import sys
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.paths import Folder, Home, locked


def ensure_daemon(folder: Folder) -> None:
    """However many commands race here, one starts the daemon and the rest wait for it."""
    if folder.is_served():
        return
    import subprocess

    with locked(folder.start_lock):
        if folder.is_served():
            return
        started = subprocess.run(
            [sys.executable, "-P", "-m", "hived.daemon", "--detach", "--workspace", folder.workspace],
            env=os.environ | {"HIVE_HOME": str(folder.home.path), "HIVE_PROCESS": ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            check=False,
        )
        if not folder.is_served():
            said = started.stderr.decode(errors="replace").strip()
            if refusal := re.search(r"^error: (.*)\nhint: (.*)", said, re.MULTILINE):
                raise HiveError(refusal[1], refusal[2])
            last_words = said.rpartition("\n")[2][:300] or "it said nothing"
            raise HiveError(f"the daemon did not start: {last_words}", f"see {folder.daemon_log}")


def start_for_hook() -> None:
    """The hook runs this in a process of its own, with a workspace's folder as the argument."""
    folder = Path(sys.argv[1])
    ensure_daemon(Home(folder.parent.parent).folder(folder.name))
