"""Running one of a project's checks."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.environment import Variables
from hived.base.processes import Processes
from hived.base.sandbox.srt import CommandLine, Confinement

TIMED_OUT = 124
CANNOT_START = (126, 127)
"""What a shell exits with if a command is not executable, or not found."""


class CheckRun(NamedTuple):
    code: int
    output: str
    took_ms: int

    def ending(self, lines: int) -> list[str]:
        return [line[:300] for line in self.output.strip().splitlines()[-lines:]]


async def run_check(
    processes: Processes,
    command: str,
    folder: Path,
    variables: Variables,
    limit_s: float,
    confinement: Confinement | None = None,
) -> CheckRun:
    started_s, code, output = time.monotonic(), TIMED_OUT, f"hive: stopped after {limit_s:g} s"
    line = CommandLine(["sh", "-c", command], folder, variables)
    with trio.move_on_after(limit_s), confinement.around(line) if confinement else nullcontext(line) as line:
        code, output = await processes.run(*line)
        output = confinement.output().read(f"{output}\n") if confinement else output
    return CheckRun(code, output, round((time.monotonic() - started_s) * 1000))
