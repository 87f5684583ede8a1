"""`hived`: one daemon for each workspace and `HIVE_HOME`, under a lock."""

import errno
import gc
import logging
import logging.handlers
import os
import signal
import sqlite3
import sys
from pathlib import Path

import click
import trio
import zmq

from hive_protocol.limits import MIB
from hived.api.errors import HiveError, out_of_files, sole_error
from hived.base import daemon_lock, open_files
from hived.base.checkout import by_name, locate
from hived.base.paths import Folder, Home
from hived.core.core import Core
from hived.core.device.terminals import DAEMONS_OWN, portable
from hived.daemon.daemon import serve

logger = logging.getLogger("hived")

LOG_BYTES = 2 * MIB
LOG_FILES = 3
SWITCH_S = 0.001
"""A thread that parses a file hands the interpreter back this often, so that it slows no tool call much."""


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "start", default=".", metavar="DIR", help="Serve the workspace of this folder.")
@click.option("--workspace", metavar="NAME", help="Serve this workspace, which needs no checkout.")
@click.option("--detached", is_flag=True, hidden=True)
@click.version_option(package_name="hived")
def main(start: str, workspace: str | None, detached: bool) -> None:
    """Run hive's daemon in the foreground, for systemd or launchd."""
    for name in os.environ.keys() - portable(os.environ).keys():
        del os.environ[name]
    # Whoever runs it in the foreground has chosen its variables. Whoever happens to start it on demand has not.
    for name in [name for name in os.environ if detached and not DAEMONS_OWN.fullmatch(name)]:
        del os.environ[name]
    os.umask(os.umask(0) | 0o022)
    open_files.raise_limit()
    sys.setswitchinterval(SWITCH_S)
    try:
        home = Home()
        folder = by_name(home, workspace) if workspace else locate(Path(start), home).folder
        if socket := os.environ.get("HIVE_TMUX_SOCKET"):
            os.environ["HIVE_TMUX_SOCKET"] = str(Path(socket).absolute())
        os.chdir("/")
        with daemon_lock.serving(folder) as is_ours:
            if is_ours:
                _start_logging(folder, to_stderr=not detached)
                trio.run(_serve_until_signalled, folder, detached)
            elif not detached:
                raise HiveError("this workspace's daemon is running already", "stop it with `hive down`")
    except Exception as error:
        failure = _explain(error)
        sys.exit(f"error: {failure.message}\nhint: {failure.hint}")


async def _serve_until_signalled(folder: Folder, detached: bool) -> None:
    def ready(core: Core) -> None:
        gc.freeze()  # or each full collection walks every module, which stalls calls for 30 ms
        gc.set_threshold(20_000)  # a page of commits is thousands of short-lived maps
        if detached:
            _release_starter()

    async def stop_when_signalled() -> None:
        await anext(signals)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stop_when_signalled)
            await serve(folder, ready)
            nursery.cancel_scope.cancel()
    logger.info("stopped")


def _explain(group: Exception) -> HiveError:
    match error := sole_error(group):
        case HiveError():
            return error
        case OSError(errno=errno.EMFILE) | zmq.ZMQError(errno=errno.EMFILE):
            return out_of_files()
        case OSError() | sqlite3.Error():
            return HiveError(f"the daemon cannot run: {error}", "check the free space and permissions of HIVE_HOME")
    logger.error("crashed", exc_info=group)
    return HiveError(f"the daemon hit a bug: {error!r}", "please report it, with the daemon.log that is in HIVE_HOME")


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
