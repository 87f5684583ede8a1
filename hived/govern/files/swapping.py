"""Replacing a file that an editor may be saving at the same moment.

Comparing and then renaming would lose a save that lands between the two. So the new file and the
old trade places, and the old is compared afterwards. It is also kept, because a program that has
it open may still write to it.
"""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

from hived.base.atomic import write_atomically
from hived.base.texts import read_small, stamp_of

FILE_BYTES = 8 << 20
_HERE, _EXCHANGE = -100, 2
_libc = ctypes.CDLL(None)


class SwappedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._previous = path.parent / ".previous" / path.name
        self._displaced: bytes | None = None

    def stamp(self) -> object:
        return stamp_of(self.path), stamp_of(self._previous)

    def read(self) -> bytes | None:
        self._recover_late_save()
        return read_small(self.path, FILE_BYTES)

    def replace(self, expected: bytes | None, content: bytes) -> bool:
        """False, with the file as it was saved, if that is not what was expected."""
        own_folder(self._previous.parent)
        self._displaced = None
        if self._previous.is_dir() and not self._previous.is_symlink():
            self._previous.rename(tempfile.mkdtemp(prefix=f"{self.path.name}.", dir=self._previous.parent))
        write_atomically(self._previous, content, 0o644)
        if not os.path.lexists(self.path):
            try:
                self.path.hardlink_to(self._previous)
            except FileExistsError:
                return False
            self._previous.unlink()
            return True
        _exchange(self._previous, self.path)
        if read_small(self._previous, FILE_BYTES) != expected:
            _exchange(self._previous, self.path)
            return False
        self._displaced = expected
        return True

    def _recover_late_save(self) -> None:
        """Bring back the replaced file if someone has written to it since."""
        if self._displaced is not None and read_small(self._previous, FILE_BYTES) not in (None, self._displaced):
            self._displaced = None
            _exchange(self._previous, self.path)

    def shred_previous(self) -> None:
        self._displaced = None
        self._previous.unlink(missing_ok=True)


def own_folder(path: Path) -> None:
    """A checkout could make it a link, to have hive write elsewhere."""
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)


def _exchange(one: Path, other: Path) -> None:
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
