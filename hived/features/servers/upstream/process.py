"""The stdio transport. The SDK's leaves grandchildren behind, and hangs when one of them holds stdout."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import Any

import trio

from hived.api.errors import HiveError
from hived.core import rpc
from hived.core.device.processes import Processes
from hived.features.servers.launches import ServerLaunch
from hived.features.servers.upstream.server_log import ServerLog
from hived.features.servers.upstream.transport import OpenTransport

LAST_WORDS_S = 0.2


@asynccontextmanager
async def run_server(launch: ServerLaunch, processes: Processes, log: ServerLog) -> AsyncIterator[OpenTransport]:
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    async with (
        processes.spawn(launch.words(), launch.cwd(), launch.env(), **pipes) as process,
        trio.open_nursery() as nursery,
    ):
        running = _Running(process, log)
        nursery.start_soon(running.outbox.run)
        nursery.start_soon(running.keep_stderr)
        nursery.start_soon(running.notice_exit)
        try:
            yield OpenTransport(running.outbox.post, running.messages())
        finally:
            running.outbox.close()
        nursery.cancel_scope.cancel()


class _Running:
    def __init__(self, process: Any, log: ServerLog) -> None:
        self.outbox = rpc.Outbox(process.stdin.fileno())
        self._process = process
        self._log = log
        self._last_said = ""

    async def messages(self) -> AsyncIterator[rpc.Json]:
        async for line in rpc.lines(self._process.stdout):
            message = None
            with suppress(ValueError, RecursionError):
                message = json.loads(line)
            if isinstance(message, dict) and "jsonrpc" in message:
                yield message
            elif line.strip():
                self._log.write(f"stdout: {line.decode(errors='replace')}")
        await trio.sleep(5 * LAST_WORDS_S)
        raise HiveError("it closed its output")

    async def keep_stderr(self) -> None:
        async for chunk in self._process.stderr:
            text = chunk.decode(errors="replace")
            self._log.write(text)
            self._last_said = text.strip().rpartition("\n")[2] or self._last_said

    async def notice_exit(self) -> None:
        code = await self._process.wait()
        await trio.sleep(LAST_WORDS_S)
        ending = f"it exited with status {code}" if code >= 0 else f"it was killed by signal {-code}"
        raise HiveError(f"{ending}: {self._last_said}" if self._last_said else ending)
