"""The limit on open files. Each running server takes four or so, and a terminal on macOS allows 256."""

import resource
from contextlib import suppress

import psutil

from hived.api.errors import HiveWarning, out_of_files

WANTED = (65_536, 10_240)
"""macOS refuses the first, even where the hard limit is infinite."""
RESERVE = 48
"""Kept free of servers, so that commands and the log still work."""


def raise_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in WANTED:
        with suppress(ValueError, OSError):
            if 0 <= soft < (limit := wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


def are_short() -> bool:
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        return 0 <= soft < psutil.Process().num_fds() + RESERVE
    except OSError:
        return True


def warnings() -> list[HiveWarning]:
    return [out_of_files().warning("open-files")] if are_short() else []
