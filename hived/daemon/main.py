"""`hived`: one daemon for each workspace and `HIVE_HOME`, under a lock."""

import fcntl
import logging
import logging.handlers
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
import trio

from hive_protocol.limits import MIB
from hived.api.errors import HiveError
from hived.core.device.checkout import by_name, locate
from hived.core.device.device import Device
from hived.core.device.paths import Folder, Home
from hived.core.log.log import Log
from hived.core.log.salvage import salvage
from hived.core.log.store import DamagedError
from hived.daemon.daemon import Daemon

logger = logging.getLogger("hived")

LOG_BYTES = 2 * MIB
LOG_FILES = 3
LOCK_WAIT_S = 20
SALVAGES = 3
_CALLERS_OWN = ("TMUX", "TMUX_PANE", "HIVE_AGENT", "HIVE_SESSION", "HIVE_WORKSPACE", "CLAUDECODE")
"""The daemon is the same whoever started it, so it hands none of these on."""


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "start", default=".", metavar="DIR", help="Serve the workspace of this folder.")
@click.option("--workspace", metavar="NAME", help="Serve this workspace, which needs no checkout.")
@click.option("--detach", is_flag=True, hidden=True)
@click.version_option(package_name="hived")
def main(start: str, workspace: str | None, detach: bool) -> None:
    """Run hive's daemon in the foreground, for systemd or launchd."""
    for name in _CALLERS_OWN:
        os.environ.pop(name, None)
    os.umask(os.umask(0) | 0o022)
    try:
        home = Home()
        folder = by_name(home, workspace) if workspace else locate(Path(start), home).folder
        if detach and os.fork():
            os._exit(0)  # whoever started us need not reap us
        os.chdir("/")
        if _take_lock(folder):
            _start_logging(folder, to_stderr=not detach)
            _serve(folder, _release_starter if detach else lambda: None)
        elif not detach:
            raise HiveError("this workspace's daemon is running already", "stop it with `hive down`")
    except HiveError as error:
        sys.exit(f"error: {error.message}\nhint: {error.hint}")
    except (OSError, sqlite3.Error) as error:
        sys.exit(f"error: the daemon cannot run: {error}\nhint: check the free space and permissions of HIVE_HOME")


def _take_lock(folder: Folder) -> bool:
    """False if another daemon is serving. One that is starting or stopping is waited for."""
    descriptor = os.open(folder.daemon_lock, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + LOCK_WAIT_S
    while not folder.is_served():
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise HiveError(
                    "another daemon holds the lock, and does not answer", f"see {folder.daemon_log}"
                ) from None
            time.sleep(0.02)
        else:
            return True
    return False


def _start_logging(folder: Folder, *, to_stderr: bool) -> None:
    logging.raiseExceptions = False  # a full disk must not turn each line into a traceback
    file = logging.handlers.RotatingFileHandler(
        folder.daemon_log, maxBytes=LOG_BYTES, backupCount=LOG_FILES - 1, encoding="utf-8"
    )
    handlers: list[logging.Handler] = [file, logging.StreamHandler()] if to_stderr else [file]
    logging.basicConfig(handlers=handlers, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logger.setLevel(logging.INFO)


def _release_starter() -> None:
    """The command that started us reads our stderr: an error, or its end once we are ready."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stderr.fileno())
    os.close(nowhere)


def _serve(folder: Folder, ready: Callable[[], None]) -> None:
    """Run until told to stop. On finding the database damaged, salvage it and start again."""
    for _ in range(SALVAGES):
        try:
            with Log.open(folder) as log:
                logger.info("started as pid %d, with %d events", os.getpid(), log.replica.graph.events)
                damage = trio.run(Daemon(log, Device(folder)).run, ready)
        except DamagedError as error:
            damage = error
        except (HiveError, OSError, sqlite3.Error):
            raise
        except Exception:
            logger.exception("crashed")
            raise
        if damage is None:
            logger.info("stopped")
            return
        aside, saved = salvage(folder)
        logger.error("%s; salvaged %d commits, and kept the file as %s", damage.message, saved, aside)
    raise HiveError("the log's database keeps getting damaged", f"check the disk that holds {folder.path}")
