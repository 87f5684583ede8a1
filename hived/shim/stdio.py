"""The stdio front: one thread for each direction.

It reads messages only to outlive the daemon. It remembers what set the conversation up, to tell
the next daemon, and which requests are open, to fail them: a call is never sent twice.
"""

import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from hived.api.errors import HiveError
from hived.base import daemon_lock
from hived.shim.dialing import Dialer

MESSAGE_BYTES = 32 << 20
REDIAL_S = 0.5
PATIENCE_S = 2.0
_ID_BYTES = 1024
LAST_REPLIES_S = 30
_SETUP = ("initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen")
_SETUP_MESSAGES = 1024


class Shim:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._link: socket.socket | None = None
        self._linking = threading.RLock()
        self._writing = threading.Lock()
        self._open: dict[object, dict[str, Any]] = {}
        self._setup: dict[object, dict[str, Any]] = {}

    def run(self) -> None:
        threading.Thread(target=self._watch_daemon, daemon=True).start()
        while line := sys.stdin.buffer.readline(MESSAGE_BYTES + 1):
            if len(line) <= MESSAGE_BYTES:
                self._send(line if line.endswith(b"\n") else line + b"\n")
                continue
            head, tail = line[:_ID_BYTES], line[-_ID_BYTES:]
            while line and not line.endswith(b"\n"):
                line = sys.stdin.buffer.readline(MESSAGE_BYTES)
                tail = (tail + line)[-_ID_BYTES:]
            self._fail(_id_of(head, tail), f"a message may be at most {MESSAGE_BYTES >> 20} MiB")
        deadline = time.monotonic() + LAST_REPLIES_S
        while self._open and time.monotonic() < deadline:
            time.sleep(0.01)

    def _send(self, line: bytes) -> None:
        message = _parse(line)
        is_request = "method" in message and isinstance(message.get("id"), int | str)
        with self._linking:
            try:
                # After `hive down`, only a request is reason enough to start the daemon again.
                link = self._link or self._connect(start=is_request or not self._setup)
            except (HiveError, OSError) as error:
                if is_request:
                    self._fail(message["id"], error.sentence() if isinstance(error, HiveError) else str(error))
                return
            if is_request:
                (self._setup if message["method"] == "subscriptions/listen" else self._open)[message["id"]] = message
            elif message.get("method") == "notifications/cancelled":
                with suppress(KeyError, TypeError):
                    self._open.pop(message["params"]["requestId"], None)
                    self._setup.pop(message["params"]["requestId"], None)
        with suppress(OSError):
            link.sendall(line)

    def _watch_daemon(self) -> None:
        """A suspended daemon neither answers nor hangs up."""
        while True:
            before = set(self._open)
            time.sleep(PATIENCE_S)
            if overdue := before & set(self._open):
                try:
                    daemon_lock.require_not_suspended(self._dialer.folder)
                except HiveError as error:
                    for id in overdue:
                        if self._open.pop(id, None):
                            self._fail(id, error.sentence())

    def _connect(self, *, start: bool) -> socket.socket:
        self._link = self._dialer.dial(self._setup.values(), start=start)
        threading.Thread(target=self._relay, args=(self._link,), daemon=True).start()
        return self._link

    def _relay(self, link: socket.socket) -> None:
        with suppress(OSError), link.makefile("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self._write(line)
                    self._note_reply(_parse(line))
        with self._linking:
            self._link = None
            link.close()
            for id in list(self._open):
                self._fail(id, "hive's daemon stopped during this request, which may or may not have taken effect")
                self._open.pop(id, None)
        while self._link is None:
            time.sleep(REDIAL_S)
            with self._linking, suppress(OSError):
                self._link = self._link or self._connect(start=False)

    def _note_reply(self, reply: dict[str, Any]) -> None:
        request = None if "method" in reply else self._open.pop(reply.get("id"), None)
        if request and request["method"] in _SETUP and "result" in reply:
            with self._linking:
                if len(self._setup) < _SETUP_MESSAGES:
                    self._setup[reply["id"]] = request

    def _fail(self, id: object, text: str) -> None:
        error = {"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": text}}
        self._write(json.dumps(error).encode() + b"\n")

    def _write(self, line: bytes) -> None:
        with self._writing:
            try:
                while line:
                    line = line[os.write(1, line) :]
            except OSError:
                os._exit(0)  # the client has gone


def _parse(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _id_of(head: bytes, tail: bytes) -> object:
    """Find the id of a request that is too large to parse. Clients write it before the parameters, or after them."""
    id = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
    found = re.match(rb"\s*\{[^{\[]*?" + id, head) or re.search(id + rb"[^}\]]*\}\s*$", tail)
    return _parse(b'{"id": %s}' % found[1]).get("id") if found else None
