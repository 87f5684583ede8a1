"""What a device or a workspace may be called."""

import getpass
import socket

from hived.api.errors import HiveError

LONGEST = 64


def checked(name: str) -> str:
    if not 0 < len(name.strip()) <= LONGEST or not name.isprintable():
        raise HiveError(f"{name!r} cannot be a name", f"use 1 to {LONGEST} printable characters")
    return name.strip()


def device_name(given: str | None) -> str:
    if given is not None:
        return checked(given)
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "someone"
    return f"{user}@{socket.gethostname().partition('.')[0]}"[:LONGEST]
