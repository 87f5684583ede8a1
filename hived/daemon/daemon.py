"""The root of the daemon's one tree of tasks."""

import gc
import logging
import signal
from collections.abc import Awaitable, Callable, Sequence

import trio
import zmq

from hive_protocol.commit import Class, Commit
from hived.commands import Caller, command
from hived.core.device.device import Device
from hived.core.log.log import Log
from hived.core.log.store import DamagedError
from hived.core.log.writer import Writer
from hived.core.net.sockets import Context
from hived.daemon.features import Features

logger = logging.getLogger(__name__)


class Daemon:
    def __init__(self, log: Log, device: Device) -> None:
        self._log = log
        self._device = device
        self._stopping = trio.Event()
        self._damage: DamagedError | None = None

    async def run(self, ready: Callable[[], None]) -> DamagedError | None:
        """Until told to stop, or until the database shows damage, which is returned."""
        self._token = trio.lowlevel.current_trio_token()
        self._log.store.on_damage = self._on_damage
        self._device.adopt_path()
        context: Context = zmq.Context()
        try:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
                async with trio.open_nursery() as base:
                    writer = Writer(self._log, self._device)
                    writer.listeners.append(self._on_commits)
                    base.start_soon(writer.run)
                    base.start_soon(self._stop_on, signals.__anext__)
                    # The features stop first, so that the writer outlives whatever may still append.
                    async with trio.open_nursery() as nursery:
                        features = Features(nursery, context, writer, self._device)
                        features.registry.add(self)
                        await features.start(self._on_damage)
                        gc.freeze()  # or each full collection walks every module, which stalls calls for 30 ms
                        gc.set_threshold(20_000)  # a page of commits is thousands of short-lived maps
                        ready()
                        await self._stopping.wait()
                        nursery.cancel_scope.cancel()
                    base.cancel_scope.cancel()
        except* DamagedError:
            logger.error("stopping, because the database is damaged")
        finally:
            context.destroy()
        return self._damage

    def _on_commits(self, commits: Sequence[Commit], source: object) -> None:
        if any(c.header.class_ is not Class.ACTIVITY or b"agent.changed" in (c.packed.body or b"") for c in commits):
            self._device.pulse.fire()

    @command("down")
    async def down(self, caller: Caller) -> None:
        self._stopping.set()

    async def _stop_on(self, signalled: Callable[[], Awaitable[object]]) -> None:
        await signalled()
        self._stopping.set()

    def _on_damage(self, damage: DamagedError) -> None:
        """May be called from the thread that writes."""
        self._damage = damage
        self._token.run_sync_soon(self._stopping.set)
