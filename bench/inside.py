"""The daemon's writer and network, run in this process so that no client stands between them and the clock."""

import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import trio

from bench.measure import Samples
from bench.workload import CHANGES, appending
from hived.base.paths import Folder
from hived.core.core import open_core
from hived.core.log.writer import Writer
from hived.team import feature as team

_changes = itertools.cycle(CHANGES)


class Inside:
    """One or two devices. With two, the second dials the first over loopback."""

    def __init__(self, *folders: Folder) -> None:
        self._folders = folders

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
        writers, samples = [], []
        async with AsyncExitStack() as stack:
            for folder in self._folders:
                writers.append((core := await stack.enter_async_context(open_core(folder))).writer)
                if len(self._folders) > 1:
                    await core.start(team.build(core))
            await work(writers)  # connects, and starts the threads
            for _ in range(times):
                started = time.perf_counter()
                await work(writers)
                samples.append(time.perf_counter() - started)
        return samples
