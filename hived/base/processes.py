"""Child processes that cannot be left behind.

Each child leads a process group, and has a random mark in its environment. A descendant may leave
the group or clear its environment, and is still found by the other. Marks are on disk while their
process runs, so the next daemon can end what a killed one left.
"""

import errno
import os
import secrets
import signal
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any, NamedTuple

import psutil
import trio

from hived.api.errors import HiveError, out_of_files
from hived.base import open_files

MARK = "HIVE_PROCESS"
GRACE_S = 2.0
OUTPUT_BYTES = 8 << 20
_KEY_AGENTS = ("gpg-agent", "keyboxd", "scdaemon")


class Finished(NamedTuple):
    code: int
    output: str
    """The last `OUTPUT_BYTES` of it."""


class Processes:
    def __init__(self, marks: Path) -> None:
        self._marks = marks

    async def end_orphans(self) -> None:
        self._marks.mkdir(exist_ok=True)
        if left := list(self._marks.iterdir()):
            await trio.to_thread.run_sync(_end, {path.name for path in left}, set[int]())
            for path in left:
                path.unlink()

    @asynccontextmanager
    async def spawn(
        self, words: Sequence[str], cwd: Path, env: Mapping[str, str], *, is_marked: bool = True, **pipes: Any
    ) -> AsyncIterator[trio.Process]:
        """Leaving the block ends the process, with all that it started.

        Without a mark, what has left its group lives on, as the agent that a vault starts should.
        """
        if open_files.are_short():
            raise out_of_files()
        mark = self._marks / secrets.token_hex(16)
        with suppress(OSError):  # on a full disk it runs all the same, and only a kill of the daemon would leave it
            mark.touch()
        try:
            try:
                process = await trio.lowlevel.open_process(
                    words, cwd=cwd, env={**env, MARK: mark.name if is_marked else ""}, start_new_session=True, **pipes
                )
            except (OSError, ValueError) as error:
                raise _unlaunchable(words[0], cwd, error) from error
            try:
                yield process
            finally:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(_end, {mark.name}, {process.pid})
                    await process.wait()
                    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                        await pipe.aclose()
        finally:
            mark.unlink(missing_ok=True)

    async def run(
        self, words: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: Any = DEVNULL, stderr: Any = STDOUT
    ) -> Finished:
        """Run to the end, by default with stdout and stderr as one."""
        output = bytearray()

        async def collect(stream: Any) -> None:
            async for chunk in stream:
                output.extend(chunk)
                del output[:-OUTPUT_BYTES]

        async with (
            self.spawn(words, cwd, env, stdin=stdin, stdout=PIPE, stderr=stderr) as process,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(collect, process.stdout)
            code = await process.wait()
            nursery.cancel_scope.relative_deadline = 0.5  # a descendant may hold the pipe open
        return Finished(code, output.decode(errors="replace"))


def _unlaunchable(program: str, cwd: Path, error: Exception) -> HiveError:
    if not cwd.is_dir():
        return HiveError(f"the folder {cwd} does not exist", "create it, or name another")
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return out_of_files()
    if isinstance(error, FileNotFoundError):
        return HiveError(f"the command {program} was not found", "install it, or run this in a terminal that finds it")
    return HiveError(f"{program} cannot be run: {getattr(error, 'strerror', error)}", "check its permissions")


def end_sessions(leaders: Collection[int]) -> None:
    """End what still runs in the terminal sessions that some processes led, after their hang-up."""
    victims = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            victims += [process] if os.getsid(process.pid) in leaders else []
    _signal(lambda: [victim for victim in victims if _is_alive(victim)])


def _end(marks: Collection[str], groups: set[int]) -> None:
    _signal(lambda: _find(marks, groups))


def _signal(find: Callable[[], list[psutil.Process]]) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if not (victims := find()):
            return
        for victim in victims:
            with suppress(psutil.Error):
                victim.send_signal(signal_number)
        _wait(victims)


def _find(marks: Collection[str], groups: set[int]) -> list[psutil.Process]:
    """Adds the marked processes' groups to `groups`."""
    running = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # the last from environ(), on macOS
            running[process] = group = os.getpgid(process.pid)
            if group not in groups and process.environ().get(MARK) in marks and not _is_key_agent(process):
                groups.add(group)
    groups.discard(os.getpgid(0))
    return [process for process, group in running.items() if group in groups and _is_alive(process)]


def _is_key_agent(process: psutil.Process) -> bool:
    """Whether a process is one that signing or fetching starts, to keep a person's key unlocked for next time."""
    return process.name() in _KEY_AGENTS or "credential-cache--daemon" in " ".join(process.cmdline()[:2])


def _wait(victims: list[psutil.Process]) -> None:
    """Wait without `psutil.wait_procs`, which would reap our own child before trio does."""
    deadline = time.monotonic() + GRACE_S
    while any(map(_is_alive, victims)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_idle_shell(pid: int) -> bool:
    """Blocks."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.name().endswith("sh") and not process.children()
    return False
