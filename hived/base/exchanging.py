"""Replacing a file that another program may be saving at the same moment.

Comparing and then renaming would lose a save that lands between the two. So the new file and the old trade places,
and the old is compared afterwards.
"""

import ctypes
import os
import sys
from pathlib import Path

from hived.base.texts import read_small

_HERE, _EXCHANGE = -100, 2
_libc = ctypes.CDLL(None)


def put_in_place(new: Path, path: Path, expected: bytes | None, limit: int) -> bool:
    """Afterwards `new` is the old file, if there was one. False, with nothing changed, if that was not as expected."""
    if not os.path.lexists(path):
        try:
            path.hardlink_to(new)
        except FileExistsError:
            return False
        new.unlink()
        return True
    exchange(new, path)
    if read_small(new, limit) != expected:
        exchange(new, path)
        return False
    return True


def exchange(one: Path, other: Path) -> None:
    if sys.platform == "darwin":
        failed = _libc.renamex_np(bytes(one), bytes(other), _EXCHANGE)
    else:
        failed = not hasattr(_libc, "renameat2") or _libc.renameat2(_HERE, bytes(one), _HERE, bytes(other), _EXCHANGE)
    if failed:  # a network file system, say, where a few microseconds stay unguarded
        spare = one.with_name(f"{one.name}.spare")
        spare.unlink(missing_ok=True)
        os.link(other, spare, follow_symlinks=False)
        one.replace(other)
        spare.replace(one)
