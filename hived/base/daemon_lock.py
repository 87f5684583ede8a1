"""The lock that a workspace's one daemon holds. Its file names that daemon's pid."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.paths import Folder

WAIT_S = 20
POLL_S = 0.02


@contextmanager
def serving(folder: Folder) -> Iterator[bool]:
    """Gives False if another daemon is serving. One that is starting or stopping is waited for."""
    # The folder is locked too, since deleting the file would let a second daemon in.
    with _opened(folder.daemon_lock, os.O_CREAT | os.O_RDWR) as file, _opened(folder.path, os.O_RDONLY) as whole:
        wait_until(folder, lambda: folder.is_served() or (_try_lock(file) and _try_lock(whole)))
        if is_ours := not folder.is_served():
            with suppress(OSError):  # a full disk is no reason not to start
                os.pwrite(file, b"%-10d\n" % os.getpid(), 0)
        else:
            fcntl.flock(file, fcntl.LOCK_UN)
        yield is_ours


def is_held(folder: Folder) -> bool:
    with _opened(folder.daemon_lock, os.O_CREAT | os.O_RDWR) as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def wait_until(folder: Folder, condition: Callable[[], bool], limit_s: float = WAIT_S) -> None:
    """Wait for the daemon that holds the lock to bring something about. Raises, with its pid, if it does not."""
    deadline_s = time.monotonic() + limit_s
    while not condition():
        require_not_suspended(folder)
        if time.monotonic() > deadline_s:
            pid = _pid(folder)
            hint = f"see {folder.daemon_log}" + (f", or end it with `kill {pid}`" if pid else "")
            raise HiveError(f"the daemon{f' (pid {pid})' if pid else ''} is running, and does not answer", hint)
        time.sleep(POLL_S)


def require_not_suspended(folder: Folder) -> None:
    import psutil

    with suppress(psutil.Error):
        if (pid := _pid(folder)) and psutil.Process(pid).status() == psutil.STATUS_STOPPED and is_held(folder):
            raise HiveError(
                f"the daemon (pid {pid}) is suspended, as by SIGSTOP or Ctrl-Z",
                f"resume it with `kill -CONT {pid}`; what was sent to it may then still take effect",
            )


def _pid(folder: Folder) -> int | None:
    with suppress(OSError, ValueError):
        return max(int(folder.daemon_lock.read_bytes()), 0)
    return None


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
