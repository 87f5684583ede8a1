"""The root of the daemon's one tree of tasks: the writer, the features' supervised work, and the control socket."""

import logging
import os
from collections.abc import Callable

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError, sole_error
from hived.api.status import StopDaemon
from hived.base.paths import Folder
from hived.core.core import Core, open_core
from hived.core.log.salvage import salvage
from hived.core.log.store import DamagedError
from hived.core.runtime.registry import Registry
from hived.daemon.control import ControlSocket
from hived.daemon.features import build_features

logger = logging.getLogger(__name__)

SALVAGES = 3


async def serve(folder: Folder, ready: Callable[[Core], None]) -> None:
    """Run until `hive down`, or until cancelled. On finding the log's database damaged, salvage it and start again."""
    for _ in range(SALVAGES):
        stop = _Stop()
        try:
            await _run(folder, stop, ready)
        except* DamagedError as group:
            stop.on_damage(stop.damage or DamagedError(sole_error(group)))
        if stop.damage is None:
            return
        aside, saved = salvage(folder)
        logger.error("%s; salvaged %d commits, and kept the file as %s", stop.damage.message, saved, aside)
    raise HiveError("the log's database keeps getting damaged", f"check the disk that holds {folder.path}")


class _Stop:
    """The two reasons to stop that come from within."""

    def __init__(self) -> None:
        self.damage: DamagedError | None = None
        self.requested = trio.Event()
        self._token = trio.lowlevel.current_trio_token()

    @StopDaemon.handler
    async def down(self, caller: Caller, request: StopDaemon) -> None:
        self.requested.set()

    def on_damage(self, damage: DamagedError) -> None:
        """May be called from any thread."""
        self.damage = damage
        self._token.run_sync_soon(self.requested.set)


async def _run(folder: Folder, stop: _Stop, ready: Callable[[Core], None]) -> None:
    async with open_core(folder, stop.on_damage) as core, trio.open_nursery() as nursery:
        logger.info("started as pid %d, at position %d", os.getpid(), core.writer.log.position)
        core.device.adopt_path()
        features, identify = build_features(core)
        registry = Registry([stop, *(owner for feature in features for owner in feature.handlers)])
        await core.start(*features)
        # Last, because a client takes this socket to mean that the daemon is ready.
        await nursery.start(ControlSocket(core.sockets, folder, registry, identify).run)
        ready(core)
        await stop.requested.wait()
        nursery.cancel_scope.cancel()
