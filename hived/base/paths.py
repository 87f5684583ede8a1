"""Where things live under `HIVE_HOME`. Every `hive` command imports this, so it imports little."""

import errno
import fcntl
import hashlib
import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hived.api.errors import HiveError

_SOCKET_PATH_BYTES = 100  # macOS allows 103


SOCKET_RECHECK_S = 1.0
"""How often the daemon looks whether a cleaner of temporary folders has deleted its sockets."""


def inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def hive_words() -> list[str]:
    """How another program runs this very hive, whatever its PATH."""
    script = Path(sys.executable).with_name("hive")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "hived.cli"]


def _default_home() -> Path:
    import platformdirs

    return platformdirs.user_data_path("hive")


class Home:
    """One teammate's data on one machine."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("HIVE_HOME") or _default_home()).expanduser().resolve()
        self.hook_script = self.path / "hook.sh"

    def is_default(self) -> bool:
        return self.path == _default_home().resolve()

    def folder(self, workspace: str) -> "Folder":
        return Folder(self, workspace)

    def workspaces(self) -> list["Folder"]:
        folders = (self.folder(path.name) for path in sorted(self.path.glob("workspaces/*")))
        return [folder for folder in folders if folder.is_joined()]

    def recovery_key(self, workspace: str) -> Path:
        return self.path / f"recovery-{workspace[:12]}.key"


class Folder:
    """This device's files for one workspace."""

    def __init__(self, home: Home, workspace: str) -> None:
        self.home = home
        self.workspace = workspace
        self.path = home.path / "workspaces" / workspace
        self.key = self.path / "device.key"
        self.private = self.path / "private.db"
        self.unmigrated_settings = self.path / "settings.json"
        self.database = self.path / "log.db"
        self.snapshot = self.path / "snapshot"
        self.salvaged = self.path / "salvaged.cbor"
        self.calls = home.path / f"calls-{workspace[:12]}.jsonl"
        self.sandboxes = home.path / "sandboxes" / workspace[:12]
        self.daemon_log = self.path / "daemon.log"
        self.daemon_lock = self.path / "daemon.lock"
        self.start_lock = self.path / "start.lock"
        self.record = self.path / "record.db"
        self.unguarded_marker = self.path / "unguarded"
        """A hook that gets no answer blocks its call, unless this file says that the team has no rule for it."""

    @property
    def clones(self) -> Path:
        """Where new clones go."""
        return self.clone_folders()[-1]

    def clone_folders(self) -> list[Path]:
        """A space in a clone's path, as in macOS's "Application Support", breaks a virtual environment's scripts."""
        usual = self.home.path / "sessions" / self.workspace[:12]
        if " " not in str(usual) or " " in str(user := Path.home().resolve()):
            return [usual]
        return [usual, user / ".hive-sessions" / self._short_name()]

    def _short_name(self) -> str:
        return hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]

    def create(self) -> None:
        self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)

    def is_joined(self) -> bool:
        # In this order, because a migration makes the second before it deletes the first.
        return self.unmigrated_settings.exists() or self.private.exists() or self.database.exists()

    def is_served(self) -> bool:
        """Whether a daemon answers."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)  # the queue of a daemon that is suspended fills up
            return probe.connect_ex(str(self.socket())) in (0, errno.EAGAIN)

    def socket(self, suffix: str = "sock") -> Path:
        """A short path in a folder that only this user can enter."""
        name = f"{self._short_name()}.{suffix}"
        folder = self.home.path / "run"
        if len(os.fsencode(folder / name)) > _SOCKET_PATH_BYTES:
            # Not TMPDIR: a shell and an editor may disagree on that, and must find one daemon.
            folder = Path(f"/tmp/hive-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
            raise HiveError(f"{folder} is not a folder of your own", "remove it, or use a shorter HIVE_HOME")
        if found.st_mode & 0o077:
            folder.chmod(0o700)
        return folder / name
