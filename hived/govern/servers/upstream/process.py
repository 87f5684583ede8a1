"""The stdio transport. The SDK's leaves grandchildren behind, and hangs when one of them holds stdout."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from subprocess import PIPE
from typing import Any

import trio

from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.processes import Processes
from hived.base.sandbox.srt import SrtOutput
from hived.core.runtime.pacing import SLICE_S, Allowance
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.packages.installing import npm_complaint
from hived.govern.servers.packages.npm_age import with_own_cutoff
from hived.govern.servers.packages.runners import runner_line
from hived.govern.servers.sandbox.sandboxes import Sandboxes
from hived.govern.servers.upstream import repair
from hived.govern.servers.upstream.server_log import ServerLog
from hived.govern.servers.upstream.transport import OpenTransport

LAST_WORDS_S = 0.2
NOISE_BYTES_A_SECOND = 32 << 20


@asynccontextmanager
async def run_server(
    id: str, launch: ServerLaunch, processes: Processes, sandboxes: Sandboxes, log: ServerLog
) -> AsyncIterator[OpenTransport]:
    sandbox, words = launch.definition.sandbox, launch.words()
    if not sandbox and (runner := runner_line(launch.definition)):
        words = words if (own := await with_own_cutoff(runner, launch, processes)) is runner else own.words()
    unconfined = nullcontext((words, launch.cwd(), launch.env()))
    async with (
        sandboxes.around(id, launch, sandbox, log.write) if sandbox else unconfined as command,
        processes.spawn(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process,
        trio.open_nursery() as nursery,
    ):
        running = _Running(process, log, SrtOutput() if sandbox else None)
        nursery.start_soon(running.outbox.run)
        nursery.start_soon(running.keep_stderr)
        nursery.start_soon(running.notice_exit)
        try:
            yield OpenTransport(running.outbox.post, running.messages())
        finally:
            running.outbox.close()
        nursery.cancel_scope.cancel()


class _Running:
    def __init__(self, process: Any, log: ServerLog, srt: SrtOutput | None) -> None:
        self._srt = srt
        self.outbox = rpc.Outbox(process.stdin.fileno())
        self._process = process
        self._log = log
        self._last_said = self._npm_said = ""
        self._noise = Allowance(NOISE_BYTES_A_SECOND)

    async def messages(self) -> AsyncIterator[rpc.Json]:
        async for block in rpc.blocks(self._process.stdout):
            started_s = time.monotonic()
            for line in block.split(b"\n") if b"{" in block else [block]:
                reading = repair.read(line)
                if reading.fault:
                    self._log.write_output(reading.fault)
                for message in reading.messages:
                    yield message
                started_s = await self._yield_time(started_s)
            await self._limit(len(block) if b'"id"' not in block else 0)
        await trio.sleep(5 * LAST_WORDS_S)
        raise HiveError("it closed its output")

    async def keep_stderr(self) -> None:
        async for chunk in self._process.stderr:
            text = chunk.decode(errors="replace")
            text = self._srt.read(text) if self._srt else text
            self._log.write_output(text)
            self._last_said = text.strip().rpartition("\n")[2] or self._last_said
            self._npm_said = self._npm_said or npm_complaint(text)
            await self._limit(len(chunk))

    async def _limit(self, noise_bytes: int) -> None:
        """A server that floods its pipes is read more slowly, and so has to wait for itself."""
        while noise_bytes and not self._noise.take(noise_bytes):
            await trio.sleep(0.01)

    @staticmethod
    async def _yield_time(started_s: float) -> float:
        """After each slice of reading, the other servers get as long."""
        if time.monotonic() - started_s < SLICE_S:
            return started_s
        await trio.sleep(SLICE_S)
        return time.monotonic()

    async def notice_exit(self) -> None:
        code = await self._process.wait()
        await trio.sleep(LAST_WORDS_S)
        ending = f"it exited with status {code}" if code >= 0 else f"it was killed by signal {-code}"
        fault = HiveError(f"{ending}: {said}" if (said := self._npm_said or self._last_said) else ending)
        raise self._srt.explain(fault) if self._srt else fault
