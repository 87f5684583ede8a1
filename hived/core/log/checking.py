"""Checking many commits at once.

Signatures are most of the work, so other processes take those while this one reads the rest. Threads would gain little,
since each signature would wait for the GIL. The workers start with a long history, and end soon after it.
"""

import logging
import math
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import trio

from hive_protocol import limits
from hive_protocol.commit import Commit, Packed, try_unpack
from hive_protocol.errors import MalformedError
from hived.api.errors import HiveError
from hived.base.processes import Processes
from hived.core.log import signature_worker
from hived.core.runtime.pacing import paced

T = TypeVar("T")
logger = logging.getLogger(__name__)

WORKERS = min(os.cpu_count() or 1, 3)
"""More would wait for this process."""
MANY_COMMITS = 256
LINGER_S = 2.0
PATIENCE_S = 10.0

Checked = Commit | MalformedError
_Job = tuple[Sequence[Packed], trio.MemorySendChannel[bytes]]


class CommitChecker:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._submit, self._jobs = trio.open_memory_channel[_Job](math.inf)

    async def check(self, packed: Sequence[Packed]) -> list[Checked]:
        """Each commit or what is wrong with it, in order."""
        if len(packed) < MANY_COMMITS:
            return await paced(map(try_unpack, packed))
        reply, verdicts = trio.open_memory_channel[bytes](1)
        await self._submit.send((packed, reply))
        unsigned = await paced(try_unpack(one, check_signature=False) for one in packed)
        # Whatever no worker vouches for is checked here in full.
        signed = await verdicts.receive()
        return await paced(
            commit if is_signed else try_unpack(one)
            for one, commit, is_signed in zip(packed, unsigned, signed, strict=True)
        )

    async def run(self) -> None:
        while True:
            job: _Job | None = await self._jobs.receive()
            try:
                async with AsyncExitStack() as stack:
                    workers = [await stack.enter_async_context(self._worker()) for _ in range(WORKERS)]
                    while job:
                        with trio.fail_after(PATIENCE_S):
                            job[1].send_nowait(await _verdicts(workers, job[0]))
                        job = None
                        with trio.move_on_after(LINGER_S):
                            job = await self._jobs.receive()
            except (HiveError, OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
                logger.warning("a process that checks signatures failed: %r", error)
            finally:
                if job:
                    job[1].send_nowait(bytes(len(job[0])))

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[trio.SocketStream]:
        """Start a worker on a socket, which unlike a pipe takes its share of a page at once."""
        words = [sys.executable, "-P", "-m", signature_worker.__name__]
        ours, theirs = trio.socket.socketpair()
        with ours, theirs:
            os.set_blocking(theirs.fileno(), True)
            async with self._processes.spawn(words, Path("/"), os.environ, stdin=theirs, stdout=theirs):
                theirs.close()
                yield trio.SocketStream(ours)


async def _verdicts(workers: Sequence[trio.SocketStream], packed: Sequence[Packed]) -> bytes:
    size, verdicts = math.ceil(len(packed) / len(workers)), b""
    shares = [packed[number * size :][:size] for number in range(len(workers))]
    for worker, share in zip(workers, shares, strict=True):
        message = msgspec.msgpack.encode([Packed(one.header, one.signature, None) for one in share])
        await worker.send_all(len(message).to_bytes(signature_worker.LENGTH_BYTES) + message)
    for worker, share in zip(workers, shares, strict=True):
        until = len(verdicts) + len(share)
        while len(verdicts) < until:
            if not (more := await worker.receive_some(until - len(verdicts))):
                raise trio.BrokenResourceError("it exited")
            verdicts += more
    return verdicts


def paged(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield as many commits at a time as a peer would send."""
    page, page_bytes = [], 0
    for item in items:
        page.append(item)
        page_bytes += size(item)
        if page_bytes >= limits.PAGE_BYTES or len(page) == limits.PAGE_COMMITS:
            yield page
            page, page_bytes = [], 0
    if page:
        yield page
