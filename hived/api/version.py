"""The one check of versions. A client and a daemon work together only if theirs are the same."""

import re

from hived import __version__
from hived.api.errors import VersionError

HELLO = "hello"
"""This request does nothing. A client sends it first, to read the version in the reply."""
FOR_ANY_VERSION = (HELLO, "down", "cancel", "events", "status")
"""`hive up` must be able to stop any daemon, and programs in any language may read events and the status."""


def require_same_version(*, daemon: str | None, client: str | None) -> None:
    """A side that names no version is from before 0.3."""
    if daemon != client:
        raise VersionError(
            f"the daemon runs hive {daemon or '0.2 or older'}, and this program has hive {client or '0.2 or older'}",
            "run `hive up` to replace the daemon; if this program is the older one, upgrade it and start it again",
        )


def is_earlier_release(version: str) -> bool:
    return _release(version) < _release(__version__)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:2]]
