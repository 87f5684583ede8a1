"""The daemon's writer and network, run in this process so that no client stands between them and the clock."""

import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager

import trio
import zmq

from bench.measure import Samples
from bench.workload import CHANGES, appending
from hived.core.device.device import Device
from hived.core.device.paths import Folder
from hived.core.log.log import Log
from hived.core.log.writer import Writer
from hived.core.net.network import Network
from hived.features.team.peers import Peers
from hived.features.team.tickets import Tickets

_changes = itertools.cycle(CHANGES)


class Inside:
    """One or two devices. With two, the second dials the first over loopback."""

    def __init__(self, logs: list[tuple[Log, Device]]) -> None:
        self._logs = logs

    def appends(self, times: int) -> Samples:
        async def work(writers: list[Writer]) -> None:
            await writers[0].append(appending(_changes, 1))

        return trio.run(self._time, work, times)

    def concurrent_appends(self, tasks: int, each: int) -> Samples:
        async def one(writer: Writer) -> None:
            for _ in range(each):
                await writer.append(appending(_changes, 1))

        async def work(writers: list[Writer]) -> None:
            async with trio.open_nursery() as nursery:
                for _ in range(tasks):
                    nursery.start_soon(one, writers[0])

        return [seconds / (tasks * each) for seconds in trio.run(self._time, work, 1)]

    def appends_reaching_the_peer(self, times: int) -> Samples:
        async def work(writers: list[Writer]) -> None:
            position = writers[1].log.position
            await writers[0].append(appending(_changes, 1))
            await writers[1].changed(position)

        return trio.run(self._time, work, times)

    async def _time(self, work: Callable[[list[Writer]], Awaitable[None]], times: int) -> Samples:
        writers, samples = [Writer(log, device) for log, device in self._logs], []
        with ExitStack() as stack:
            async with trio.open_nursery() as nursery:
                for writer, (_, device) in zip(writers, self._logs, strict=True):
                    nursery.start_soon(writer.run)
                    if len(writers) > 1:
                        network = Network(stack.enter_context(zmq.Context()), writer, device, Tickets(writer, device))
                        await nursery.start(network.run)
                        await nursery.start(Peers(network, device).run)
                await work(writers)  # connects, and starts the threads
                for _ in range(times):
                    started = time.perf_counter()
                    await work(writers)
                    samples.append(time.perf_counter() - started)
                nursery.cancel_scope.cancel()
        return samples


@contextmanager
def inside(*folders: Folder) -> Iterator[Inside]:
    with ExitStack() as stack:
        yield Inside([(stack.enter_context(Log.open(folder)), Device(folder)) for folder in folders])
