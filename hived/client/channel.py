"""Requests over the control socket. Any thread may call: each borrows a socket of its own."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import cbor2
import zmq

from hived import __version__
from hived.api.command import REQUEST_BYTES, Command
from hived.api.errors import DaemonGoneError, HiveError, from_wire
from hived.api.status import StopDaemon
from hived.api.version import HELLO, require_same_version
from hived.base import daemon_lock
from hived.base.paths import Folder, locked
from hived.client.launch import ensure_daemon

R = TypeVar("R")

STOP_S = 120
_PATIENCE_MS = 1500
_LAST_WORDS_MS = 50
_NEVER_MS = 2**30  # with -1, ZeroMQ drops a reply that arrived just before the daemon hung up


class _Connection:
    """One connection. It never reconnects, so that a daemon's death is an error and not a hang."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._socket = context.socket(zmq.DEALER)
        self._socket.linger, self._socket.reconnect_ivl = 0, _NEVER_MS
        address = f"inproc://hive-{os.urandom(8).hex()}"
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED, address)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._socket.connect(f"ipc://{folder.socket()}")
        self._is_checked = False

    def check_version(self) -> None:
        """Ask before the first command, which a daemon from before 0.3 would carry out without a check."""
        if not self._is_checked:
            reply = cbor2.loads(self.exchange(cbor2.dumps({"command": HELLO})))
            require_same_version(daemon=reply.get("version"), client=__version__)
            self._is_checked = True

    def is_dead(self) -> bool:
        return bool(self._poller.poll(0))

    def exchange(self, request: bytes) -> bytes:
        try:
            self._socket.send(request, zmq.NOBLOCK)
            while not (ready := dict(self._poller.poll(_PATIENCE_MS))):
                daemon_lock.require_not_suspended(self._folder)
            if self._socket not in ready:
                self._socket.poll(_LAST_WORDS_MS)
            return self._socket.recv(zmq.NOBLOCK)
        except zmq.Again:
            raise DaemonGoneError(
                "the daemon stopped before it answered", "`hive log` shows whether a change was recorded"
            ) from None

    def hang_up(self) -> None:
        """Have the daemon stop what it is doing for us."""
        with suppress(HiveError):
            self.exchange(cbor2.dumps({"command": "cancel"}))
        self.close()

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()


def check_version(folder: Folder) -> None:
    with closing(_Connection(folder)) as connection:
        connection.check_version()


def origin(project: Path | None) -> dict[str, object]:
    """Where this client runs, as whom, and with which variables."""
    credential = os.environ.get("HIVE_AGENT")
    return {
        "project": str(project) if project else None,
        "session": os.environ.get("HIVE_SESSION"),
        "credential": credential,
        "env": None if credential else {name: value for name, value in os.environ.items() if _is_text(name + value)},
        "is_terminal": os.isatty(0) or os.isatty(2),
    }


def _is_text(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)


class Channel:
    def __init__(self, folder: Folder, project: Path | None, session: str | None = None) -> None:
        self.folder = folder
        self.project = project
        self._origin = origin(project) | ({"session": session} if session else {})
        self._idle: list[_Connection] = []
        self._closed = False

    def call(self, command: Command[R], *, start: bool = True) -> R:
        defaults = vars(type(command))
        given = {name: value for name, value in vars(command).items() if defaults.get(name, ...) != value}
        try:
            request = cbor2.dumps({"command": command.NAME, "args": given, "version": __version__, **self._origin})
        except (cbor2.CBORError, UnicodeError) as error:
            raise HiveError(f"an argument cannot be sent: {error}", "use UTF-8 text") from error
        if len(request) > REQUEST_BYTES:  # the daemon would hang up without a word
            raise HiveError(
                f"a request may be at most {REQUEST_BYTES >> 20} MiB", "put the data in a file, and send its path"
            )
        connection = self._borrow(start)
        try:
            if not isinstance(command, StopDaemon):
                connection.check_version()
            reply = cbor2.loads(connection.exchange(request))
        except KeyboardInterrupt:
            connection.hang_up()
            raise
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if self._closed:
            self.close()
        if "error" in reply:
            raise from_wire(reply["error"])
        result: R = reply["result"]
        return result

    def poll(self, command: Command[R]) -> R:
        """Call a daemon, reviving one that crashed but leaving one that was stopped on purpose."""
        return self.call(command, start=self.folder.socket().exists())

    def stop_daemon(self) -> bool:
        """Return once it has exited. False if none was running."""
        folder = self.folder
        with locked(folder.start_lock):
            # One whose socket was deleted is about to make another.
            daemon_lock.wait_until(folder, lambda: folder.is_served() or not daemon_lock.is_held(folder))
            if not folder.is_served():
                return False
            self._discard_idle()
            with suppress(DaemonGoneError):
                self.call(StopDaemon(), start=False)
            daemon_lock.wait_until(folder, lambda: not daemon_lock.is_held(folder), STOP_S)
        return True

    def close(self) -> None:
        self._closed = True
        self._discard_idle()

    def _discard_idle(self) -> None:
        while connection := self._take():
            connection.close()

    def _take(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _borrow(self, start: bool) -> _Connection:
        while connection := self._take():
            if not connection.is_dead():
                return connection
            connection.close()
        if start:
            ensure_daemon(self.folder)
        return _Connection(self.folder)
