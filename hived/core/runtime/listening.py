"""A Unix socket of the daemon's, on which each client is served by a job of its own."""

import functools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from hived.base.paths import SOCKET_RECHECK_S, inode_of
from hived.core.runtime.tasks import Service, Tasks


class LocalListener:
    def __init__(
        self, name: str, path: Callable[[], Path], serve: Callable[[trio.SocketStream], Awaitable[None]], tasks: Tasks
    ) -> None:
        self._name = name
        self._path = path
        self._serve = serve
        self._tasks = tasks
        self._bound: tuple[trio.SocketListener, Path, object] | None = None

    async def stay_bound(self) -> float:
        """Make the socket, and again if its file is deleted. Clients that are connected stay so."""
        if self._bound is None or self._bound[2] != inode_of(self._bound[1]):
            self.close()
            path, socket = self._path(), trio.socket.socket(trio.socket.AF_UNIX)
            path.unlink(missing_ok=True)
            await socket.bind(str(path))
            path.chmod(0o600)
            socket.listen(128)
            self._bound = (listener := trio.SocketListener(socket)), path, inode_of(path)
            self._tasks.start_service(Service(f"{self._name} socket", functools.partial(self._accept, listener)))
        return SOCKET_RECHECK_S

    async def _accept(self, listener: trio.SocketListener) -> None:
        with suppress(trio.ClosedResourceError):
            while True:
                self._tasks.start_job(
                    f"serve a {self._name} client", functools.partial(self._serve, await listener.accept())
                )

    def close(self) -> None:
        if self._bound:
            (listener, path, _), self._bound = self._bound, None
            listener.socket.close()
            path.unlink(missing_ok=True)
