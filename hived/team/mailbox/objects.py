"""The private bare repository. It is only a cache of the mailbox, so whatever is wrong with it, it is made anew."""

import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from hive_protocol.mailbox.sealing import FILE_BYTES
from hived.api.environment import Variables
from hived.base.git.command import GitError, follow
from hived.base.git.repository import Repository

# Over the person's own. Nothing here compresses or resembles anything else.
_SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.compression": "0",
    "core.bigFileThreshold": "1",
    "core.logAllRefUpdates": "false",
    "push.gpgSign": "false",
    "push.followTags": "false",
    "push.negotiate": "false",
    "push.pushOption": "",
    "fetch.unpackLimit": "1",
    "fetch.writeCommitGraph": "false",
    "fastimport.unpackLimit": "0",
}
_COMMIT = b"commit refs/outgoing\nmark :1\ncommitter hive <> 0 +0000\ndata 10\n[skip ci]\n"


class Objects:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_ready = False

    def repository(self, variables: Variables = os.environ) -> Repository:
        return Repository(self.path, variables).with_settings(list(_SETTINGS.items()))

    async def prepare(self) -> None:
        if self._is_ready and self.path.is_dir():
            return
        if not (self.path / "ready").exists():
            await self.renew()
        self.clear_leftovers()
        self._is_ready = True

    def clear_leftovers(self) -> None:
        """Remove the lock files and the partial packs that a killed git left behind."""
        for left in [*self.path.rglob("*.lock"), *self.path.glob("objects/*/tmp_*")]:
            left.unlink(missing_ok=True)

    async def renew(self, *, other_hash: bool = False) -> None:
        """A remote takes objects only in its own format, which it names only by refusing the other."""
        marker = self.path / "ready"
        is_sha256 = (marker.exists() and marker.read_bytes() == b"sha256") != other_hash
        hash_name = "sha256" if is_sha256 else "sha1"
        await trio.to_thread.run_sync(lambda: shutil.rmtree(self.path, ignore_errors=True))
        await Repository(self.path.parent).run(
            "init", "-q", "--bare", "--template=", f"--object-format={hash_name}", self.path.name
        )
        marker.write_text(hash_name, "ascii")

    async def write(self, parent: str | None, files: Mapping[str, bytes]) -> str:
        """Make a commit that holds only these files, and says nothing of who made it or when."""
        parts = [b"reset refs/outgoing\n", _COMMIT, f"from {parent}\ndeleteall\n".encode() if parent else b""]
        for name, content in files.items():
            parts += [f"M 100644 inline {name}\ndata {len(content)}\n".encode(), content]
        async with self.repository().piped(["fast-import", "--quiet", "--force"]) as run:
            with suppress(trio.BrokenResourceError):
                await run.stdin.send_all(b"".join([*parts, b"\nget-mark :1\n"]))
            await run.stdin.aclose()
            await follow(run, "fast-import")
            return bytes(await run.stdout.receive_some()).decode().strip()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator["ObjectReader"]:
        async with AsyncExitStack() as stack:
            yield ObjectReader(self.repository(), stack)

    def arriving_bytes(self) -> int:
        with suppress(OSError):
            return sum(pack.stat().st_size for pack in self.path.glob("objects/pack/tmp_*"))
        return 0

    async def is_damaged(self) -> bool:
        return await self.repository().attempt("fsck", "--no-dangling", "--no-progress") is None

    async def tidy(self) -> None:
        """Drop what compaction has left behind."""
        if await self.repository().attempt("gc", "--quiet", "--prune=now") is None:
            await self.renew()


class ObjectReader:
    """One `git cat-file` for a whole round, started if there is anything to read."""

    def __init__(self, repository: Repository, stack: AsyncExitStack) -> None:
        self._repository = repository
        self._stack = stack
        self._run: Any = None
        self._buffer = bytearray()

    async def read(self, name: str, kind: str) -> bytes:
        """Empty if there is no such object, or it is of another kind or too large."""
        self._run = self._run or await self._stack.enter_async_context(self._repository.piped(["cat-file", "--batch"]))
        await self._run.stdin.send_all(f"{name}\n".encode())
        while b"\n" not in self._buffer:
            await self._receive()
        line, _, self._buffer = self._buffer.partition(b"\n")
        *_, found, size = line.decode().split()
        if not size.isdecimal():
            return b""
        if int(size) > FILE_BYTES:
            await self._stack.aclose()
            self._run, self._buffer = None, bytearray()
            return b""
        while len(self._buffer) <= int(size):
            await self._receive()
        content, self._buffer = bytes(self._buffer[:-1]), bytearray()
        return content if found == kind else b""

    async def _receive(self) -> None:
        if not (chunk := await self._run.stdout.receive_some(1 << 20)):
            raise GitError("this device's copy of the mailbox is corrupt", "hive fetches it again")
        self._buffer += chunk
