"""Reaching the gateway's socket."""

import json
import socket
from collections.abc import Iterable, Sequence

from hived.base import daemon_lock
from hived.base.checkout import Location
from hived.client.channel import check_version, origin
from hived.client.launch import ensure_daemon


class Dialer:
    def __init__(self, location: Location, session: str | None, runtime: str | None, only: Sequence[str]) -> None:
        self.folder = location.folder
        self._hello = (
            origin(location.project)
            | {"is_gateway": True, "runtime": runtime, "only": only[0] if len(only) == 1 else list(only) or None}
            | ({"session": session} if session else {})
        )
        self._has_connected = False

    def dial(self, earlier: Iterable[object] = (), *, start: bool = True) -> socket.socket:
        if start:
            ensure_daemon(self.folder)
            # A daemon makes the socket again within a second or so of its being deleted.
            daemon_lock.wait_until(
                self.folder, lambda: self.folder.socket("mcp").exists() or not self.folder.is_served()
            )
        # Later dials are not checked, so that a client that is already at work carries on through an upgrade.
        if not self._has_connected:
            check_version(self.folder)
        link = socket.socket(socket.AF_UNIX)
        try:
            link.connect(str(self.folder.socket("mcp")))
            link.sendall(json.dumps(self._hello | {"earlier": list(earlier)}).encode() + b"\n")
        except OSError:
            link.close()
            raise
        self._has_connected = True
        return link
