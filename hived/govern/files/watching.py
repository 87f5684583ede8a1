"""Turning any save in a project's `.hive/` into a topic. It is only a cue to read the files again."""

import logging
import threading
from pathlib import Path

import trio

from hived.core.device.device import Device
from hived.core.runtime.changes import Topic

logger = logging.getLogger(__name__)

RECHECK_S = 2.0
STEP_MS = 25
_WATCHED = ("config.toml", "mcp-servers.json", "trust.toml")


async def watch(device: Device) -> None:
    while True:
        folders = _folders(device)
        async with trio.open_nursery() as nursery:
            if folders:
                nursery.start_soon(_watch, list(folders), device)
            while _folders(device) == folders:
                with trio.move_on_after(RECHECK_S):
                    await device.changes.after(device.changes.version([Topic.SETTINGS]), [Topic.SETTINGS])
                await trio.sleep(0.05)
            nursery.cancel_scope.cancel()


def _folders(device: Device) -> dict[Path, int]:
    """The folders to watch, with their inodes: one that was deleted and made again must be watched again."""
    try:
        return {project / ".hive": (project / ".hive").stat().st_ino for project in device.projects()}
    except OSError:
        return {}


async def _watch(folders: list[Path], device: Device) -> None:
    stop, token = threading.Event(), trio.lowlevel.current_trio_token()

    def follow() -> None:
        import watchfiles

        # The default filter would hide a checkout that lies under a folder such as `.venv`.
        for _ in watchfiles.watch(
            *folders,
            watch_filter=lambda _, path: path.endswith(_WATCHED),
            debounce=4 * STEP_MS,
            step=STEP_MS,
            stop_event=stop,
            recursive=False,
        ):
            token.run_sync_soon(device.changes.fire, Topic.SAVES)

    async def stop_when_cancelled() -> None:
        try:
            await trio.sleep_forever()
        finally:
            stop.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stop_when_cancelled)
        try:
            await trio.to_thread.run_sync(follow)
        except Exception as error:
            logger.warning("cannot watch .hive, so saves are noticed only every few seconds: %r", error)
