"""Requests over the control socket. Any thread may call: each borrows a socket of its own."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cbor2
import zmq

from hived.api.errors import DaemonGoneError, HiveError, from_wire
from hived.client.launch import ensure_daemon, locked
from hived.core.device.paths import Folder

_LAST_WORDS_MS = 50
_NEVER_MS = 2**30  # with -1, ZeroMQ drops a reply that arrived just before the daemon hung up


class _Line:
    """One connection. It never reconnects, so that a daemon's death is an error and not a hang."""

    def __init__(self, path: Path) -> None:
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._socket = context.socket(zmq.DEALER)
        self._socket.linger, self._socket.reconnect_ivl = 0, _NEVER_MS
        address = f"inproc://hive-{os.urandom(8).hex()}"
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED, address)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._socket.connect(f"ipc://{path}")

    def is_dead(self) -> bool:
        return bool(self._poller.poll(0))

    def exchange(self, request: bytes) -> bytes:
        try:
            self._socket.send(request, zmq.NOBLOCK)
            if self._socket not in dict(self._poller.poll()):
                self._socket.poll(_LAST_WORDS_MS)
            return self._socket.recv(zmq.NOBLOCK)
        except zmq.Again:
            raise DaemonGoneError(
                "the daemon stopped before it answered", "`hive log` shows whether a change was recorded"
            ) from None

    def hang_up(self) -> None:
        """Have the daemon stop what it is doing for us."""
        with suppress(DaemonGoneError):
            self.exchange(cbor2.dumps({"command": "cancel"}))
        self.close()

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()


def origin(project: Path | None) -> dict[str, str | None]:
    """Where this client runs, and as whom."""
    credential = os.environ.get("HIVE_AGENT")
    return {
        "project": str(project) if project else None,
        "session": os.environ.get("HIVE_SESSION"),
        "credential": credential,
        "path": os.environ.get("PATH") if os.isatty(0) and not credential else None,
    }


class Channel:
    def __init__(self, folder: Folder, project: Path | None, session: str | None = None) -> None:
        self.folder = folder
        self.project = project
        self._origin = origin(project) | ({"session": session} if session else {})
        self._idle: list[_Line] = []
        self._closed = False

    def call(self, command: str, args: Mapping[str, Any] = {}, *, start: bool = True) -> Any:
        try:
            request = cbor2.dumps({"command": command, "args": args, **self._origin})
        except (cbor2.CBORError, UnicodeError) as error:
            raise HiveError(f"an argument cannot be sent: {error}", "use UTF-8 text") from error
        line = self._borrow(start)
        try:
            reply = cbor2.loads(line.exchange(request))
        except KeyboardInterrupt:
            line.hang_up()
            raise
        except BaseException:
            line.close()
            raise
        self._idle.append(line)
        if self._closed:
            self.close()
        if "error" in reply:
            raise from_wire(reply["error"])
        return reply["result"]

    def poll(self, command: str, args: Mapping[str, Any]) -> Any:
        """As `call`. It revives a daemon that crashed, but leaves one that was stopped on purpose."""
        return self.call(command, args, start=self.folder.socket().exists())

    def stop_daemon(self) -> bool:
        """Return once it has exited. False if none was running."""
        with locked(self.folder.start_lock):
            if running := self.folder.is_served():
                try:
                    self.call("down", start=False)
                except DaemonGoneError:
                    running = False
                with locked(self.folder.daemon_lock):
                    pass
        return running

    def close(self) -> None:
        self._closed = True
        while line := self._take():
            line.close()

    def _take(self) -> _Line | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _borrow(self, start: bool) -> _Line:
        while line := self._take():
            if not line.is_dead():
                return line
            line.close()
        if start:
            ensure_daemon(self.folder)
        return _Line(self.folder.socket())
