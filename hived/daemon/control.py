"""The control socket: one CBOR request in, one CBOR reply out. `docs/events.md` specifies it."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
import zmq

from hive_protocol import codec
from hive_protocol.errors import InvalidEventError, MalformedError
from hived import __version__
from hived.api.command import REQUEST_BYTES
from hived.api.errors import HiveError, from_os, sole_error, to_wire
from hived.api.version import FOR_ANY_VERSION, HELLO, require_same_version
from hived.base.paths import SOCKET_RECHECK_S, Folder, inode_of
from hived.core.net.sockets import Context, Socket
from hived.core.runtime.registry import Identify, Origin, Registry

logger = logging.getLogger(__name__)

OPEN_REQUESTS = 2048
UNREAD_REPLIES = 64
LINGER_MS = 500


class _Request(Origin):
    command: str
    args: dict[str, Any] = {}
    version: str | None = None


class ControlSocket:
    def __init__(self, context: Context, folder: Folder, registry: Registry, identify: Identify) -> None:
        self._context = context
        self._folder = folder
        self._registry = registry
        self._identify = identify
        self._open: dict[trio.CancelScope, list[bytes]] = {}

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        socket = Socket(self._context, zmq.ROUTER, maxmsgsize=REQUEST_BYTES, sndhwm=UNREAD_REPLIES)
        path = self._folder.socket()
        try:
            self._bind(socket)
            task_status.started()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stay_bound, socket, path)
                while True:
                    *envelope, request = await socket.receive()
                    nursery.start_soon(self._answer, socket, envelope, request, len(nursery.child_tasks))
        finally:
            socket.close(LINGER_MS)
            path.unlink(missing_ok=True)  # only a crash leaves it, which is how followers tell

    def _bind(self, socket: Socket) -> None:
        socket.raw.bind(f"ipc://{(path := self._folder.socket())}")
        path.chmod(0o600)

    async def _stay_bound(self, socket: Socket, path: Path) -> None:
        bound = inode_of(path)
        while True:
            await trio.sleep(SOCKET_RECHECK_S)
            if bound and inode_of(path) == bound:
                continue
            if not self._folder.is_joined():
                raise HiveError(f"{self._folder.path} has been deleted", "join the workspace again")
            try:
                self._bind(socket)
            except (OSError, zmq.ZMQError, HiveError) as error:
                logger.warning("cannot make the control socket again: %s", error)
            bound = inode_of(path)

    async def _answer(self, socket: Socket, envelope: list[bytes], data: bytes, open_requests: int) -> None:
        reply: dict[str, object] = {"id": None, "version": __version__}
        try:
            fields = codec.decode(data)
            request = codec.shaped(fields, _Request)
            reply["id"] = fields.get("id")
            if open_requests >= OPEN_REQUESTS:
                raise HiveError("too many requests are waiting", "try again in a moment")
            encoded = _encode(reply | {"result": await self._serve(request, envelope)})
        except* Exception as group:
            encoded = _encode(reply | {"error": to_wire(self._explain(sole_error(group)))})
        with suppress(ConnectionError):
            socket.send(*envelope, encoded)

    async def _serve(self, request: _Request, envelope: list[bytes]) -> object:
        if request.command not in FOR_ANY_VERSION:
            require_same_version(daemon=__version__, client=request.version)
        if request.command == HELLO:
            return None
        if request.command == "cancel":
            return [scope.cancel() for scope, sender in self._open.items() if sender == envelope]
        with trio.CancelScope() as scope:
            self._open[scope] = envelope
            try:
                return await self._registry.call(request.command, await self._identify(request), request.args)
            finally:
                del self._open[scope]
        raise HiveError("it was cancelled")

    def _explain(self, error: BaseException) -> HiveError:
        match error:
            case HiveError():
                return error
            case MalformedError():
                return HiveError(f"bad request: {error}", "send a CBOR map with `command` and `args`")
            case InvalidEventError():
                return HiveError(str(error), "shorten it; docs/limits.md lists the limits")
            case OSError():
                return from_os(error)
        logger.error("a command failed", exc_info=error)
        return HiveError(f"the daemon hit a bug: {error!r}", f"please report it, with {self._folder.daemon_log}")


def _encode(reply: dict[str, object]) -> bytes:
    try:
        return codec.encode(reply)
    except UnicodeError:  # JSON lets a server send half of a surrogate pair, and CBOR does not
        return codec.encode(json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace")))
